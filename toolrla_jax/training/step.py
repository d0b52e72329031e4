"""The gradient step on one device, as pure functions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from toolrla_jax.losses import Sums
from toolrla_jax.model.decoder import Model, Weights
from toolrla_jax.packing import Tree
from toolrla_jax.policy import TrunkKV, prefill_trunk, token_scores
from toolrla_jax.training.objectives import Objective


class State(NamedTuple):
    """The training state: the trainable weights, in float32, and Adam's moments."""

    trained: Weights
    moments: Any


@dataclass(frozen=True)
class Optimiser:
    """AdamW with gradient clipping. The learning rate is a traced argument, so changing it does not recompile."""

    max_norm: float = 1.0
    weight_decay: float = 0.0
    beta1: float = 0.9
    beta2: float = 0.99

    def at(self, learning_rate: Array | float, gradient_scale: Array | float = 1.0) -> optax.GradientTransformation:
        return optax.chain(
            optax.scale(gradient_scale),
            optax.adamw(learning_rate, self.beta1, self.beta2, weight_decay=self.weight_decay),
        )


def add_gradient(
    model: Model,
    objective: Objective,
    total: Weights,
    trained: Weights,
    frozen: Weights,
    tree: Tree,
    temperature: Array,
) -> tuple[Weights, Sums]:
    """Add to `total` the gradient of the objective's sum over one tree, accumulating it over micro-batches.

    The trunk runs forward once. Each micro-batch of rows adds its gradient with respect to the weights and to the
    trunk's KV cache. Then the trunk runs backward once. Only the activations of the trunk and one micro-batch are in
    memory.
    """
    trunk_kv, trunk_backward = jax.vjp(
        lambda trained: prefill_trunk(model, frozen | trained, tree.trunk, tree.trunk_length), trained
    )

    @jax.jit  # So that `eval_shape` and the loop share one trace.
    def loss(trained: Weights, trunk_kv: TrunkKV, i: Array) -> tuple[Array, Sums]:
        rows = jax.tree.map(lambda x: x[i], tree.rows)
        scores = token_scores(model, frozen | trained, trunk_kv, tree.trunk_length, rows, temperature)
        given, mask = jax.tree.map(lambda x: x.reshape(scores.log_probs.shape), (rows.given, rows.mask))
        value, sums = objective(scores, given, mask)
        return value, sums | {"loss": value}

    def add_pass(i: Array, so_far: Sums) -> Sums:
        _, backward, sums = jax.vjp(lambda *inputs: loss(*inputs, i), trained, trunk_kv, has_aux=True)
        backward.with_refs(gradient, kv_gradient)(1.0)  # type: ignore[attr-defined]
        return optax.tree.add(so_far, sums)

    # With references, each layer's gradient is added in place, and no second copy of the whole gradient is made.
    gradient, kv_gradient = jax.tree.map(jax.new_ref, (total, optax.tree.zeros_like(trunk_kv)))
    _, sums = optax.tree.zeros_like(loss.eval_shape(trained, trunk_kv, tree.passes))
    sums = jax.lax.fori_loop(0, tree.passes, add_pass, sums)
    if trunk_kv is not None:
        trunk_backward.with_refs(gradient)(jax.tree.map(jax.freeze, kv_gradient))  # type: ignore[attr-defined]
    return jax.tree.map(jax.freeze, gradient), sums


def update(
    optimiser: Optimiser, state: State, total: Weights, denominator: Array, learning_rate: Array
) -> tuple[State, Array]:
    """Apply the gradient `total / denominator`, unless it is not finite. Returns the state and gradient norm."""
    norm = optax.tree.norm(total) / denominator
    # Clipping is folded into one factor, so that no scaled copy of the gradient is made.
    adam = optimiser.at(learning_rate, jnp.minimum(1, optimiser.max_norm / norm) / denominator)

    def stepped(state: State) -> State:
        changes, moments = adam.update(total, state.moments, state.trained)
        return State(optax.apply_updates(state.trained, changes), moments)

    return jax.lax.cond(jnp.isfinite(norm), stepped, lambda state: state, state), norm
