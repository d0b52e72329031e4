"""The sampler's forward pass: runs new tokens against the KV cache, then samples the next tokens.

Each layer is a call of one compiled program, or on an accelerator a few layers are. A `scan` over layers would copy
each layer's weights at every token, and a program for the whole model would be slow to compile.

The KV cache of a layer is a pool of slots, each holding one token's keys and values. A gated delta layer has a pool of
its own kind: see `delta_cache.py`. Each slot also has the token's final hidden state, so a sequence that follows a
cached path is sampled without running the layers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec, Sharding

from toolrla_jax.model.decoder import Block, Decoder, Model, Rotation, Weights, stack_weights, with_lora
from toolrla_jax.model.delta import Projected, convolved
from toolrla_jax.model.families.family import Kind
from toolrla_jax.model.ops import narrow
from toolrla_jax.rollout.engine import delta_cache, draws
from toolrla_jax.rollout.engine.budget import Budget
from toolrla_jax.rollout.engine.schedule import Pass
from toolrla_jax.rollout.engine.tiles import Pool, Tiles, attention, cover, stored
from toolrla_jax.support.buckets import bucket, largest_divisor, padded

_LEAST_SLOTS = 8192
_STEPS_AHEAD = 2  # How far the host runs ahead of an accelerator before it looks for the ends of turns.


class _Layout(NamedTuple):
    """Where a step's tokens are stored, and what they attend to. Only delta layers need the last three fields."""

    slots: Any  # [token]
    positions: Any  # [token]
    tiled: list[Tiles]
    slot_positions: Any = None  # [slot]
    taps: delta_cache.Taps | None = None
    trees: delta_cache.Trees | None = None


class _Placement(NamedTuple):
    """Fixed output shardings. Otherwise, with sharded weights, each program picks its own and the next recompiles."""

    whole: Sharding  # Replicated, for activations.
    pool: Sharding  # For the KV cache.


class Forward:
    """A copy of the weights, split by layer, and its KV cache."""

    def __init__(self, model: Model, weights: Weights, budget: Budget) -> None:
        # Merge LoRA only in float32. In bfloat16, merging would round small updates away, and the sampler's policy
        # would differ from the trainer's.
        self._model = replace(model, lora_rank=0) if model.dtype == "float32" else model
        self._outer, self._layers = _by_layer(model, weights, merge=self._model != model)
        self._head = self._outer["params"].get("head", self._outer["params"]["embedding"])
        self._placement, self._budget = _placement(model, weights), budget
        self._pools: list[Pool] = []
        self._hidden: Any = None  # [slot, width]
        self.has_delta_layers = "delta" in model.architecture.kinds
        slot_bytes = sum(x.shape[1] * x.shape[2] * x.dtype.itemsize for pool in _empty_pools(model) for x in pool)
        most = bucket(budget.delta_slots if self.has_delta_layers else budget.slots, 1)
        self.first_cache_size = min(most, bucket(budget.cache_bytes // slot_bytes // 2 + 1, 1, least=_LEAST_SLOTS))

    def __call__(self, work: Pass, go_on: Callable[[np.ndarray], bool]) -> tuple[np.ndarray, np.ndarray]:
        """Return the tokens [step, draw] and their log-probabilities. An exception discards the whole KV cache.

        `go_on` is shown each step's tokens, and can end the pass before its last step.
        """
        try:
            self._grow(work.cache_size)
            return self._steps(work, go_on) if len(work.slots) > 1 else self._one_step(work)
        except Exception:
            self._pools = []  # Their buffers may have been donated, or may carry the failed computation's error.
            raise

    def _one_step(self, work: Pass) -> tuple[np.ndarray, np.ndarray]:
        if len(work.tokens):
            size = self._budget.size(len(work.tokens))
            self._run(self._put(padded(work.tokens, size)), next(self._layouts(work, size)))
        results, counts, start = [], [], 0
        while left := len(work.temperatures) - start:
            size = self._budget.next_batch(left)
            given = self._distributions(work.sources[0, start:][:size], work.temperatures[start:][:size], size)
            first, end = np.searchsorted(work.distributions, [start, start + size])
            for some in (slice(i, min(i + size, end)) for i in range(first, end, size)):
                results.append(self._draw(given, work.distributions[some] - start, work.uniforms[0, some]))
                counts.append(some.stop - some.start)
            start += min(size, left)
        results = jax.device_get(results)
        jax.block_until_ready(self._hidden)  # Raise any error now, and not in a later pass.
        tokens, log_probs = np.zeros((1, sum(counts)), np.int32), np.zeros((1, sum(counts)), np.float32)
        for (drawn, scores), count, end in zip(results, counts, np.cumsum(counts), strict=True):
            tokens[0, end - count : end], log_probs[0, end - count : end] = drawn[:count], scores[:count]
        return tokens, log_probs

    def _steps(self, work: Pass, go_on: Callable[[np.ndarray], bool]) -> tuple[np.ndarray, np.ndarray]:
        count, size, results = len(work.tokens), self._budget.size(len(work.tokens)), []
        tokens, ahead = self._put(padded(work.tokens, size)), _STEPS_AHEAD * self._budget.asynchronous
        for step, layout in enumerate(self._layouts(work, size)):
            self._run(tokens, layout)
            given = self._distributions(work.sources[step], work.temperatures, size)
            tokens, log_probs = self._draw(given, work.distributions, work.uniforms[step])
            results.append((tokens, log_probs))
            if step >= ahead and not go_on(np.asarray(results[step - ahead][0])[:count]):
                break
        all_tokens, all_log_probs = (np.stack(x)[:, :count] for x in zip(*jax.device_get(results), strict=True))
        return all_tokens, all_log_probs

    def _layouts(self, work: Pass, size: int) -> Iterator[_Layout]:
        tiled = self._put(cover(work.keys, size, self._budget))
        if self.has_delta_layers:
            positions, parents = np.zeros((2, work.cache_size), np.int32)
            positions[work.keys[0]], parents[work.keys[0]] = work.keys[3], work.parents
        for step, slots in enumerate(work.slots):
            layout = _Layout(padded(slots, size), padded(work.positions + step, size), [])
            if self.has_delta_layers:
                taps = self._model.architecture.delta.taps
                ancestry = delta_cache.ancestry(slots, work.keys, parents, positions, size, taps)
                layout = _Layout(*layout[:3], positions, *ancestry)
            yield self._put(layout)._replace(tiled=tiled)

    def _run(self, tokens: Array, layout: _Layout) -> None:
        model, placement, shape = self._model, self._placement, self._model.architecture
        x, rotation = _embed(model, placement, self._outer, tokens, layout.positions)
        count, ropes = largest_divisor(shape.layers, self._budget.layers_per_call), shape.rope_by_layer
        for some in (slice(i, i + count) for i in range(0, shape.layers, count)):
            x, self._pools[some] = _layers(
                model,
                placement,
                shape.kinds[some],
                self._pools[some],
                self._layers[some],
                ropes[some],
                x,
                rotation,
                layout,
            )
        self._hidden = _finish(model, placement, self._hidden, self._outer, x, layout.slots)

    def _distributions(self, slots: np.ndarray, temperatures: np.ndarray, size: int) -> draws.Distributions:
        inputs = padded(slots, size), padded(temperatures, size)
        return _distributions(self._model, self._placement, self._head, self._hidden, *inputs)

    def _draw(self, given: draws.Distributions, which: np.ndarray, uniforms: np.ndarray) -> tuple[Array, Array]:
        inputs = padded(which.astype(np.int32), len(given.top)), padded(uniforms, len(given.top))
        return _draw(self._model.vocab, self._placement, given, *inputs)

    def _put(self, tree: Any) -> Any:
        return jax.device_put(tree, self._placement.whole)

    def _grow(self, slots: int) -> None:
        if not self._pools:
            self._pools = jax.device_put(_empty_pools(self._model), self._placement.pool)
            self._hidden = self._put(np.zeros((0, self._model.architecture.width), np.float32))
        if slots > len(self._hidden):
            for i, pool in enumerate(self._pools):  # One layer at a time, to keep peak memory low.
                self._pools[i] = _grown(self._placement.pool, slots, pool)
            self._hidden = _grown(self._placement.whole, slots, self._hidden)


def _empty_pools(model: Model) -> list[Pool]:
    shape = model.architecture
    empty = stored(np.zeros((0, shape.kv_heads, shape.head_dim), model.dtype), model.dtype)
    return [delta_cache.empty_pool(shape, model.dtype) if kind == "delta" else (empty, empty) for kind in shape.kinds]


def _placement(model: Model, weights: Weights) -> _Placement:
    """Replicate activations. If the weights are sharded, shard the KV cache by head, if its heads divide evenly."""
    whole = weights["params"]["norm"]["scale"].sharding
    heads = {array.shape[1] for pool in _empty_pools(model) for array in pool}
    devices = whole.num_devices
    if isinstance(whole, NamedSharding) and devices > 1 and all(count % devices == 0 for count in heads):
        return _Placement(whole, NamedSharding(whole.mesh, PartitionSpec(None, whole.mesh.axis_names)))
    return _Placement(whole, whole)


def _by_layer(model: Model, weights: Weights, merge: bool) -> tuple[Weights, list[Weights]]:
    """Split the weights into those outside the layers and one tree for each layer."""
    stacks = model.architecture.stacks
    layers: dict[int, Weights] = {}
    for stack in stacks:
        stacked = stack_weights(weights, stack)
        layers |= {layer: _slice(model, merge, stacked, i) for i, layer in enumerate(stack.layers)}
    outer = {name: x for name, x in weights["params"].items() if all(name != stack.name for stack in stacks)}
    if model.architecture.tied and outer["embedding"].dtype != model.dtype:
        outer["head"] = outer["embedding"]  # Otherwise each pass would cast the whole table.
    return _sampler_copy(model, {"params": outer}), [layers[i] for i in sorted(layers)]


@partial(jax.jit, static_argnums=0)
def _sampler_copy(model: Model, weights: Weights) -> Weights:
    """Copy the weights, since the trainer donates its buffers, and cast the matrices to the compute dtype once."""

    def copy(path: tuple[jax.tree_util.DictKey, ...], x: Array) -> Array:
        return narrow(x, model.dtype) if path[-1].key in ("kernel", "head", "down", "up") else jnp.copy(x)

    return jax.tree.map_with_path(copy, weights)


@partial(jax.jit, static_argnums=(0, 1))
def _slice(model: Model, merge: bool, stacked: Weights, i: Array) -> Weights:
    layer = jax.tree.map(lambda x: x[i], stacked)
    if merge:
        for name, lora in layer.pop("lora").items():
            layer["params"][name]["kernel"] = with_lora(model, layer["params"][name]["kernel"], lora)
    return _sampler_copy(model, layer)


@partial(jax.jit, static_argnums=(0, 1))
def _grown(sharding: Sharding, slots: int, arrays: Any) -> Any:
    grown = jax.tree.map(lambda x: jnp.pad(x, [(0, slots - len(x)), *[(0, 0)] * (x.ndim - 1)]), arrays)
    return jax.lax.with_sharding_constraint(grown, sharding)


@partial(jax.jit, static_argnums=(0, 1))
def _embed(
    model: Model, placement: _Placement, outer: Weights, tokens: Array, positions: Array
) -> tuple[Array, Rotation]:
    embedded = Decoder(model).bind(outer).embed(tokens[None], positions[None])
    return jax.lax.with_sharding_constraint(embedded, placement.whole)


@partial(jax.jit, static_argnums=(0, 1, 2), donate_argnums=3)
def _layers(
    model: Model,
    placement: _Placement,
    kinds: tuple[Kind, ...],
    pools: list[Pool],
    layers: list[Weights],
    ropes: Sequence[bool | None],
    x: Array,
    rotation: Rotation,
    layout: _Layout,
) -> tuple[Array, list[Pool]]:
    for i, kind in enumerate(kinds):
        layer = _delta_layer if kind == "delta" else _attention_layer
        x, pools[i] = layer(model, kind, layers[i], layout, x, rotation, pools[i], ropes[i])
        x, pools[i] = jax.lax.with_sharding_constraint((x, pools[i]), (placement.whole, placement.pool))
    return x, pools


def _attention_layer(model: Model, kind: Kind, weights: Weights, layout: _Layout, *inputs: Any) -> tuple[Array, Pool]:
    """`inputs` are those of `Block`, whose memory is the layer's pool."""
    window = model.architecture.window if kind == "sliding" else 0

    def mixer(queries: Array, keys: Array, values: Array, pool: Pool) -> tuple[Array, Pool]:
        new = (stored(x[0].swapaxes(0, 1), model.dtype) for x in (keys, values))
        pool = tuple(old.at[layout.slots].set(x) for old, x in zip(pool, new, strict=True))
        return attention(queries[0], layout.positions, pool, layout.tiled, model.dtype, window)[None], pool

    return Block(model, kind, mixer).bind(weights)(*inputs)


def _delta_layer(model: Model, kind: Kind, weights: Weights, layout: _Layout, *inputs: Any) -> tuple[Array, Pool]:
    assert layout.taps
    taps, trees, normed = layout.taps, layout.trees, []
    earlier = delta_cache.cached_inputs(inputs[2], taps.cached, model.dtype)

    def with_earlier_tokens(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        """Project the cached tokens that the convolution needs in the same product as the new ones."""
        if context.module.name != "delta_qkv" or context.method_name != "__call__":
            return call(*args, **kwargs)
        normed.append(args[0][0])
        return call(jnp.concatenate([earlier[None], args[0]], 1))

    def mixer(projected: Projected, pool: Pool) -> tuple[Array, Pool]:
        assert trees
        qkv, log_decay, beta, conv = projected
        row = Projected(jnp.pad(qkv[0], ((1, 0), (0, 0))), log_decay[0], beta[0], conv)
        own = convolved(model.architecture.delta, row, taps.index)
        mixed, pool = delta_cache.continue_from_cache(
            pool, normed[0], own, layout.slots, layout.tiled, trees, layout.slot_positions, model.dtype
        )
        return mixed[None], pool

    with nn.intercept_methods(with_earlier_tokens):
        return Block(model, kind, mixer).bind(weights)(*inputs)


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def _finish(model: Model, placement: _Placement, hidden: Array, outer: Weights, x: Array, slots: Array) -> Array:
    hidden = hidden.at[slots].set(Decoder(model).bind(outer).finish(x[0]))
    return jax.lax.with_sharding_constraint(hidden, placement.whole)


@partial(jax.jit, static_argnums=(0, 1))
def _distributions(
    model: Model, placement: _Placement, head: Array, hidden: Array, slots: Array, temperatures: Array
) -> draws.Distributions:
    return draws.distributions(hidden[slots], head, temperatures, model.vocab, model.dtype)


@partial(jax.jit, static_argnums=(0, 1))
def _draw(
    vocab: int, placement: _Placement, given: draws.Distributions, which: Array, uniforms: Array
) -> tuple[Array, Array]:
    return jax.lax.with_sharding_constraint(draws.draw(given, which, uniforms, vocab), placement.whole)
