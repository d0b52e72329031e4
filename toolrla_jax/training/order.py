"""The order in which a stage reads its data. It depends only on the seed and the step, so resuming is exact."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from toolrla_jax.episode import LOG, Json, Pair, Task

T = TypeVar("T")

MAX_RUN = 6  # Longer runs would save more compute, but leave a batch with too few conversations.


class Shuffled(Generic[T]):
    """An endless sequence of items, reshuffled for each epoch."""

    def __init__(self, items: Sequence[T], seed: int) -> None:
        self._items = items
        self._epoch = lru_cache(2)(lambda epoch: self._permutation(np.random.default_rng([seed, epoch])))

    def take(self, step: int, count: int) -> list[T]:
        """The `count` items of a step, with steps counted from 0."""
        return self.at(step * count, count)

    def at(self, start: int, count: int) -> list[T]:
        places = (divmod(i, len(self._items)) for i in range(start, start + count))
        return [self._items[self._epoch(epoch)[i]] for epoch, i in places]

    def _permutation(self, random: np.random.Generator) -> np.ndarray:
        return random.permutation(len(self._items))


class ShuffledRuns(Shuffled[T]):
    """Like `Shuffled`, but neighbours from the same logged conversation stay together, up to `MAX_RUN` at a time.

    A log gives one example per turn. When they are in one batch, the token tree computes their shared history once.
    """

    def __init__(self, items: Sequence[T], seed: int, log_of: Callable[[T], Json]) -> None:
        super().__init__(items, seed)
        self._runs: list[list[int]] = []
        previous = None
        for index, log in enumerate(map(log_of, items)):
            if log is None or log != previous or len(self._runs[-1]) == MAX_RUN:
                self._runs.append([])
            self._runs[-1].append(index)
            previous = log

    def _permutation(self, random: np.random.Generator) -> np.ndarray:
        return np.array([index for run in random.permutation(len(self._runs)) for index in self._runs[run]])


def log_of(example: Task | Pair) -> Json:
    """The name of the logged conversation that an example is a turn of, or None."""
    return (example.task if isinstance(example, Pair) else example).meta.get(LOG)


class TaskOrder(Shuffled[Task]):
    """The order of GRPO's tasks, stratified by kind of task.

    A short run sees few groups. If some kinds were over-represented in them, it would mostly learn to favour their
    tools.
    """

    def __init__(self, tasks: Sequence[Task], seed: int) -> None:
        kinds = defaultdict(list)
        for task in tasks:
            kinds[kind_of(task)].append(task)
        self._sizes = [len(kind) for kind in kinds.values()]
        super().__init__([task for kind in kinds.values() for task in kind], seed)

    def _permutation(self, random: np.random.Generator) -> np.ndarray:
        """Spread each kind evenly: a kind with n tasks has one in each 1/n of the epoch."""
        return np.concatenate([(random.permutation(n) + random.random(n)) / n for n in self._sizes]).argsort()


def kind_of(task: Task) -> str:
    """A task's stratum: `meta.kind` if it has one, or else its expected outcome and tools."""
    if "kind" in task.meta or not task.expected:
        return str(task.meta.get("kind"))
    return " ".join([task.expected.outcome, *sorted({call.name for call in task.expected.calls})])
