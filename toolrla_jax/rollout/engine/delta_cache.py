"""The sampler's cache for a gated delta layer. Like a KV cache it has a slot for each token, so prefixes are shared.

A slot holds the token's `k`, `u` and summed log-decay (see `model/delta.py`). It also holds the layer's input, from
which the convolution's much wider input is projected again for the few tokens that a pass continues from.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from toolrla_jax.model.architecture import Architecture
from toolrla_jax.model.delta import Inputs, decay, delta_rule
from toolrla_jax.model.ops import product
from toolrla_jax.rollout.engine.tiles import Pool, Tiles, fetch, stored, sum_over_keys
from toolrla_jax.support.buckets import coarse_bucket, padded


class Taps(NamedTuple):
    """Where the convolution finds each token's nearest ancestors."""

    cached: Any  # [ancestor]: the slots of those that are not in the pass.
    index: Any  # [token, tap]: into one row of zeros, then `cached`, then the pass's tokens.


class Trees(NamedTuple):
    """A pass's tokens as trees, each of which continues from a cached token or starts a sequence. All are [token]."""

    root: Any  # The index of the token's root.
    end: Any  # The index just after its last descendant.
    root_position: Any
    root_parent: Any  # The slot of its root's parent.


def ancestry(
    slots: np.ndarray, keys: np.ndarray, parents: np.ndarray, positions: np.ndarray, tokens: int, taps: int
) -> tuple[Taps, Trees]:
    """Lay out a pass, padded to `tokens`. `parents` and `positions` are by slot; a first token's parent is slot 0."""
    index, own = np.full(len(parents), -1, np.int32), np.arange(tokens, dtype=np.int32)
    index[slots], end = own[: len(slots)], np.zeros(len(parents), np.int32)
    end[keys[0]], slots = keys[2], padded(slots, tokens)
    root = np.where(index[parents[slots]] < 0, own, index[parents[slots]])
    while (root != root[root]).any():
        root = root[root]
    trees = Trees(root, np.maximum(end[slots], own + 1), positions[slots[root]], parents[slots[root]])

    ancestors = [slots]
    while len(ancestors) < taps:
        ancestors.insert(0, parents[ancestors[0]])
    cached = np.setdiff1d(ancestors, np.append(slots, 0)).astype(np.int32)
    size = coarse_bucket(len(cached), 4, least=tokens)
    index = np.where(index < 0, 0, index + 1 + size).astype(np.int32)
    index[cached] = 1 + np.arange(len(cached))
    return Taps(padded(cached, size), index[np.stack(ancestors, 1)]), trees


def empty_pool(shape: Architecture, dtype: str) -> Pool:
    """Inputs, keys, `u` and summed log-decays, each [slot, head, dim]. Inputs are cut up so as to be sharded."""
    sizes, parts = shape.delta, math.gcd(shape.width, shape.delta.key_heads)
    shapes = (parts, shape.width // parts), (sizes.key_heads, sizes.key_dim), (sizes.value_heads, sizes.value_dim)
    return *(stored(np.zeros((0, *each), dtype), dtype) for each in shapes), jnp.zeros((0, sizes.value_heads, 2))


def cached_inputs(pool: Pool, slots: Array, dtype: str) -> Array:
    """The layer's inputs for the tokens in `slots`, [token, width]."""
    return pool[0][slots].view(dtype).reshape(len(slots), -1).astype(jnp.float32)


def continue_from_cache(
    pool: Pool,
    x: Array,
    inputs: Inputs,
    slots: Array,
    tiled: list[Tiles],
    trees: Trees,
    positions: Array,
    dtype: str,
) -> tuple[Array, Pool]:
    """Run the delta rule on a pass, and store its tokens. `x` [token, width] is its input; `positions` is by slot."""
    layer_inputs, keys, updates, sums = pool
    group = updates.shape[1] // keys.shape[1]
    layer_inputs = layer_inputs.at[slots].set(stored(x.reshape(len(x), *layer_inputs.shape[1:]), dtype))
    keys = keys.at[slots].set(stored(inputs.qk[::group, :, 1].swapaxes(0, 1), dtype))
    start = jnp.where(trees.root_position[:, None, None] > 0, sums[trees.root_parent], 0)

    def recall(own: tuple[Array, Array, Array], held: Array, mask: Array) -> Array:
        qk, start, root_position = own
        before_root = mask & (positions[held] < root_position[:, None])
        weights = decay(start.swapaxes(0, 1), sums[held].swapaxes(0, 1), before_root)
        k, u = (fetch(array, held, dtype) for array in (keys, updates))
        scores = product("thid,hjd->htij", qk, k.repeat(group, 0), dtype) * weights[:, :, None]
        return product("htij,hjd->htid", scores, u, dtype).swapaxes(0, 1)

    recalled = sum_over_keys(tiled, positions[slots], recall, (inputs.qk.swapaxes(0, 1), start, trees.root_position))
    t, j = jnp.arange(len(x))[:, None], jnp.arange(len(x))
    mask = (j <= t) & (t < trees.end) & (trees.root[:, None] == trees.root)
    o, u, added = (y.swapaxes(0, 1) for y in delta_rule(inputs, mask, recalled.swapaxes(0, 1), dtype))
    pool = layer_inputs, keys, updates.at[slots].set(stored(u, dtype)), sums.at[slots].set(start + added)
    return o.reshape(len(x), -1), pool
