import jax
import numpy as np
import pytest
import torch

from toolrla_jax.model import head
from toolrla_jax.model.head import CPU_CHUNK, log_probs


@pytest.mark.parametrize(("dtype", "on_cpu"), [("float32", True), ("bfloat16", True), ("bfloat16", False)])
def test_chunked_log_probs_match_a_float32_softmax_in_torch(monkeypatch, dtype, on_cpu):
    monkeypatch.setattr(head, "on_cpu", lambda: on_cpu)
    monkeypatch.setattr(head, "_CPU_SLICE", 16)  # It does not divide the vocabulary, so the last two slices overlap.
    rng, edges, count = np.random.default_rng(0), 3 * CPU_CHUNK, CPU_CHUNK + 1
    # Operands that bfloat16 holds exactly, so that any gap would come from the softmax.
    hidden, table = (rng.integers(-16, 17, shape).astype(np.float32) / 8 for shape in ((2, edges, 8), (50, 8)))
    targets = rng.integers(0, 50, (2, edges))
    cotangent = rng.normal(size=(2, edges)).astype(np.float32) * (np.arange(edges) < count)

    @jax.jit
    def ours(*inputs):
        chosen, backward, entropy = jax.vjp(lambda *x: log_probs(*x, targets, count, dtype), *inputs, has_aux=True)
        return chosen[:, :count], entropy[:, :count], backward(cotangent)

    chosen, entropy, gradients = ours(hidden, table)
    hidden, table = (torch.tensor(x, requires_grad=True) for x in (hidden, table))
    policy = torch.distributions.Categorical(logits=hidden @ table.T)
    expected = policy.log_prob(torch.tensor(targets))
    expected.backward(torch.tensor(cotangent))
    np.testing.assert_allclose(chosen, expected.detach()[:, :count], atol=1e-5)
    np.testing.assert_allclose(entropy, policy.entropy().detach()[:, :count], atol=1e-5)
    for found, wanted in zip(gradients, (hidden.grad.numpy(), table.grad.numpy()), strict=True):
        assert np.linalg.norm(found - wanted) < {"float32": 1e-5, "bfloat16": 1e-2}[dtype] * np.linalg.norm(wanted)
