"""Log-probabilities from hidden states, with one tile of logits in memory at a time, forward and backward.

The gradient of `log p[target]` with respect to the hidden state is the target's row of the table, minus the mean row
under the softmax. The forward pass sums that mean, so logits are computed again only if the table itself is trained.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from toolrla_jax.model.ops import narrow, product
from toolrla_jax.support.buckets import largest_divisor
from toolrla_jax.support.runtime import on_cpu

CPU_CHUNK, ACCELERATOR_CHUNK = 128, 1024  # Predictions in a tile.
_CPU_SLICE = 2048  # Token ids in a tile, whose rows then stay in the CPU's cache. An accelerator takes them all.


class _Softmax(NamedTuple):
    """Running results for each prediction, [chunk, prediction, 1 or width]. The sums weigh by exp(logit - top)."""

    top: Array
    chosen: Array  # The target's logit.
    total: Array
    gaps: Array  # The sum of logit - top.
    rows: Array  # The sum of the table's rows.


@partial(jax.custom_vjp, nondiff_argnums=(4,))
def log_probs(hidden: Array, table: Array, targets: Array, count: Array, dtype: str) -> tuple[Array, Array]:
    """log softmax(hidden · table)[target], and the softmax's entropy, which has no gradient.

    Args:
        hidden: [row, edge, width]. An edge of the token tree is one prediction: a node and its next token.
        table: [vocab, width].
        targets: [row, edge].
        count: only the first `count` edges of each row are needed.
        dtype: the type of the products' operands.
    """
    return _forward(hidden, table, targets, count, dtype)[0]


def _chunked(x: Array) -> Array:
    """From [row, edge, ...] to [chunk, prediction, width or 1]. A chunk holds the same edges of every row."""
    rows, edges = x.shape[:2]
    size = largest_divisor(edges, max(1, (CPU_CHUNK if on_cpu() else ACCELERATOR_CHUNK) // rows))
    return jnp.swapaxes(x, 0, 1).reshape(edges // size, size * rows, -1)


def _by_row(x: Array, rows: int) -> Array:
    return x.reshape(-1, rows, x.shape[-1]).swapaxes(0, 1)


def _over_slices(table: Array, step: Callable[[Array, Array, Array, Any], Any], start: Any, dtype: str) -> Any:
    """Fold `step` over slices of the table. It gets a slice, its first id, and a bias that hides ids seen before."""
    slices = -(-len(table) // _CPU_SLICE) if on_cpu() else 1
    size = _CPU_SLICE if slices > 1 else len(table)

    def one(i: Array, so_far: Any) -> Any:
        first = jnp.minimum(i * size, len(table) - size)
        rows = narrow(jax.lax.dynamic_slice_in_dim(table, first, size), dtype)
        return step(rows, first, jnp.where(first + jnp.arange(size) < i * size, -1e30, 0), so_far)

    return jax.lax.fori_loop(0, slices, one, start)


def _forward(
    hidden: Array, table: Array, targets: Array, count: Array, dtype: str
) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
    states, ids = _chunked(hidden), _chunked(targets)
    chunks = -(-count * len(hidden) // ids.shape[1])

    def over_chunks(rows: Array, first: Array, bias: Array, so_far: _Softmax) -> _Softmax:
        def tile(i: Array, so_far: _Softmax) -> _Softmax:
            old, logits = jax.tree.map(lambda x: x[i], so_far), product("ew,vw->ev", states[i], rows, dtype)
            chosen = jnp.take_along_axis(logits, ids[i] - first, 1, mode="clip")
            top = jnp.maximum(old.top, logits.max(1, keepdims=True))
            weights, kept = jnp.exp(logits + bias - top), jnp.exp(old.top - top)
            new = _Softmax(
                top,
                jnp.where(ids[i] >= first, chosen, old.chosen),
                kept * old.total + weights.sum(1, keepdims=True),
                kept * (old.gaps + (old.top - top) * old.total) + (weights * (logits - top)).sum(1, keepdims=True),
                kept * old.rows + product("ev,vw->ew", weights, rows, dtype),
            )
            return jax.tree.map(lambda whole, part: jax.lax.dynamic_update_index_in_dim(whole, part, i, 0), so_far, new)

        return jax.lax.fori_loop(0, chunks, tile, so_far)

    zeros = jnp.zeros(ids.shape)
    sums = _over_slices(table, over_chunks, _Softmax(zeros - 1e30, zeros, zeros, zeros, jnp.zeros(states.shape)), dtype)
    top, total = jnp.where(sums.total == 0, 0, sums.top), jnp.where(sums.total == 0, 1, sums.total)  # Chunks not run.
    results = sums.chosen - top - jnp.log(total), jnp.log(total) - sums.gaps / total
    chosen, entropy = (_by_row(x, len(hidden))[..., 0] for x in results)
    return (chosen, entropy), (states, table, ids, chunks, top + jnp.log(total), sums.rows / total)


def _backward(dtype: str, saved: tuple[Array, ...], cotangents: tuple[Array, Array]) -> tuple[Array, Array, None, None]:
    states, table, ids, chunks, normaliser, mean_rows = saved
    d_chosen = _chunked(cotangents[0])
    d_states = d_chosen * (table[ids[..., 0]].astype(dtype) - mean_rows)

    def over_chunks(rows: Array, first: Array, bias: Array, d_table: Array) -> Array:
        def tile(i: Array, d_rows: Array) -> Array:
            softmax = jnp.exp(product("vw,ew->ve", rows, states[i], dtype) - normaliser[i].T)
            d_logits = d_chosen[i].T * (((first + jnp.arange(len(rows)))[:, None] == ids[i].T) - softmax)
            return d_rows + product("ve,ew->vw", d_logits, states[i], dtype)

        d_rows = jax.lax.fori_loop(0, chunks, tile, jnp.zeros(rows.shape))
        return jax.lax.dynamic_update_slice_in_dim(d_table, d_rows, first, 0)

    d_table = _over_slices(table, over_chunks, jnp.zeros(table.shape), dtype)
    return _by_row(d_states, len(cotangents[0])), d_table.astype(table.dtype), None, None


log_probs.defvjp(_forward, _backward)
