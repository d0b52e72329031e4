"""What a reward is, and how a batch is scored when a reward may fail."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import call

from toolrla_jax.episode import Episode
from toolrla_jax.errors import UserError, one_line

MAX_FAILED_SHARE = 0.25


@dataclass(frozen=True, slots=True)
class Score:
    """A reward's value. Training maximises `total`, and logs each of `components`.

    `parts` names the components that are not terms of the total, such as the factors of one.
    """

    total: float
    components: Mapping[str, float] = field(default_factory=dict)
    parts: tuple[str, ...] = ()

    @property
    def terms(self) -> dict[str, float]:
        return {name: value for name, value in self.components.items() if name not in self.parts}


Reward = Callable[[Episode, int], Score]  # The integer is the training step.
Spread = Callable[..., list[Score | str]]


def score_all(reward: Reward, episodes: Sequence[Episode], step: int, spread: Spread = call) -> list[Score | None]:
    """Each episode's score, or None where the reward raised: a 0 there would teach the policy something false.

    Raises `UserError` if it failed more than once, and on more than a quarter of the episodes. `spread(work, episodes)`
    may share the work among hosts.
    """
    causes: list[Exception] = []

    def attempt(episode: Episode) -> Score | str:
        try:
            return reward(episode, step)
        except Exception as error:
            causes.append(error)
            return describe(error)

    results = spread(lambda some: list(map(attempt, some)), episodes)
    if failures := [(episode.id, x) for episode, x in zip(episodes, results, strict=True) if isinstance(x, str)]:
        first, cause = failures[0]
        message = f"the reward failed on {len(failures)} of {len(episodes)} episodes, first on {first!r}: {cause}"
        if len(failures) > max(1, MAX_FAILED_SHARE * len(episodes)):
            raise UserError(message) from next(iter(causes), None)
        logging.getLogger(__name__).warning("%s; they are left out", message)
    return [None if isinstance(result, str) else result for result in results]


def describe(error: Exception) -> str:
    """A reward's failure, on one line."""
    text = one_line(error)
    return text if isinstance(error, UserError) else f"{type(error).__name__}: {text}"
