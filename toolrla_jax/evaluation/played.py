"""The greedy episodes that a run has played with its latest weights, so that none is played twice."""

from collections.abc import Sequence

from toolrla_jax.episode import Episode, Stop, Task

MOST_KEYS = 8

_ById = dict[str, list[tuple[Task, Episode]]]  # Tasks from different files may share an id.


class Played:
    """Episodes in memory, under the key of the weights that played them. The least recently used key goes first."""

    def __init__(self) -> None:
        self._by_key: dict[str, _ById] = {}

    def find(self, key: str, tasks: Sequence[Task]) -> list[Episode | None]:
        known = self._by_key.get(key, {})
        return [next((episode for same, episode in known.get(task.id, ()) if same == task), None) for task in tasks]

    def add(self, key: str, tasks: Sequence[Task], episodes: Sequence[Episode]) -> None:
        """A failed episode is left out, so that its task is tried again."""
        earlier = self.find(key, tasks)
        known = self._by_key[key] = self._by_key.pop(key, {})
        for task, episode, old in zip(tasks, episodes, earlier, strict=True):
            if not old and episode.stop != Stop.FAILED:
                known.setdefault(task.id, []).append((task, episode))
        if len(self._by_key) > MOST_KEYS:
            del self._by_key[next(iter(self._by_key))]
