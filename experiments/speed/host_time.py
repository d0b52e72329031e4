"""The sampler's time on the host for each position of 128 sequences, with the forward pass replaced by a stub.

It goes through `LocalActor` alone, so it also runs against another version: put that source on PYTHONPATH and run this
file by its path. The workload is `catalogue_gpu`'s, under an accelerator's limits, and the stub's tokens are random, so
no draft helps. It counts admission, scheduling, drafting and bookkeeping, but not the calls that a real pass makes.
"""

import asyncio
import json
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import jax.numpy as jnp
import numpy as np

from toolrla_jax.rollout import local

PROMPTS, SAMPLES, SHARED, OWN, POSITIONS = 16, 8, 1024, 32, 96
_VOCAB, _REPEATS = 49_152, 7


class _Stub:
    """Stands for `Forward`. A draw's token is its uniform number, scaled to the vocabulary."""

    has_delta_layers, first_cache_size = False, 2**16

    def __init__(self, *_: Any) -> None:
        pass

    def __call__(self, work: Any, go_on: Callable[[np.ndarray], bool] | None = None) -> tuple[np.ndarray, np.ndarray]:
        tokens = (work.uniforms * _VOCAB).astype(np.int32)
        if go_on and len(tokens) > 1:
            tokens = tokens[: next((i + 1 for i, step in enumerate(tokens) if not go_on(step)), None)]
        return tokens, np.zeros(tokens.shape, np.float32)


async def _sample(sampler: Any, prompts: list[list[int]], seed: int) -> None:
    async def one(number: int) -> None:
        with sampler.stream([seed, number], 1.0) as stream:
            await sampler.generate(stream, prompts[number // SAMPLES], POSITIONS)

    await asyncio.gather(*map(one, range(PROMPTS * SAMPLES)))


def milliseconds() -> float:
    """The median over several steps, each with a new actor and new prompts, as in GRPO."""
    model: Any = None
    chat: Any = SimpleNamespace(stop_ids=frozenset())
    drafter, random, seconds = None, np.random.default_rng(0), []
    for seed in range(_REPEATS):
        with patch.object(local, "Forward", _Stub), patch.object(local, "on_cpu", lambda: False):
            actor = local.LocalActor(model, chat, {"params": jnp.zeros(1)}, drafter)
        drafter, [sampler] = actor.drafter, actor._samplers
        shared = random.integers(_VOCAB, size=SHARED).tolist()
        prompts = [shared + own for own in random.integers(_VOCAB, size=(PROMPTS, OWN)).tolist()]
        start = time.perf_counter()
        asyncio.run(_sample(sampler, prompts, seed))
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds)) / POSITIONS


if __name__ == "__main__":
    print(json.dumps({"milliseconds": milliseconds()}))
