"""The reward types, and scoring a batch in which an episode or its reward may have failed."""

import asyncio
import inspect
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import call

from toolrla_jax.episode import Episode, Stop
from toolrla_jax.errors import UserError, one_line
from toolrla_jax.support.concurrency import run_many, run_sync
from toolrla_jax.support.threads import on_shared_loop

MAX_FAILED_SHARE = 0.25
TOLERATED_GROUPS = 3  # A step has few groups, so an occasional failure can exceed the share above by chance.


@dataclass(frozen=True, slots=True)
class Score:
    """A reward's value. Training maximises `total`, and logs each of `components`.

    `parts` names the components that are not added into the total, such as the factors of a product.
    """

    total: float
    components: Mapping[str, float] = field(default_factory=dict)
    parts: tuple[str, ...] = ()

    @property
    def terms(self) -> dict[str, float]:
        return {name: value for name, value in self.components.items() if name not in self.parts}


Reward = Callable[[Episode, int], Score]  # The integer is the training step.
Group = list[Episode]
Outcome = list[Score] | Exception


@dataclass(frozen=True)
class BatchReward:
    """A `Reward` that may be async, and may compare the episodes of a group. `score_all` runs its calls concurrently.

    `function(episodes, step)` returns a score for each episode. It is given a whole group if `by_group` is set, and
    otherwise one episode at a time.
    """

    function: Callable[[Group, int], list[Score] | Awaitable[list[Score]]]
    by_group: bool = False
    concurrency: int = 64

    def __call__(self, episode: Episode, step: int) -> Score:
        """The episode's score as a group of one."""
        (outcome,) = self.outcomes([[episode]], step)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome[0]

    def outcomes(self, groups: Sequence[Group], step: int) -> list[Outcome]:
        """Each group's scores, or the exception that it raised. Synchronous functions run in the caller's thread."""
        results: list = []
        for group in groups:
            try:
                results.append(self.function(group, step))
            except Exception as error:
                results.append(error)
        if any(map(inspect.isawaitable, results)):
            return run_sync(run_many(results, _awaited, self.concurrency, None))
        return results


async def _awaited(result: Outcome | Awaitable[list[Score]]) -> Outcome:
    try:
        return await on_shared_loop("the reward", result) if inspect.isawaitable(result) else result
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        return UserError("the reward raised CancelledError")
    except Exception as error:
        return error


def score_all(
    reward: Reward,
    episodes: Sequence[Episode],
    step: int,
    spread: Callable[..., list[list[Score] | str]] = call,
    groups: Sequence[Hashable] = (),
    out_of: int = 0,
) -> list[Score | None]:
    """Each episode's score, or None if the episode stopped with `Stop.FAILED` or the reward raised.

    A score of 0 there would teach the policy something false. Failures are logged, and too many raise `UserError`.

    Args:
        reward: any reward. One that compares episodes leaves its whole group unscored if it raises.
        episodes: the episodes to score.
        step: the training step, for rewards with a schedule.
        spread: `spread(work, items)` computes `work(items)`, and may share that among hosts.
        groups: a key for each episode's group. By default a group is the episodes of one task.
        out_of: the size of the batch that `episodes` are a part of, which sets how many failures are too many.
    """
    keys = groups or [(episode.id, str(episode.meta.get("group"))) for episode in episodes]
    count = len(set(keys))
    allowed = max(1, MAX_FAILED_SHARE * out_of)
    tolerated = max(allowed, max(1, min(TOLERATED_GROUPS, count - 1)) * len(episodes) / max(1, count))
    faults = [(x.id, x.fault or "no reply") for x in episodes if x.stop == Stop.FAILED]
    _report("the environment or a server", faults, len(episodes), tolerated)

    batch = reward if isinstance(reward, BatchReward) else BatchReward(partial(_each, reward))
    members = defaultdict(list)
    for index, (key, episode) in enumerate(zip(keys, episodes, strict=True)):
        if episode.stop != Stop.FAILED:
            members[key if batch.by_group else index].append(index)
    causes: list[Exception] = []

    def work(some: Sequence[Group]) -> list[list[Score] | str]:
        outcomes = batch.outcomes(some, step)
        causes.extend(x for x in outcomes if isinstance(x, Exception))
        return [describe(x) if isinstance(x, Exception) else x for x in outcomes]  # Exceptions may not pickle.

    results = spread(work, [[episodes[i] for i in indices] for indices in members.values()])
    scores: dict[int, Score] = {}
    failures = []
    for indices, result in zip(members.values(), results, strict=True):
        if isinstance(result, str):
            failures += [(episodes[i].id, result) for i in indices]
        else:
            scores.update(zip(indices, result, strict=True))
    _report("the reward", failures, len(episodes), tolerated if batch.by_group else allowed, next(iter(causes), None))
    return [scores.get(i) for i in range(len(episodes))]


def _each(reward: Reward, episodes: Group, step: int) -> list[Score]:
    return [reward(episode, step) for episode in episodes]


def _report(
    culprit: str, failures: Sequence[tuple[str, str]], total: int, tolerated: float, cause: Exception | None = None
) -> None:
    """Warn of `failures`, each an (episode id, reason). Raise if they exceed `tolerated` and the allowed share."""
    if not failures:
        return
    first, reason = failures[0]
    message = f"{culprit} failed on {len(failures)} of {total} episodes, first on {first!r}: {reason}"
    if len(failures) > max(tolerated, MAX_FAILED_SHARE * total):
        raise UserError(message) from cause
    logging.getLogger(__name__).warning("%s; they are left unscored", message)


def describe(error: Exception) -> str:
    """A reward's exception as one line of text."""
    text = one_line(error)
    return text if isinstance(error, UserError) else f"{type(error).__name__}: {text}"
