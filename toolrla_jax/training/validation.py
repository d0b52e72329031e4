"""When a stage validates, and what it concludes. Two sets of weights are compared task by task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from toolrla_jax.config import GrpoSettings, StageSettings
from toolrla_jax.model.decoder import Weights

Scores = Sequence[float | None]  # One for each validation task; None if it could not be scored.

AUTOMATIC_TASKS = 64  # The most validation tasks, unless `validate_every` is set.
_MOST_CHECKS = 4
_EPISODES_PER_CHECK = 4 * AUTOMATIC_TASKS  # Episodes of training that pay for one validation.
_COLLAPSED_SHARE = 0.2


@dataclass(frozen=True)
class Policy:
    """Trained weights, loaded only if they are needed. `key` identifies them in the cache."""

    key: str
    load: Callable[[], Weights]


Validate = Callable[[int, Policy], Scores]  # Takes the number of steps so far.


def validated_steps(settings: StageSettings) -> set[int]:
    """The steps after which a stage validates, besides its start."""
    if every := settings.validate_every:
        return {*range(every, settings.steps, every), settings.steps}
    episodes = settings.steps * settings.batch * (settings.samples if isinstance(settings, GrpoSettings) else 1)
    checks = min(_MOST_CHECKS, max(1, episodes // _EPISODES_PER_CHECK))
    return {-(-settings.steps * check // checks) for check in range(1, checks + 1)}


def mean_score(scores: Scores) -> float:
    known = [score for score in scores if score is not None]
    return float(np.mean(known)) if known else 0.0


def is_better(scores: Scores, best: Scores) -> bool:
    return bool(_differences(scores, best).sum() > 0)


def is_worse(scores: Scores, best: Scores) -> bool:
    """Whether the mean is lower by more than one standard error of the paired difference."""
    differences = _differences(scores, best)
    error = differences.std(ddof=1) * sqrt(len(differences)) if len(differences) > 1 else 0.0
    return bool(differences.sum() < -error - 1e-9)


def has_collapsed(scores: Scores, best: Scores) -> bool:
    """Whether the tasks that got worse outnumber those that got better by a fifth of all, and by more than chance."""
    signs = np.sign(_differences(scores, best))
    return bool(-signs.sum() > max(_COLLAPSED_SHARE * len(signs), 2 * sqrt(np.count_nonzero(signs))))


def _differences(scores: Scores, best: Scores) -> np.ndarray:
    return np.array([a - b for a, b in zip(scores, best, strict=True) if a is not None and b is not None], float)
