"""Would two rewards have trained differently? Score a run's stored groups with both, and compare the advantages.

Advantages are normalised within each group, so two rewards often give the same update.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from toolrla_jax.config import GrpoSettings
from toolrla_jax.episode import Episode
from toolrla_jax.evaluation.intervals import Metric, rate
from toolrla_jax.rewards.score import Reward, Score, score_all
from toolrla_jax.training.estimators import advantages_of

TOLERANCE = 1e-3  # Well above float32's rounding and the epsilon in the advantage's denominator.


@dataclass(frozen=True)
class Comparison:
    """Shares of the groups. `opposed` counts those in which some rollout's advantage changes sign."""

    flat_first: Metric
    flat_second: Metric
    differing: Metric
    opposed: Metric


def compare(groups: Sequence[Sequence[Episode]], first: Reward, second: Reward, settings: GrpoSettings) -> Comparison:
    a, b = (_advantages(groups, reward, settings) for reward in (first, second))
    differs = np.abs(a - b) > TOLERANCE
    shares = (~a.any(axis=1), ~b.any(axis=1), differs.any(axis=1), (differs & (a * b < -(TOLERANCE**2))).any(axis=1))
    return Comparison(*(rate(map(bool, np.ravel(share))) for share in shares))


def _advantages(groups: Sequence[Sequence[Episode]], reward: Reward, settings: GrpoSettings) -> np.ndarray:
    """Advantages of shape [group, sample], as in training: each group is scored at the step that sampled it."""
    scores: list[list[Score | None]] = []
    for step, consecutive in groupby(groups, lambda group: group[0].meta.get("step", 1)):
        batch = list(consecutive)
        scored = iter(score_all(reward, [episode for group in batch for episode in group], step - 1))
        for group in batch:
            # A rollout whose prompt did not fit has no turn, and training left it out of its group.
            scores.append([score if x.agent_turns else None for x, score in zip(group, scored, strict=False)])
    return advantages_of(scores, settings)
