"""Adapts each loss to the gradient step's interface: `objective(scores, given, mask)`.

`given` holds the batch's per-token inputs. An objective must be hashable, since it is a static argument of `jit`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from toolrla_jax.losses import Sums, dpo_loss, grpo_loss, sft_loss, value_loss
from toolrla_jax.policy import Scores

Objective = Callable[[Scores, dict[str, Array], Array], tuple[Array, Sums]]


def imitation(scores: Scores, given: dict[str, Array], mask: Array) -> tuple[Array, Sums]:
    loss, sums = sft_loss(scores.log_probs, mask)
    return loss, sums | {"entropy": scores.entropy.sum()}


@dataclass(frozen=True)
class Surrogate:
    """The GRPO and PPO objective.

    `given` must hold `advantage` and `sampled`, the sampler's log-probabilities (NaN for a guided rollout). It may hold
    `old`, the old policy's log-probabilities, and `return`, the critic's target.
    """

    clip_low: float = 0.2
    clip_high: float = 0.2
    sequence_ratio: bool = False

    def __call__(self, scores: Scores, given: dict[str, Array], mask: Array) -> tuple[Array, Sums]:
        old = given.get("old", scores.log_probs)  # Before a step's first update, the policy is the old policy.
        loss, sums = grpo_loss(
            scores.log_probs, old, given["advantage"], mask, self.clip_low, self.clip_high, self.sequence_ratio
        )
        if "return" in given:
            sums["value_loss"] = value_loss(scores.values, given["return"], mask)
            loss += sums["value_loss"]
        return loss, sums | {"sampler_gap": jnp.nansum(jnp.abs(old - given["sampled"]))}


@dataclass(frozen=True)
class Preference:
    """The DPO objective. `given` must hold `reference`, the reference policy's log-probabilities."""

    beta: float = 0.1

    def __call__(self, scores: Scores, given: dict[str, Array], mask: Array) -> tuple[Array, Sums]:
        return dpo_loss(scores.log_probs, given["reference"], mask, self.beta)
