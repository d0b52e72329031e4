"""The sampler's attention, in tiles of queries by keys, so that few masked scores are computed.

A pass's tokens are in the trie's depth-first order, so the queries that attend to a key form a range. On a CPU, keys
that many queries attend to go in wide tiles, the keys of a single sequence go in narrow ones, and the loops over tiles
have a dynamic length, so that no array shape depends on the sequences' lengths. An accelerator gets a few large tiles.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from toolrla_jax.model.ops import narrow, product
from toolrla_jax.rollout.engine.budget import Budget, TileShape
from toolrla_jax.rollout.engine.sequences import ranges
from toolrla_jax.support.buckets import bucket, coarse_bucket

Pool = tuple[Array, ...]  # One layer's cache, such as its keys and values, each [slot, head, dim]. See `stored`.
Read = Callable[[Any, Array, Array], Array]  # (queries' arrays, keys' slots, mask [query, key]) -> [query, ...]
_FETCH_COST = 24  # Fetching a key for a tile costs as much as scoring this many queries against it.
_LEAST_KEYS = 2**16  # The room for keys in tiles of one shape, if their number is dynamic.
_CACHE_LINE = 64  # In bytes.
_MASKED = -1e30


@struct.dataclass
class Tiles:
    """A pass's tiles of one shape."""

    queries: int = struct.field(pytree_node=False)  # In each tile.
    count: Any  # []: the number of tiles in use, or None to run them all.
    starts: Any  # [tile]: its first query.
    keys: Any  # [tile, block, 4, key], as in `Pass.keys`.

    def loop(self, body: Callable[[Array, Any], Any], start: Any) -> Any:
        return jax.lax.fori_loop(0, len(self.starts) if self.count is None else self.count, body, start)

    def by_block(self, i: Array, x: Array) -> Array:
        """Tile `i`'s part of `x` [token, ...], as [block, query, ...]."""
        own = jax.lax.dynamic_slice_in_dim(x, self.starts[i], self.queries)
        return own.reshape(self.keys.shape[1], -1, *x.shape[1:])

    def mask_inputs(self, i: Array, positions: Array) -> tuple[Array, ...]:
        """The inputs of `_mask` for tile `i`, each [block, 1, key] or [block, query, 1]."""
        of_keys = (self.keys[i, :, part, None] for part in (1, 2, 3))
        return *of_keys, *(self.by_block(i, x)[..., None] for x in (jnp.arange(len(positions)), positions))


def _mask(inputs: tuple[Array, ...], window: int = 0) -> Array:
    """[block, query, key]: whether the query attends to the key."""
    first, end, position, query, own_position = inputs
    mask = (first <= query) & (query < end) & (position <= own_position)
    return mask & (own_position - position < window) if window else mask


def cover(keys: np.ndarray, tokens: int, budget: Budget) -> list[Tiles]:
    """Choose tiles that cover each unmasked (query, key) pair once. `keys` is `Pass.keys`; `tokens` is padded."""
    shapes = {min(shape.queries, tokens): shape for shape in budget.tiling}
    narrowest = min(shapes)
    placed = []
    for queries, shape in shapes.items():
        width = queries // shape.blocks
        index, blocks = ranges(keys[1] // width, -(-keys[2] // width))
        keys = keys[:, index]
        keys[1], keys[2] = np.maximum(keys[1], blocks * width), np.minimum(keys[2], (blocks + 1) * width)
        fetches = -(-keys[2] // narrowest) - keys[1] // narrowest  # If the key were left to the narrowest tiles.
        order = (blocks * (queries // narrowest + 1) - fetches).astype(np.int16).argsort(kind="stable")
        keys, blocks, fetches = keys[:, order], blocks[order], fetches[order]
        sizes = np.bincount(blocks)
        chunks, places = np.divmod(np.arange(len(blocks)) - (sizes.cumsum() - sizes)[blocks], shape.keys)
        per_start = chunks.max(initial=0) + 1
        tiles = blocks // shape.blocks * per_start + chunks
        # A tile is used if it is cheaper than leaving its keys to the narrowest tiles.
        cost = 0 if queries == narrowest else (width + _FETCH_COST) * shape.keys * shape.blocks
        used = np.bincount(tiles, fetches) * (narrowest + _FETCH_COST) > cost
        taken = used[tiles]
        where = (used.cumsum() - 1)[tiles[taken]], blocks[taken] % shape.blocks, slice(None), places[taken]
        placed.append(
            (shape._replace(queries=queries), np.flatnonzero(used) // per_start * queries, where, keys[:, taken])
        )
        keys = keys[:, ~taken]
    room = coarse_bucket(max(len(starts) * shape.keys for shape, starts, *_ in placed), 8, least=_LEAST_KEYS)
    return [_filled(*one, None if budget.asynchronous else room) for one in placed]


def _filled(shape: TileShape, starts: np.ndarray, where: tuple[Any, ...], keys: np.ndarray, room: int | None) -> Tiles:
    count = len(starts)
    size = room // shape.keys if room else bucket(count, 1)
    tiles = np.zeros((size, shape.blocks, 4, shape.keys), np.int32)
    tiles[where] = keys.T
    return Tiles(
        shape.queries, np.int32(count) if room else None, np.pad(starts, (0, size - count)).astype(np.int32), tiles
    )


def stored(x: Any, dtype: str) -> Array:
    """View keys or values as unsigned integers. On a CPU, writing to a bfloat16 array would upcast the whole array."""
    return narrow(jnp.asarray(x), dtype).view(f"uint{jnp.finfo(dtype).bits}")


def fetch(array: Array, slots: Array, dtype: str) -> Array:
    """The entries of one of a pool's arrays for `slots` [..., key], as [head, ..., key, dim]."""
    return array[slots, np.arange(array.shape[1]).reshape(-1, *[1] * slots.ndim)].view(dtype)


def attention(queries: Array, positions: Array, pool: Pool, tiled: list[Tiles], dtype: str, window: int = 0) -> Array:
    """softmax(q k / sqrt(dim)) v by online softmax, for `queries` [token, head, dim]. Returns [token, head * dim]."""
    tokens, heads, dim = queries.shape
    kv_heads = pool[0].shape[1]
    group = heads // kv_heads  # Grouped-query attention: fold each KV head's query heads into the query axis.
    queries = (queries * dim**-0.5).reshape(tokens, kv_heads, group, dim).swapaxes(0, 1).reshape(kv_heads, -1, dim)
    queries = stored(queries, dtype)

    def add(tiles: Tiles, i: Array, so_far: tuple[Array, ...]) -> tuple[Array, ...]:
        start, slots = tiles.starts[i] * group, tiles.keys[i, :, 0]
        own, top, total, mixed = (
            jax.lax.dynamic_slice_in_dim(x, start, tiles.queries * group, 1).reshape(
                kv_heads, len(slots), -1, x.shape[2]
            )
            for x in (queries, *so_far)
        )

        of_tile = tiles.mask_inputs(i, positions)

        def bias_of_mask() -> Array:
            return jnp.where(_mask(of_tile, window), 0, _MASKED)

        if tiles.count is None:
            bias = bias_of_mask()
        else:
            # The branch keeps XLA from fusing the mask into the softmax, which a CPU would then not vectorise.
            bias = jax.lax.cond(tiles.count > 0, bias_of_mask, lambda: jnp.zeros(jax.eval_shape(bias_of_mask).shape))
            slots = _prefetched(pool, slots)
        keys, values = (fetch(x, slots, dtype) for x in pool)
        scores = product("hbqd,hbkd->hbqk", own.view(dtype), keys, dtype)
        scores = (scores.reshape(kv_heads, *bias.shape[:2], group, -1) + bias[:, :, None]).reshape(scores.shape)
        higher = jnp.maximum(top, scores.max(-1, keepdims=True))
        weights, kept = jnp.exp(scores - higher), jnp.exp(top - higher)
        total = kept * total + weights.sum(-1, keepdims=True)
        mixed = kept * mixed + product("hbqk,hbkd->hbqd", weights, values, dtype)
        return tuple(
            jax.lax.dynamic_update_slice_in_dim(whole, jax.lax.collapse(part, 1, 3), start, 1)
            for whole, part in zip(so_far, (higher, total, mixed), strict=True)
        )

    # A query's first unmasked key scales these initial values to 0. Padding attends to no key, and stays finite.
    ones = jnp.ones((*queries.shape[:2], 1))
    so_far = (_MASKED * ones, ones, jnp.zeros(queries.shape))
    for tiles in tiled:
        so_far = tiles.loop(partial(add, tiles), so_far)
    _, total, mixed = so_far
    return (mixed / total).reshape(kv_heads, tokens, -1).swapaxes(0, 1).reshape(tokens, -1)


def _prefetched(pool: Pool, slots: Array) -> Array:
    """`slots`, after reading one number from each cache line of their entries.

    A CPU overlaps these reads. Without them, the gather waits for memory at every entry, and is three times slower.
    """
    read = sum(x[slots][..., :: _CACHE_LINE // x.dtype.itemsize].astype(jnp.uint8).astype(jnp.int32) for x in pool)
    return slots + jnp.minimum(jnp.max(read), 0)


def sum_over_keys(tiled: list[Tiles], positions: Array, read: Read, by_token: Any) -> Array:
    """For each token, the sum of `read` over the tiles of its keys. `by_token` has arrays [token, ...]."""

    def add(tiles: Tiles, i: Array, total: Array) -> Array:
        own, so_far = jax.tree.map(partial(tiles.by_block, i), (by_token, total))
        added = so_far + jax.vmap(read)(own, tiles.keys[i, :, 0], _mask(tiles.mask_inputs(i, positions)))
        return jax.lax.dynamic_update_slice_in_dim(total, jax.lax.collapse(added, 0, 2), tiles.starts[i], 0)

    total = jnp.zeros(jax.eval_shape(read, by_token, np.zeros(1, np.int32), np.zeros((1, 1), bool)).shape)
    for tiles in tiled:
        total = tiles.loop(partial(add, tiles), total)
    return total
