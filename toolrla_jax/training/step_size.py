"""The automatic step size: each update is scaled until it changes the policy by a set amount.

The change is measured on the batch's own rollouts, as their KL divergence between the old and the new policy over their
entropy. That ratio does not depend on the model's size, on how it is parametrised, on the rollouts' lengths or on how
much of them is boilerplate, so one target is meant for all. It sets only the learning rate: the loss has no KL term.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from toolrla_jax.model.decoder import Weights
from toolrla_jax.training.step import Optimiser, State

FIRST_RATE = 1e-5  # Only where the search starts.
_TRUSTED_FACTOR = 2.0  # Within this factor of the right rate, the change is taken to grow as the rate's square.
_LARGEST_FACTOR = 8.0
_LARGEST_RATE = 0.03  # For a model that no update can change by the target.
_MOST_TRIES = 6
_ADAM_EPSILON = 1e-8


class Sized(NamedTuple):
    state: State
    rate: float  # The learning rate that meets the target, for the next update to start from.
    change: float  # The policy change that `state` has.


def policy_change(old: Sequence[np.ndarray], new: Sequence[np.ndarray]) -> float:
    """KL(old, new) / entropy(old), from the log-probabilities of tokens sampled from the old policy.

    KL is estimated by (log new - log old)^2 / 2, which is exact to second order. A few tokens can dominate it.
    """
    before, after = np.concatenate(old, dtype=np.float64), np.concatenate(new, dtype=np.float64)
    return float(np.sum((after - before) ** 2 / 2) / max(-before.sum(), 1e-6))


def sized(
    optimiser: Optimiser,
    state: State,
    rate: float,
    measure: Callable[[Weights], float],
    target: float,
    share: float,
    first: bool,
) -> Sized:
    """Rescale the update that `state` has just taken at `rate`, to `share` of the length that changes it by `target`.

    The search runs at the full length, since a short step's change could be lost in rounding errors. Only the
    `first` update searches upwards. After it the rate grows slowly, since a few rollouts can miss most of a change.
    """
    for tries in range(1, _MOST_TRIES + 1):
        change = measure(state.trained)
        factor = min(_rounded(target / max(change, 1e-30)) ** 0.5, _LARGEST_RATE / rate) if change < np.inf else 0.0
        if factor >= 1 / _TRUSTED_FACTOR and (factor <= _TRUSTED_FACTOR or not first):
            factor = min(factor, _TRUSTED_FACTOR) ** 0.5  # One measurement is noisy, so go half way.
            break
        factor = float(np.clip(factor, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR))
        if tries == _MOST_TRIES:
            factor = min(factor, 1.0)  # Never take a longer step than was measured.
            break
        state, rate = extended(optimiser, state, np.float32(rate * (factor - 1))), rate * factor
    state = extended(optimiser, state, np.float32(rate * (factor * share - 1)))
    return Sized(state, rate * factor, change * (factor * share) ** 2)


def _rounded(ratio: float) -> float:
    """To a quarter of an octave, so that the sampler's rounding errors, which vary with batching, change no weight."""
    return float(2 ** (np.round(4 * np.log2(ratio)) / 4))


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def extended(optimiser: Optimiser, state: State, rate: Array) -> State:
    """Go on along the last AdamW update by `rate`, or back if it is negative. That needs no copy of the old weights."""
    adam = optax.tree.get(state.moments, "ScaleByAdamState")
    mean = optax.tree.bias_correction(adam.mu, optimiser.beta1, adam.count)
    square = optax.tree.bias_correction(adam.nu, optimiser.beta2, adam.count)

    def move(x: Array, mean: Array, square: Array) -> Array:
        return x - rate * (mean / (square**0.5 + _ADAM_EPSILON) + optimiser.weight_decay * x)

    return state._replace(trained=jax.tree.map(move, state.trained, mean, square))
