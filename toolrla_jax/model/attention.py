"""Grouped-query attention under any mask, one tile of scores at a time, as in FlashAttention (arXiv:2205.14135).

Tiles that the mask hides whole are skipped: later tokens, other branches of a tree, and padding. The backward pass
recomputes the scores instead of saving them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from toolrla_jax.model.ops import narrow, product
from toolrla_jax.support.buckets import largest_divisor
from toolrla_jax.support.runtime import on_cpu

# The most queries and keys in a tile. A CPU's tile stays in its cache, and an accelerator's takes few kernel launches.
_CPU_TILE, _ACCELERATOR_TILE = (128, 256), (1024, 2048)
_HIDDEN = -1e30


def attention(queries: Array, keys: Array, values: Array, mask: Array, dtype: str) -> Array:
    """softmax(q k / sqrt(dim)) v.

    Args:
        queries: [row, token, head, dim].
        keys, values: [row, kv_head, key, dim].
        mask: [row, token, key], true where the token sees the key.
        dtype: the type of the products' operands.

    Returns:
        [row, token, head * dim].
    """
    (rows, tokens, heads, dim), (_, kv_heads, length, _) = queries.shape, keys.shape
    most_queries, most_keys = _CPU_TILE if on_cpu() else _ACCELERATOR_TILE
    height, across = largest_divisor(tokens, most_queries), -(-length // most_keys)
    width = most_keys if across > 1 and on_cpu() else -(-length // across)
    padding = across * width - length

    def by_tile(x: Array) -> Array:
        x = jnp.pad(x, ((0, 0), (0, 0), (0, padding), (0, 0)))
        return x.reshape(rows * kv_heads, across, width, dim).swapaxes(0, 1)

    # Query heads that share a KV head are stacked along the query axis, to make one matrix product.
    grouped = (queries * dim**-0.5).reshape(rows, -1, height, heads, dim).transpose(1, 0, 3, 2, 4)
    mask = jnp.pad(mask, ((0, 0), (0, 0), (0, padding))).reshape(rows, -1, height, across, width)
    mixed = _attend(
        grouped.reshape(len(grouped), rows * kv_heads, -1, dim), by_tile(keys), by_tile(values), mask, dtype
    )
    return mixed.reshape(grouped.shape).transpose(1, 0, 3, 2, 4).reshape(rows, tokens, -1)


@partial(jax.custom_vjp, nondiff_argnums=(4,))
def _attend(queries: Array, keys: Array, values: Array, mask: Array, dtype: str) -> Array:
    """Queries are [band, head, query, dim], keys [tile, head, key, dim], and the mask [row, band, query, tile, key]."""
    return _forward(queries, keys, values, mask, dtype)[0]


def _over_tiles(visible: Array, step: Callable[[Array, Any], Any], start: Any) -> Any:
    """Fold `step` over the tiles that are `visible`, and over at least one, so that no softmax is empty."""
    if len(visible) == 1:
        return step(jnp.int32(0), start)
    count = visible.cumsum()
    return jax.lax.fori_loop(0, jnp.maximum(count[-1], 1), lambda i, so_far: step((count > i).argmax(), so_far), start)


def _scores(queries: Array, keys: Array, mask: Array, dtype: str) -> Array:
    scores = product("hqd,hkd->hqk", queries, keys, dtype)
    return (scores.reshape(len(mask), -1, *mask.shape[1:]) + jnp.where(mask, 0, _HIDDEN)[:, None]).reshape(scores.shape)


def _forward(queries: Array, keys: Array, values: Array, mask: Array, dtype: str) -> tuple[Array, tuple[Array, ...]]:
    visible = checkpoint_name(mask.any((0, 2, 4)), "product")

    def band(i: Array) -> tuple[Array, Array]:
        own = narrow(queries[i], dtype)

        def tile(j: Array, so_far: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            old_top, total, mixed = so_far
            scores = _scores(own, keys[j], mask[:, i, :, j], dtype)
            top = jnp.maximum(old_top, scores.max(-1, keepdims=True))
            weights, kept = narrow(jnp.exp(scores - top), dtype), jnp.exp(old_top - top)
            total = kept * total + weights.sum(-1, keepdims=True, dtype=jnp.float32)
            return top, total, kept * mixed + product("hqk,hkd->hqd", weights, values[j], dtype)

        zeros = jnp.zeros((*own.shape[:2], 1))
        top, total, mixed = _over_tiles(visible[i], tile, (zeros + _HIDDEN, zeros, jnp.zeros(own.shape)))
        return mixed / total, top + jnp.log(total)

    mixed, normaliser = (checkpoint_name(x, "product") for x in jax.lax.map(band, jnp.arange(len(queries))))
    return mixed, (queries, keys, values, mask, visible, mixed, normaliser)


def _backward(dtype: str, saved: tuple[Array, ...], d_mixed: Array) -> tuple[Array, Array, Array, None]:
    queries, keys, values, mask, visible, mixed, normaliser = saved
    expected = (d_mixed * mixed).sum(-1, keepdims=True)

    def band(by_key: tuple[Array, Array], i: Array) -> tuple[tuple[Array, Array], Array]:
        own, d_own = narrow(queries[i], dtype), narrow(d_mixed[i], dtype)
        # The gradients of keys and values are summed transposed, so that XLA never transposes the scores.
        transposed = [narrow(x[i].swapaxes(1, 2), dtype) for x in (queries, d_mixed)]

        def tile(j: Array, so_far: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            d_queries, d_keys, d_values = so_far
            weights = narrow(jnp.exp(_scores(own, keys[j], mask[:, i, :, j], dtype) - normaliser[i]), dtype)
            d_scores = narrow(weights * (product("hqd,hkd->hqk", d_own, values[j], dtype) - expected[i]), dtype)
            return (
                d_queries + product("hqk,hkd->hqd", d_scores, keys[j], dtype),
                _added(d_keys, j, product("hdq,hqk->hdk", transposed[0], d_scores, dtype)),
                _added(d_values, j, product("hdq,hqk->hdk", transposed[1], weights, dtype)),
            )

        d_queries, d_keys, d_values = _over_tiles(visible[i], tile, (jnp.zeros(own.shape), *by_key))
        return (d_keys, d_values), d_queries

    zeros = jnp.zeros_like(keys.swapaxes(2, 3))
    (d_keys, d_values), d_queries = jax.lax.scan(band, (zeros, zeros), jnp.arange(len(queries)))
    return d_queries, d_keys.swapaxes(2, 3), d_values.swapaxes(2, 3), None


def _added(whole: Array, i: Array, part: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(whole, whole[i] + part, i, 0)


_attend.defvjp(_forward, _backward)
