"""The policy, as pure functions from weights and a packed tree to the log-probabilities of its scored tokens."""

from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from toolrla_jax.model import delta
from toolrla_jax.model.attention import attention
from toolrla_jax.model.decoder import Decoder, Mixer, Mixers, Model, Weights
from toolrla_jax.model.head import log_probs
from toolrla_jax.model.ops import product
from toolrla_jax.packing import Rows

KV = tuple[Array, Array]  # Keys and values, each [1, kv_head, token, dim].
# The trunk's cache: for each stack of layers, their `KV` or their `delta.State`. None if the tree has no trunk.
TrunkKV = dict[str, Any] | None


class Scores(NamedTuple):
    """The policy's outputs at each scored token, [sequence, token]. `values` is 0 unless there is a critic."""

    log_probs: Array
    entropy: Array
    values: Array


def prefill_trunk(model: Model, weights: Weights, trunk: Array, length: Array) -> TrunkKV:
    """Run the shared prefix `trunk` [token], which is padded after `length`, as a plain sequence. Returns its cache."""
    chex.assert_rank(trunk, 1)
    if not len(trunk):
        return None

    def attend(window: int, q: Array, k: Array, v: Array, _: None) -> tuple[Array, KV]:
        mask = jnp.tri(len(trunk), dtype=bool)
        if window:
            mask &= ~jnp.tri(len(trunk), k=-window, dtype=bool)
        return attention(q, k, v, mask[None], model.dtype), (k, v)

    def recur(projected: delta.Projected, _: None) -> tuple[Array, delta.State]:
        return delta.on_sequence(model.architecture.delta, projected, length, model.dtype)

    mixers = _mixers(model, attend, recur)
    return Decoder(model).bind(weights)(trunk[None], jnp.arange(len(trunk))[None], mixers, None)[1]


def token_scores(
    model: Model, weights: Weights, trunk_kv: TrunkKV, trunk_length: Array, rows: Rows, temperature: Array
) -> Scores:
    """Run one micro-batch of packed rows, which attend to the trunk's KV cache, and score their tokens.

    The arrays of `rows` have the leading axis [row]. In the result, [row, slot] is flattened into [sequence].
    """
    chex.assert_rank([rows.tokens, rows.edges], [2, 3])
    chex.assert_equal_shape([rows.tokens, rows.positions, rows.end, rows.edge_node, rows.edge_target])
    count, width = rows.tokens.shape
    i, j = jnp.arange(width)[:, None], jnp.arange(width)
    mask = in_row = (j <= i) & (i < rows.end[:, None, :])
    if trunk_kv is not None:
        sizes = (cache[0].shape[-2] for cache in trunk_kv.values() if not isinstance(cache, delta.State))
        in_trunk = jnp.arange(max(sizes, default=0)) < trunk_length
        mask = jnp.concatenate([jnp.broadcast_to(in_trunk, (count, width, len(in_trunk))), mask], axis=-1)

    def attend(window: int, q: Array, k: Array, v: Array, trunk: KV | None) -> tuple[Array, None]:
        if trunk is not None:
            k, v = (jnp.concatenate([t.repeat(count, 0), x], axis=2) for t, x in zip(trunk, (k, v), strict=True))
        seen = mask
        if window:
            earlier = jnp.arange(k.shape[2] - width)[None].repeat(count, 0)
            seen &= jnp.concatenate([earlier, rows.positions], axis=1)[:, None] > rows.positions[..., None] - window
        return attention(q, k, v, seen, model.dtype), None

    def recur(projected: delta.Projected, trunk: delta.State | None) -> tuple[Array, None]:
        return delta.on_trees(model.architecture.delta, projected, in_row, trunk, model.dtype), None

    decoder = Decoder(model).bind(weights)
    hidden, _ = decoder(rows.tokens, rows.positions, _mixers(model, attend, recur), trunk_kv)
    hidden = jnp.take_along_axis(hidden, rows.edge_node[..., None], axis=1)
    chosen, entropy = log_probs(
        hidden / temperature, decoder.table(), rows.edge_target, rows.edge_count.max(), model.dtype
    )
    values = jnp.zeros_like(chosen)
    if critic := weights.get("critic"):
        # Stop the gradient, so that the value loss trains only the critic's head and not the policy.
        values = product("rew,w->re", jax.lax.stop_gradient(hidden), critic["kernel"], "float32") + critic["bias"]

    def by_sequence(by_edge: Array) -> Array:
        return jnp.where(rows.mask, jax.vmap(jnp.take)(by_edge, rows.edges), 0).reshape(-1, width)

    return Scores(by_sequence(chosen), by_sequence(entropy), by_sequence(values))


def _mixers(model: Model, attend: Mixer, recur: Mixer) -> Mixers:
    return {"attention": partial(attend, 0), "sliding": partial(attend, model.architecture.window), "delta": recur}
