"""Stage 2: GRPO.

As in ToolRL there is no KL term and no reference model. The loss is a mean over all sampled tokens of a minibatch.
Rollouts with an advantage of 0 have no gradient: their tokens count in the mean's denominator, but are not computed.
Rollouts without a score, because their episode or their reward failed, are left out of both their group and the mean.

`grpo.adaptive` departs from the papers in which rollouts are sampled (`groups.py`), and in its baselines (`credit.py`).
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import nan
from statistics import fmean
from typing import ClassVar

import numpy as np

from toolrla_jax.config import GrpoSettings
from toolrla_jax.envs.domain import Domain
from toolrla_jax.episode import Episode, Stop
from toolrla_jax.errors import UserError
from toolrla_jax.model.decoder import Weights
from toolrla_jax.rewards.score import Reward
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.local import LocalActor, Rollout
from toolrla_jax.training.checkpoints import StageFolder
from toolrla_jax.training.credit import turn_advantages, up_to_scored
from toolrla_jax.training.estimators import advantages_of
from toolrla_jax.training.groups import AdaptiveGroups, Group, Groups
from toolrla_jax.training.objectives import Surrogate
from toolrla_jax.training.parallel import hosts
from toolrla_jax.training.stage import Batch, Memory, Metrics, Packer, Stage, scored_tokens

RECORDED_GROUPS = 16  # How many of each step's groups are saved.
MAX_UNSCORED_STEPS = 3  # This many steps in a row without any score stop the run.
_PROBED_ROLLOUTS = 8  # The rollouts of a minibatch on which its update's policy change is measured.
_LIMITS = (Stop.TURN_TOKENS, Stop.CONTEXT, Stop.ROUNDS)


@dataclass
class Sample:
    """A rollout that got a reward."""

    rollout: Rollout
    reward: float
    advantage: float
    by_token: np.ndarray  # The advantage of each scored token, up to the last that is not 0.


@dataclass
class Grpo:
    settings: GrpoSettings
    domain: Domain
    reward: Reward
    packer: Packer
    actor: Callable[[Weights], LocalActor]  # Builds the actor that samples from a step's weights.
    limits: Limits
    seed: int
    folder: StageFolder | None = None  # Where each step's rollouts are saved.
    by_request: bool = False  # Whether the reward can score one request of a conversation by itself.
    memory: Memory = field(default_factory=dict)
    can_adapt: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._adaptive = self.settings.adaptive and self.can_adapt
        groups = AdaptiveGroups if self._adaptive else Groups
        self._groups = groups(self.settings, self.domain, self.reward, self.limits, self.seed, self.by_request)
        self._unscored_steps = 0

    def stage(self) -> Stage:
        settings = self.settings
        objective = Surrogate(settings.clip, settings.clip_high or settings.clip, settings.ratio == "sequence")
        return Stage(
            objective, self.batches, temperature=settings.temperature, memory=self.memory, change=settings.policy_change
        )

    def batches(self, step: int, weights: Weights) -> tuple[list[Batch], Metrics]:
        """One step: sample and score the groups, compute advantages, and build the minibatches."""
        start, actor = time.perf_counter(), self.actor(weights)
        groups = self._groups.sample(step, actor, self.memory)
        metrics = _metrics(groups, self._groups.first_samples, sum(hosts.gathered(actor.computed_tokens)))
        metrics["sample_seconds"] = time.perf_counter() - start
        del actor  # Free its KV cache and its copy of the weights.
        self._require_scores(groups)
        advantages = advantages_of([group.scores for group in groups], self.settings)
        samples = list(map(self._samples, groups, advantages.tolist()))
        parts = np.array_split(np.arange(len(groups)), self.settings.minibatches)
        batches = self._updates([[x for i in part for x in samples[i] if x] for part in parts], weights)
        if self.folder:
            self.folder.save_groups(step + 1, _labelled(step + 1, groups, samples))
        return batches, metrics | {"flat_groups": float(np.mean(~advantages.any(axis=1)))}

    def _require_scores(self, groups: list[Group]) -> None:
        self._unscored_steps = 0 if any(group.totals for group in groups) else self._unscored_steps + 1
        if self._unscored_steps >= min(MAX_UNSCORED_STEPS, self.settings.steps):
            too_long = f"no prompt fits in limits.context_tokens={self.limits.context_tokens}"
            played = any(x.log_probs or x.episode.stop == Stop.FAILED for group in groups for x in group.rollouts)
            reason = "the warnings above give the cause" if played else too_long
            raise UserError(f"no rollout was scored in the last {self._unscored_steps} steps of GRPO: {reason}")

    def _samples(self, group: Group, advantages: list[float]) -> list[Sample | None]:
        scored = {i: score for i, score in enumerate(group.scores) if score}
        sequences, own = [group.rollouts[i].tokens for i in scored], [advantages[i] for i in scored]
        constant = (np.full(sum(x.scored), advantage) for x, advantage in zip(sequences, own, strict=True))
        by_token = dict(zip(scored, turn_advantages(sequences, own) if self._adaptive else constant, strict=True))
        return [
            Sample(rollout, scored[i].total, advantages[i], np.trim_zeros(by_token[i], "b")) if i in scored else None
            for i, rollout in enumerate(group.rollouts)
        ]

    def _updates(self, minibatches: list[list[Sample]], weights: Weights) -> list[Batch]:
        """A batch for each minibatch that has a gradient."""
        batches = [batch_of(samples) for samples in minibatches if any(len(x.by_token) for x in samples)]
        for i, batch in enumerate(batches[1:], 1):  # The first update's own log-probs are the old ones.
            old = [x.log_probs for x in self.packer.scores(weights, batch.sequences, self.settings.temperature)]
            batches[i] = replace(batch, given={**batch.given, "old": old})
        return batches


def batch_of(samples: list[Sample]) -> Batch:
    """A batch that computes each sample as far as it has an advantage, and averages over the tokens of all."""
    trained = [sample for sample in samples if len(sample.by_token)]
    sampled = [sample.rollout for sample in trained if sample.rollout.log_probs]
    return Batch(
        [up_to_scored(x.rollout.tokens, len(x.by_token)) for x in trained],
        scored_tokens([sample.rollout.tokens for sample in samples]),
        {
            "advantage": [x.by_token for x in trained],
            "sampled": [x.rollout.log_probs[: len(x.by_token)] or nan for x in trained],
        },
        [(x.tokens, x.log_probs) for x in sampled[:: -(-len(sampled) // _PROBED_ROLLOUTS)]],
    )


def _labelled(step: int, groups: list[Group], samples: Sequence[Sequence[Sample | None]]) -> list[Episode]:
    """The episodes to save, with their step, group, reward and advantage in `meta`. Unscored ones have reward None."""
    return [
        rollout.episode.with_meta(
            step=step, group=i, reward=x.reward if x else None, advantage=x.advantage if x else 0.0
        )
        for i, group in enumerate(groups[:RECORDED_GROUPS])
        for rollout, x in zip(group.rollouts, samples[i], strict=True)
    ]


def _metrics(groups: list[Group], first_samples: int, computed_tokens: int) -> Metrics:
    """Counts are over all rollouts. Means are over each group's first samples, which no reward has selected."""
    rollouts = [rollout for group in groups for rollout in group.rollouts]
    fair = [rollout for group in groups for rollout in group.rollouts[:first_samples]]
    values = defaultdict(list)
    for score in (score for group in groups for score in group.scores[:first_samples] if score):
        values["reward"].append(score.total)
        for name, value in score.components.items():
            values[f"reward/{name}"].append(value)
    metrics = {name: fmean(numbers) for name, numbers in values.items()} | {
        "rollouts": len(rollouts),
        "guided": sum("guided" in rollout.episode.meta for rollout in rollouts),
        "unscored": sum(group.scores.count(None) for group in groups),
        "sampled_tokens": sum(len(rollout.log_probs) for rollout in rollouts),
        "cut_off": fmean(rollout.episode.stop in _LIMITS for rollout in fair),
    }
    if log_probs := [log_prob for rollout in fair for log_prob in rollout.log_probs]:
        metrics["entropy"] = -fmean(log_probs)
        metrics["sampler_tokens_saved"] = 1 - computed_tokens / sum(len(rollout.tokens.ids) for rollout in rollouts)
    return metrics
