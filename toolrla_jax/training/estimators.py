"""The advantage estimators, which turn the rewards of a step's groups into one advantage per rollout.

To add one, add it to `ESTIMATORS` and add its name to `GrpoSettings.advantage`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from toolrla_jax.advantages import group_advantages
from toolrla_jax.config import GrpoSettings
from toolrla_jax.rewards.score import Score
from toolrla_jax.support.buckets import bucket


class Estimator(NamedTuple):
    signals: Callable[[Score], dict[str, float]]  # Each is normalised within the group, and then they are summed.
    divide: bool  # Whether to divide by the group's standard deviation.


def _total(score: Score) -> dict[str, float]:
    return {"total": score.total}


def _terms(score: Score) -> dict[str, float]:
    return score.terms or _total(score)


ESTIMATORS = {
    "grpo": Estimator(_total, divide=True),
    "dr_grpo": Estimator(_total, divide=False),
    "gdpo": Estimator(_terms, divide=True),
}


def advantages_of(groups: Sequence[Sequence[Score | None]], settings: GrpoSettings) -> np.ndarray:
    """Advantages [group, sample]. A None is left out of its group and gets 0, as does the padding of a short group."""
    estimator = ESTIMATORS[settings.advantage]
    signals = {(i, j): estimator.signals(x) for i, group in enumerate(groups) for j, x in enumerate(group) if x}
    names = sorted({name for signal in signals.values() for name in signal}) or ["total"]
    valid = np.zeros((bucket(len(groups), 1, least=32), max(settings.samples, *map(len, groups))), bool)
    rewards = np.zeros((*valid.shape, len(names)), np.float32)
    for place, signal in signals.items():
        valid[place], rewards[place] = True, [signal.get(name, 0.0) for name in names]
    return np.asarray(group_advantages(rewards, valid, estimator.divide))[: len(groups)]
