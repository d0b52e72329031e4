"""Runs the gradient step on local devices: `jit` on one, `pmap` for data parallelism, or `shard_map` for FSDP."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from toolrla_jax.losses import Sums
from toolrla_jax.model.decoder import Model, Weights
from toolrla_jax.packing import Rows, Tree
from toolrla_jax.policy import Scores
from toolrla_jax.reference import frozen_scores
from toolrla_jax.support.runtime import release_free_memory
from toolrla_jax.training.objectives import Objective
from toolrla_jax.training.parallel.shards import AXIS, add_across_devices, gathered_on_use
from toolrla_jax.training.step import Optimiser, State, add_gradient, update

ACCELERATOR_STACK = 4
# A CPU slices bfloat16 by way of float32. This pass, which a GPU's compiler lacks, would move that cast out of the loop
# over layers, and so copy the whole frozen model in float32 at each call.
_COMPILER_OPTIONS = {"xla_disable_hlo_passes": "while-loop-invariant-code-motion"}
_REPLICATED, _BY_ROW = PartitionSpec(), PartitionSpec(None, AXIS)
_TREE = Tree(_REPLICATED, _REPLICATED, _REPLICATED, cast(Rows, _BY_ROW))


@dataclass(frozen=True)
class Devices:
    """The devices that split each micro-batch's rows. With `sharded`, weights, gradients and moments use FSDP too."""

    devices: tuple[Any, ...]
    sharded: bool = False

    def __len__(self) -> int:
        return len(self.devices)

    def __str__(self) -> str:
        mode = "pmap" if self._pmaps else "sharded jit" if self.sharded and len(self) > 1 else "jit"
        hosts = f" on each of {jax.process_count()} hosts" if jax.process_count() > 1 else ""
        return f"{len(self)} x {self.devices[0].device_kind} ({mode}){hosts}"

    @property
    def _pmaps(self) -> bool:
        """Whether to use `pmap`. With several hosts it would span them all, so `shard_map` is used instead."""
        return len(self) > 1 and not self.sharded and jax.process_count() == 1

    @property
    def stack(self) -> int:
        """Rows per device in a micro-batch. With only one row, an accelerator would be bound by memory bandwidth."""
        return 1 if self.devices[0].platform == "cpu" else ACCELERATOR_STACK

    @cached_property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (AXIS,))

    def sharding(self, shape: Sequence[int]) -> NamedSharding:
        """With FSDP, shard on the longest evenly divisible axis, other than the first (layers or token ids)."""
        axes = [axis for axis in range(1, len(shape)) if shape[axis] % len(self) == 0]
        if not self.sharded or len(self) == 1 or not axes:
            return self._split()
        return self._split(max(axes, key=lambda axis: shape[axis]))

    def abstract(self, tree: Any) -> Any:
        """The shapes and dtypes of `tree`, with their shardings on these devices."""
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=self.sharding(x.shape)), tree)

    def make(self, function: Callable[..., Any], *static: Hashable) -> Any:
        """Call `function` under `jit` with sharded outputs, so that no device ever holds the whole result."""
        return _made(self, function, static)

    def start(self, optimiser: Optimiser, trained: Weights) -> State:
        return State(trained, _moments(self, optimiser, trained))

    def update(
        self, optimiser: Optimiser, state: State, total: Weights, denominator: float, learning_rate: float
    ) -> tuple[State, float]:
        """Apply one optimiser update. `state`'s buffers are donated."""
        state, norm = sharded_update(self, optimiser, state, total, np.float32(denominator), np.float32(learning_rate))
        return state, float(norm)

    def gradient(
        self,
        model: Model,
        objective: Objective,
        trained: Weights,
        frozen: Weights,
        trees: Sequence[Tree],
        temperature: float = 1.0,
    ) -> tuple[Weights, dict[str, float]]:
        """The gradient of the objective's sum over `trees`, and the objective's sums."""
        copies = self._pmaps
        total = _zeros(self, copies, trained)
        step = _pmapped(self, model, objective) if copies else partial(sharded_step, self, model, objective)
        totals: dict[str, float] = defaultdict(float)
        for tree in trees:
            if copies:
                tree = tree._replace(rows=jax.tree.map(lambda x: np.stack(np.split(x, len(self), 1)), tree.rows))
            release_free_memory()
            total, sums = step(total, trained, frozen, tree, np.float32(temperature))
            for name, value in jax.device_get(sums).items():
                totals[name] += float(value.sum())
        return _sum_copies(self, total) if copies else total, dict(totals)

    def scores(self, model: Model, weights: Weights, tree: Tree, temperature: float = 1.0) -> Scores:
        """Run `frozen_scores` and copy the result to the host."""
        return jax.device_get(_scores(self, model, weights, tree, np.float32(temperature)))

    def constrain(self, tree: Any) -> Any:
        """Inside a jitted function, constrain each array of `tree` to the sharding that `sharding` gives it."""
        return jax.lax.with_sharding_constraint(tree, self._shardings(tree))

    def _shardings(self, tree: Any) -> Any:
        return jax.tree.map(lambda x: self.sharding(x.shape), tree)

    def _split(self, axis: int | None = None) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, AXIS))

    def _specs(self, tree: Any) -> Any:
        return jax.tree.map(lambda x: self.sharding(x.shape).spec, tree)

    def _shard_map(self, function: Callable[..., Any], inputs: Any, outputs: Any) -> Callable[..., Any]:
        return jax.shard_map(function, mesh=self.mesh, in_specs=inputs, out_specs=outputs, check_vma=False)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _made(devices: Devices, function: Callable[..., Any], static: tuple[Hashable, ...]) -> Any:
    return devices.constrain(function(*static))


@partial(jax.jit, static_argnums=(0, 1))
def _moments(devices: Devices, optimiser: Optimiser, trained: Weights) -> Any:
    return devices.constrain(optimiser.at(0.0).init(trained))


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def sharded_update(
    devices: Devices, optimiser: Optimiser, state: State, total: Weights, denominator: Array, learning_rate: Array
) -> tuple[State, Array]:
    return devices.constrain(update(optimiser, state, total, denominator, learning_rate))


@partial(jax.jit, static_argnums=(0, 1))
def _zeros(devices: Devices, copies: bool, like: Weights) -> Weights:
    if not copies:
        return devices.constrain(jax.tree.map(jnp.zeros_like, like))
    zeros = jax.tree.map(lambda x: jnp.zeros((len(devices), *x.shape)), like)
    return jax.lax.with_sharding_constraint(zeros, devices._split(0))


@partial(jax.jit, static_argnums=(0, 1, 2), donate_argnums=3, compiler_options=_COMPILER_OPTIONS)
def sharded_step(
    devices: Devices,
    model: Model,
    objective: Objective,
    total: Weights,
    trained: Weights,
    frozen: Weights,
    tree: Tree,
    temperature: Array,
) -> tuple[Weights, Sums]:
    """`add_gradient` under `jit`, on one device or on shards."""
    if len(devices) == 1:
        return devices.constrain(add_gradient(model, objective, total, trained, frozen, tree, temperature))
    specs = devices._specs((trained, frozen))

    def step(total: Weights, weights: tuple[Weights, Weights], tree: Tree, temperature: Array) -> tuple[Weights, Sums]:
        trained, frozen = map(gathered_on_use, weights, specs)
        add = partial(
            add_gradient, model, objective, trained=trained, frozen=frozen, tree=tree, temperature=temperature
        )
        return add_across_devices(add, total, specs[0])

    sharded = devices._shard_map(step, (specs[0], specs, _TREE, _REPLICATED), (specs[0], _REPLICATED))
    return sharded(total, (trained, frozen), tree, temperature)


@cache
def _pmapped(devices: Devices, model: Model, objective: Objective) -> Callable[..., tuple[Weights, Sums]]:
    """`add_gradient` under `pmap`. Each device runs the trunk backward on its own rows' cotangents."""
    axes = (0, None, None, Tree(trunk=None, trunk_length=None, passes=None, rows=cast(Rows, 0)), None)
    step = partial(add_gradient, model, objective)
    return jax.pmap(step, AXIS, in_axes=axes, devices=devices.devices, donate_argnums=0)


@partial(jax.jit, static_argnums=0)
def _sum_copies(devices: Devices, total: Weights) -> Weights:
    return devices.constrain(jax.tree.map(lambda x: x.sum(0), total))


@partial(jax.jit, static_argnums=(0, 1), compiler_options=_COMPILER_OPTIONS)
def _scores(devices: Devices, model: Model, weights: Weights, tree: Tree, temperature: Array) -> Scores:
    specs = devices._specs(weights)

    def score(weights: Weights, tree: Tree, temperature: Array) -> Scores:
        return frozen_scores(model, gathered_on_use(weights, specs), tree, temperature)

    scores = devices._shard_map(score, (specs, _TREE, _REPLICATED), _BY_ROW)(weights, tree, temperature)
    return jax.lax.with_sharding_constraint(scores, devices._split())
