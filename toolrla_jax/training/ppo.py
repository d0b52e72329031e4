"""PPO, the papers' baseline for stage 2: GRPO's rollouts and clipped surrogate, with advantages from a critic."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain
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
                sample.by_token = generalised_advantages(sample.reward, values, settings.gamma, settings.lam)
                given["old"].append(scores.log_probs)
                given["return"].append(sample.by_token + values)
            columns.append(given)
        pooled = np.concatenate([np.zeros(0), *(sample.by_token for samples in minibatches for sample in samples)])
        for sample in chain(*minibatches):
            sample.by_token = (sample.by_token - pooled.mean()) / (pooled.std() + 1e-6)
            sample.advantage = float(sample.by_token.mean())  # Only for the episodes saved with the run.
        batches = map(batch_of, minibatches)
        return [replace(x, given={**x.given, **given}) for x, given in zip(batches, columns, strict=True)]


def _fresh_critic(width: int) -> Weights:
    return {"critic": {"kernel": jnp.zeros(width), "bias": jnp.zeros(())}}
