"""For families whose layers differ from Llama's, the sampler and the packed trainer agree with transformers."""

import asyncio

import jax
import numpy as np
import pytest
import torch

from tests.model.logits import load
from tests.model.test_convert import IDS, save_theirs
from tests.rollout.sharp_model import IN_BLOCKS, SMALL
from toolrla_jax.episode import Tokens
from toolrla_jax.packing import pack, unpack
from toolrla_jax.rollout.engine.drafts import Drafter
from toolrla_jax.rollout.engine.forward import Forward
from toolrla_jax.rollout.engine.sampler import Sampler
from toolrla_jax.training.parallel.devices import Devices


@pytest.mark.parametrize(("family", "budget"), [("granite4", SMALL), ("smollm3", SMALL), ("smollm3", IN_BLOCKS)])
def test_sampled_and_trained_log_probs_are_those_of_transformers(tmp_path, family, budget):
    network = save_theirs(tmp_path, family).eval()
    model, weights = load(tmp_path)
    sampler = Sampler(Forward(model, weights, budget), Drafter(), frozenset(), budget)

    async def sample(seed):
        with sampler.stream([seed], 1.0) as stream:
            await sampler.generate(stream, IDS[:40].tolist(), 3)
            return Tokens(tuple(stream.ids), tuple(stream.scored)), list(stream.log_probs)

    async def group():
        return await asyncio.gather(sample(0), sample(1))

    sequences, sampled = zip(*asyncio.run(group()), strict=True)
    trees = pack(sequences, 64)
    scores = [Devices((jax.devices("cpu")[0],)).scores(model, weights, tree).log_probs for tree in trees]
    for tokens, from_sampler, from_trainer in zip(sequences, sampled, unpack(trees, scores), strict=True):
        with torch.no_grad():
            theirs = network(torch.tensor([tokens.ids])).logits[0].log_softmax(-1).numpy()
        expected = theirs[np.arange(39, 42), tokens.ids[40:]]
        np.testing.assert_allclose([from_sampler, from_trainer], [expected, expected], atol=1e-4)
