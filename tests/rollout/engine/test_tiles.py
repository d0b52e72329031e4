from dataclasses import replace

import jax
import numpy as np
import pytest

from tests.rollout.random_keys import as_mask, plain_attention, random_keys
from toolrla_jax.rollout.engine.budget import ACCELERATOR, CPU, TileShape
from toolrla_jax.rollout.engine.tiles import attention, cover, stored


def each_block(tiled):
    """The queries and the keys of each block of each tile in use."""
    return [
        block
        for tiles in tiled
        for start, keys in list(zip(tiles.starts, tiles.keys, strict=True))[: tiles.count]
        for block in zip(np.split(start + np.arange(tiles.queries), len(keys)), keys, strict=True)
    ]


@pytest.mark.parametrize("budget", [CPU, ACCELERATOR])
@pytest.mark.parametrize("seed", range(8))
def test_each_pair_of_a_token_and_a_key_that_it_sees_is_in_one_tile(seed, budget):
    rng = np.random.default_rng(seed)
    room = int(rng.choice([size for size in budget.sizes if size <= 512]))
    keys = random_keys(rng, rng.integers(1, room + 1), rng.choice([3, 700, 3000]))
    covered = np.zeros((room, keys.shape[1] + 1), int)
    for tokens, own in each_block(cover(keys, room, budget)):
        covered[tokens] += as_mask(own, tokens, covered.shape[1])
    np.testing.assert_array_equal(covered, as_mask(keys, np.arange(room), covered.shape[1]))


def sequences_after_a_prompt(count, length):
    owner = np.arange(count).repeat(length)
    slots = np.arange(1024 + len(owner))
    return np.int32([slots, np.r_[[0] * 1024, owner], np.r_[[count] * 1024, owner + 1], 0 * slots])


def test_a_shared_prompt_is_fetched_once_and_few_strangers_are_scored():
    keys = sequences_after_a_prompt(64, 512)
    blocks = each_block(cover(keys, 64, CPU))
    assert sum(own.shape[1] for _, own in blocks) == keys.shape[1]
    assert sum(len(tokens) * own.shape[1] for tokens, own in blocks) == 64 * 1024 + CPU.tiling[-1].queries * 64 * 512


def test_an_accelerators_block_holds_no_strangers_keys_and_its_loop_has_a_fixed_length():
    [tiles] = cover(sequences_after_a_prompt(256, 448), 256, ACCELERATOR)
    assert tiles.count is None and tiles.keys.shape == ((1024 + 16 * 448) // 1024, 16, 4, 1024)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.1)])
@pytest.mark.parametrize(
    "budget",
    [replace(CPU, tiling=(TileShape(8, 16), TileShape(2, 8))), replace(ACCELERATOR, tiling=(TileShape(8, 32, 4),))],
)
def test_attention_is_the_plain_softmax(budget, dtype, tolerance):
    rng = np.random.default_rng(0)
    keys, queries = random_keys(rng, 13, 200), 3 * rng.standard_normal((16, 6, 8), np.float32)
    pool = rng.standard_normal((2, 214, 2, 8), np.float32)
    tiled = cover(keys, 16, budget)
    assert all(tiles.keys.any() for tiles in tiled)
    attend = jax.jit(attention, static_argnums=4)
    mixed = attend(queries, np.zeros(16, np.int32), tuple(stored(pool, dtype)), tiled, dtype)
    np.testing.assert_allclose(mixed[:13], plain_attention(queries[:13], pool, keys), atol=tolerance)
    assert np.isfinite(mixed).all()
