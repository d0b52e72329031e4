"""Stage 2: GRPO, and PPO as its baseline.

As in ToolRL there is no KL term and no reference model. The loss is a mean over all sampled tokens of a minibatch.
Rollouts whose advantage is 0 have no gradient, so they count in that mean and are never computed.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import jax.numpy as jnp
import numpy as np

from toolrla_jax.advantages import generalised_advantages, group_advantages
from toolrla_jax.config import GrpoSettings
from toolrla_jax.envs.domain import Domain
from toolrla_jax.episode import Episode, Stop
from toolrla_jax.errors import UserError
from toolrla_jax.model.decoder import Weights
from toolrla_jax.rewards.score import Reward, Score, score_all
from toolrla_jax.rollout.drafts import Drafter
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.local import LocalActor, Rollout
from toolrla_jax.training import hosts
from toolrla_jax.training.checkpoints import StageFolder
from toolrla_jax.training.objectives import Surrogate
from toolrla_jax.training.order import TaskOrder
from toolrla_jax.training.stage import Batch, Metrics, Packer, Stage

RECORDED_GROUPS = 16  # Of each step.


@dataclass(frozen=True)
class Sample:
    rollout: Rollout
    reward: float
    advantage: float


@dataclass
class Grpo:
    settings: GrpoSettings
    domain: Domain
    reward: Reward
    packer: Packer
    limits: Limits
    seed: int
    ppo: bool = False
    folder: StageFolder | None = None  # Keeps each step's rollouts.
    _drafter: Drafter | None = None

    def __post_init__(self) -> None:
        self._order = TaskOrder(self.domain.tasks, self.seed)

    def stage(self) -> Stage:
        settings, base = self.settings, self.packer.base
        objective = Surrogate(settings.clip, settings.clip_high or settings.clip, settings.ratio == "sequence")
        critic = base.devices.make(_fresh_critic, base.model.architecture.width) if self.ppo else {}
        return Stage(objective, self.batches, temperature=settings.temperature, helpers=critic)

    def batches(self, step: int, weights: Weights) -> tuple[list[Batch], Metrics]:
        """Task, rollout, reward, advantage, batch."""
        groups, sampling = self._sample(step, weights)
        rollouts = [rollout for group in groups for rollout in group]
        scores = score_all(self.reward, [rollout.episode for rollout in rollouts], step, hosts.spread)
        scores = [score if rollout.log_probs else None for score, rollout in zip(scores, rollouts, strict=True)]
        advantages = advantages_of(scores, self.settings)
        samples = [
            Sample(rollout, score.total, advantage) if score else None
            for rollout, score, advantage in zip(rollouts, scores, advantages.ravel().tolist(), strict=True)
        ]
        by_group = np.reshape(np.array(samples, object), advantages.shape)
        parts = np.array_split(by_group, self.settings.minibatches)
        minibatches = [[sample for sample in part.ravel() if sample] for part in parts]
        flat = float(np.mean(~advantages.any(axis=1)))
        if self.ppo:
            batches = self._ppo(minibatches, weights)
            means = (x.mean() for batch in batches for x in batch.given["advantage"])
            advantages = np.reshape([next(means) if sample else 0.0 for sample in samples], advantages.shape)
        else:
            minibatches = [samples for samples in minibatches if any(sample.advantage for sample in samples)]
            batches = [self._grpo(samples, weights, first=i == 0) for i, samples in enumerate(minibatches)]
        if self.folder:
            self.folder.save_groups(step + 1, _labelled(step + 1, groups, scores, advantages))
        return batches, sampling | _reward_metrics(scores) | {"flat_groups": flat}

    def _sample(self, step: int, weights: Weights) -> tuple[list[list[Rollout]], Metrics]:
        settings, base, start = self.settings, self.packer.base, time.perf_counter()
        actor = LocalActor(base.model, base.chat, weights, self._drafter)
        self._drafter = actor.drafter
        tasks, key = self._order.take(step, settings.batch), (self.seed, step)
        how = (self.domain.toolbox, self.limits, settings.samples, settings.temperature, key)
        groups = hosts.spread(lambda own: actor.sample(own, *how), tasks, [task.id for task in tasks])
        computed = sum(hosts.gathered(actor.computed_tokens))
        rollouts = [rollout for group in groups for rollout in group]
        log_probs = [log_prob for rollout in rollouts for log_prob in rollout.log_probs]
        if not log_probs:
            raise UserError(f"no prompt of step {step + 1} fits in limits.context_tokens={self.limits.context_tokens}")
        return groups, {
            "entropy": -fmean(log_probs),  # An unbiased estimate, which takes in the flat groups too.
            "sampled_tokens": len(log_probs),
            "sampler_tokens_saved": 1 - computed / sum(len(rollout.tokens.ids) for rollout in rollouts),
            "cut_off": fmean(rollout.episode.stop not in (Stop.ANSWER, Stop.CALLS) for rollout in rollouts),
            "sample_seconds": time.perf_counter() - start,
        }

    def _grpo(self, samples: list[Sample], weights: Weights, first: bool) -> Batch:
        moving = [sample for sample in samples if sample.advantage]
        given: dict[str, list[Any]] = {"advantage": [sample.advantage for sample in moving]}
        if not first:
            sequences = [sample.rollout.tokens for sample in moving]
            given["old"] = [x.log_probs for x in self.packer.scores(weights, sequences, self.settings.temperature)]
        return _batch(moving, samples, given)

    def _ppo(self, minibatches: list[list[Sample]], weights: Weights) -> list[Batch]:
        """Advantages by GAE from the critic, whitened over the step's tokens. Flat groups stay in."""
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
        for given in columns:
            given["advantage"] = [(x - pooled.mean()) / (pooled.std() + 1e-6) for x in given["advantage"]]
        return [_batch(samples, samples, given) for samples, given in zip(minibatches, columns, strict=True)]


def advantages_of(scores: Sequence[Score | None], settings: GrpoSettings) -> np.ndarray:
    """[group, sample], from scores that lie group by group. One that is None is no part of its group."""
    names = sorted({name for score in scores if score for name in score.terms})
    if settings.advantage == "gdpo" and names:
        rewards = [[score.terms.get(name, 0.0) if score else 0.0 for name in names] for score in scores]
    else:
        rewards = [[score.total if score else 0.0] for score in scores]
    valid = np.reshape([score is not None for score in scores], (-1, settings.samples))
    divide = settings.advantage != "dr_grpo"
    return np.asarray(group_advantages(np.reshape(rewards, (*valid.shape, -1)).astype(np.float32), valid, divide))


def _batch(trained: list[Sample], counted: list[Sample], given: dict[str, list[Any]]) -> Batch:
    return Batch(
        [sample.rollout.tokens for sample in trained],
        sum(len(sample.rollout.log_probs) for sample in counted),
        {**given, "sampled": [sample.rollout.log_probs for sample in trained]},
    )


def _labelled(
    step: int, groups: list[list[Rollout]], scores: Sequence[Score | None], advantages: np.ndarray
) -> list[Episode]:
    """The first groups' episodes, each with its place, reward and advantage. One that was not scored has no reward."""
    rewards = iter(score.total if score else None for score in scores)
    return [
        rollout.episode.with_meta(step=step, group=i, reward=next(rewards), advantage=advantage)
        for i, group in enumerate(groups[:RECORDED_GROUPS])
        for rollout, advantage in zip(group, advantages[i].tolist(), strict=True)
    ]


def _reward_metrics(scores: Sequence[Score | None]) -> Metrics:
    values = defaultdict(list)
    for score in filter(None, scores):
        values["reward"].append(score.total)
        for name, value in score.components.items():
            values[f"reward/{name}"].append(value)
    return {name: fmean(numbers) for name, numbers in values.items()} | {"unscored": scores.count(None)}


def _fresh_critic(width: int) -> Weights:
    return {"critic": {"kernel": jnp.zeros(width), "bias": jnp.zeros(())}}
