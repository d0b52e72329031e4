"""Families with delta layers, experts or sliding windows, on the token tree and in the sampler's shared cache."""

import asyncio
import json
from copy import deepcopy
from dataclasses import replace

import jax
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from tests.model.families import CONFIGS, assert_close, flat, model_of, weights_of
from tests.model.logits import load
from tests.model.test_convert import IDS, save_theirs, their_logits
from tests.rollout.sharp_model import IN_BLOCKS, SMALL
from tests.training import naive, packed
from toolrla_jax.errors import UserError
from toolrla_jax.model.adapters import save_adapter
from toolrla_jax.model.convert import save_model
from toolrla_jax.model.gguf_file import save_gguf
from toolrla_jax.rollout.engine import forward
from toolrla_jax.rollout.engine.drafts import Drafter
from toolrla_jax.rollout.engine.sampler import Sampler
from toolrla_jax.training.parallel.devices import Devices

DEVICE = Devices((jax.devices("cpu")[0],))


class Recalling(Drafter):
    """Drafts how a known sequence went on, with a wrong third token, so that drafts are accepted and rejected."""

    known = ()

    def draft(self, prompts, contexts, most, least_chance):
        drafts = np.ones((len(contexts), 4), np.int32)
        for draft, context in zip(drafts, contexts.tolist(), strict=True):
            rests = (x[i : i + 2] for x in self.known for i in range(len(x)) if x[:i][-len(context) :] == context)
            rest = next(rests, [])
            draft[: len(rest)] = rest
        return drafts[:, :most], np.ones(drafts.shape)[:, :most]


def saved(folder, family, rank):
    model = model_of(family, rank)
    weights = weights_of(model)
    (folder / "config.json").write_text(json.dumps(CONFIGS[family]))
    save_model(folder, model, weights, folder)
    return model, weights


@pytest.mark.parametrize(("family", "rank"), [("qwen3.5", 0), ("qwen3-moe", 0), ("gemma3", 0)])
def test_trunks_and_rows_give_the_gradient_of_a_naive_batch(family, rank):
    for seed in (1, 2):  # Their trees have one shape.
        assert all(0 < tree.trunk_length < len(tree.trunk) for tree in packed.trees_of(DEVICE, "grpo", seed, 32))
        gradient, value = packed.gradient(DEVICE, model_of(family, rank), "grpo", seed, 32)
        expected, expected_value = naive.gradient(family, rank, "grpo", seed)
        assert value == pytest.approx(expected_value, rel=1e-4)
        assert_close(gradient, expected, 2e-4)


@pytest.mark.parametrize(
    ("family", "budget"), [("qwen3.5", SMALL), ("qwen3.5-moe", IN_BLOCKS), ("gemma3", SMALL), ("gemma3", IN_BLOCKS)]
)
def test_the_exported_model_gives_the_log_probs_that_were_sampled(tmp_path, family, budget):
    """With drafts, several steps, later turns, and prompts that end, branch or start again inside what is cached."""
    model, weights = saved(tmp_path, family, rank=2)
    passes = forward.Forward(model, jax.device_put(weights), budget)
    drafter, ids = Recalling(), IDS.tolist()
    sampler = Sampler(passes, drafter, frozenset(), budget)

    async def play(seed, prompt):
        with sampler.stream([seed], 1.0) as stream:
            await sampler.generate(stream, prompt, 5)
            await sampler.generate(stream, ids[:9], 4)
            return stream

    async def group(*prompts):
        return await asyncio.gather(*(play(seed, prompt) for seed, prompt in enumerate(prompts)))

    streams = asyncio.run(group(ids[:40], ids[:40], ids[:37] + ids[:5], ids[50:51]))
    streams += asyncio.run(group(ids[:20], ids[:38], ids[:42], ids[:2], ids[:21] + ids[:3]))
    drafter.known, sampler = [stream.ids for stream in streams], Sampler(passes, drafter, frozenset(), budget)
    streams += asyncio.run(group(ids[:40], ids[:40]))
    assert [stream.ids for stream in streams[-2:]] == drafter.known[:2]
    assert sampler._scheduler._clock < 2 * (5 + 4)  # Accepted drafts saved passes.
    sampler = Sampler(passes, drafter, frozenset(), replace(budget, draft_tokens=0))
    streams += asyncio.run(group(ids[:40], ids[:37] + ids[:5], ids[50:51]))
    network = AutoModelForCausalLM.from_pretrained(tmp_path)
    for stream in streams:
        with torch.no_grad():
            theirs = network(torch.tensor([stream.ids])).logits[0, :, : model.vocab].log_softmax(-1).numpy()
        at = np.flatnonzero(stream.scored)
        np.testing.assert_allclose(stream.log_probs, theirs[at - 1, np.take(stream.ids, at)], atol=2e-4)


_QWEN_VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "out_hidden_size": 32}
_GEMMA_VISION = {"num_hidden_layers": 1, "hidden_size": 12, "intermediate_size": 8}


@pytest.mark.parametrize(("family", "vision"), [("qwen3.5", _QWEN_VISION), ("gemma3", _GEMMA_VISION)])
def test_a_checkpoint_with_a_vision_model_loads_and_exports_as_its_text_model(tmp_path, family, vision):
    text, out = deepcopy(CONFIGS[family]), tmp_path / "out"
    kind = text.pop("model_type").removesuffix("_text")
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, text_config=text, vision_config=vision, tie_word_embeddings=True)
    network = AutoModelForImageTextToText.from_config(config).eval()
    network.save_pretrained(tmp_path)
    out.mkdir()
    save_model(out, *load(tmp_path), tmp_path)
    with torch.no_grad():
        np.testing.assert_allclose(their_logits(out), network(torch.tensor(IDS)[None]).logits[0], atol=1e-5)


@pytest.mark.parametrize("family", ["qwen3.5", "qwen3-moe", "gemma3", "qwen3"])  # The last has attention_bias.
def test_gguf_refuses_a_family_that_it_cannot_hold(tmp_path, family):
    with pytest.raises(UserError, match="cannot be exported as GGUF"):
        save_gguf(tmp_path / "model.gguf", model_of(family), {}, 16, lambda _: None)


def test_peft_refuses_experts(tmp_path):
    with pytest.raises(UserError, match="cannot be exported as a PEFT adapter"):
        save_adapter(tmp_path, model_of("qwen3-moe", 2), {}, "base", None)


def test_experts_load_the_same_from_stacked_tensors(tmp_path):
    tensors = save_theirs(tmp_path, "qwen3.5-moe", torch.bfloat16).state_dict()
    assert "model.layers.0.mlp.experts.gate_up_proj" in tensors
    assert b"experts.0.up_proj" in (tmp_path / "model.safetensors").read_bytes()
    expected = flat(load(tmp_path)[1])
    save_file(tensors, tmp_path / "model.safetensors")
    np.testing.assert_array_equal(flat(load(tmp_path)[1]), expected)
