import jax
import numpy as np
import pytest
import torch

from toolrla_jax.model import attention


@pytest.mark.parametrize(("on_cpu", "tile"), [(True, (4, 4)), (False, (8, 6)), (False, (16, 32))])
def test_attention_in_tiles_matches_torch_forward_and_backward(monkeypatch, on_cpu, tile):
    monkeypatch.setattr(attention, "on_cpu", lambda: on_cpu)
    monkeypatch.setattr(attention, "_CPU_TILE" if on_cpu else "_ACCELERATOR_TILE", tile)
    rng, tokens, earlier = np.random.default_rng(0), 16, 5
    shapes = (2, tokens, 6, 4), (2, 2, earlier + tokens, 4), (2, 2, earlier + tokens, 4), (2, tokens, 24)
    *inputs, cotangent = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    mask = np.tril(rng.random((2, tokens, earlier + tokens)) < 0.6, earlier)
    mask[:, 8:12, :4] = mask[:, 12:, 6:12] = mask[0, :4] = False  # Tiles hidden from both rows, and from only one.
    mask |= np.eye(tokens, earlier + tokens, earlier, dtype=bool)

    @jax.jit
    def ours(*inputs):
        mixed, backward = jax.vjp(lambda *x: attention.attention(*x, mask, "float32"), *inputs)
        return mixed, *backward(cotangent)

    q, k, v = (torch.tensor(x, requires_grad=True) for x in inputs)
    mixed = torch.nn.functional.scaled_dot_product_attention(
        q.transpose(1, 2), k, v, torch.tensor(mask)[:, None], enable_gqa=True
    )
    mixed = mixed.transpose(1, 2).flatten(2)
    mixed.backward(torch.tensor(cotangent))
    for found, expected in zip(ours(*inputs), (mixed.detach(), q.grad, k.grad, v.grad), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)
