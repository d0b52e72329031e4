"""Results for each value of a key of the tasks' `meta`."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from heapq import nlargest

from toolrla_jax.episode import Episode, Json, Task
from toolrla_jax.errors import UserError, unknown
from toolrla_jax.evaluation.intervals import Metric
from toolrla_jax.evaluation.labels import BROKEN_DOWN

MOST_VALUES = 50  # Of one key. Beyond that, only the most common are reported.


def check_keys(keys: Iterable[str], tasks: Sequence[Task]) -> None:
    """Refuse a key that none of the tasks has."""
    known = sorted({key for task in tasks for key in task.meta})
    for key in keys:
        if key not in known:
            none = f"no validation or test task has a meta key {key!r}, or any other"
            raise UserError(f"option evaluation.by: {unknown('meta key', key, known) if known else none}")
        if (count := len(_groups(key, tasks))) > MOST_VALUES:
            message = "evaluation.by: %s has %d values; each split's %d most common are reported"
            logging.getLogger(__name__).warning(message, key, count, MOST_VALUES)


def breakdown(
    key: str, tasks: Sequence[Task], episodes: Sequence[Episode], measure: Callable[[list[Episode]], dict[str, Metric]]
) -> dict[str, Metric]:
    """Metrics named like `tcr[kind=refund]`, of the episodes whose task has that value."""
    groups, found = _groups(key, tasks), dict[str, Metric]()
    for value in sorted(nlargest(MOST_VALUES, groups, key=lambda value: len(groups[value]))):
        metrics = measure([episodes[index] for index in groups[value]])
        found |= {f"{name}[{key}={value}]": x for name, x in metrics.items() if name in BROKEN_DOWN and x.count}
    return found


def _groups(key: str, tasks: Sequence[Task]) -> dict[str, list[int]]:
    """The indices of the tasks that have each value. A list, such as one of tags, counts under each of its items."""
    groups = defaultdict(list)
    for index, task in enumerate(tasks):
        if (value := task.meta.get(key)) is not None:
            for text in dict.fromkeys(map(_text, value if isinstance(value, list | tuple) else [value])):
                groups[text].append(index)
    return groups


def _text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
