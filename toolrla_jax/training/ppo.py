"""PPO, the papers' baseline for stage 2: GRPO's rollouts and clipped surrogate, with advantages from a critic."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from toolrla_jax.advantages import generalised_advantages
from toolrla_jax.model.decoder import Weights
from toolrla_jax.training.grpo import Grpo, Sample, batch_of
from toolrla_jax.training.stage import Batch, Stage


class Ppo(Grpo):
    can_adapt = False  # Its critic also learns from groups with equal rewards, and must see a fair sample.

    def stage(self) -> Stage:
        base = self.packer.base
        return replace(super().stage(), helpers=base.devices.make(_fresh_critic, base.model.architecture.width))

    def _updates(self, minibatches: list[list[Sample]], weights: Weights) -> list[Batch]:
        """Advantages by GAE, normalised over the step's tokens. Groups with equal rewards are trained on too."""
        settings, columns = self.settings, []
        minibatches = [samples for samples in minibatches if samples]
        for samples in minibatches:
            given: dict[str, list[Any]] = defaultdict(list)
            old = self.packer.scores(weights, [sample.rollout.tokens for sample in samples], settings.temperature)
            for sample, scores in zip(samples, old, strict=True):
                values = np.asarray(scores.values)
                advantages = generalised_advantages(sample.reward, values, settings.gamma, settings.lam)
                given["old"].append(scores.log_probs)
                given["advantage"].append(advantages)
                given["return"].append(advantages + values)
            columns.append(given)
        pooled = np.concatenate([np.zeros(0), *(x for given in columns for x in given["advantage"])])
        for samples, given in zip(minibatches, columns, strict=True):
            given["advantage"] = [(x - pooled.mean()) / (pooled.std() + 1e-6) for x in given["advantage"]]
            for sample, by_token in zip(samples, given["advantage"], strict=True):
                sample.advantage = float(by_token.mean())  # Only for the episodes saved with the run.
        return [batch_of(samples, samples, given) for samples, given in zip(minibatches, columns, strict=True)]


def _fresh_critic(width: int) -> Weights:
    return {"critic": {"kernel": jnp.zeros(width), "bias": jnp.zeros(())}}
