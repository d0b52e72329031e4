"""Metrics as a run's results.json holds them: one entry for each stage, with the split in each metric's key."""

import re
from collections.abc import Iterator, Mapping

from toolrla_jax.episode import Json
from toolrla_jax.evaluation.intervals import Metric

Results = Mapping[str, Mapping[str, Json]]
BySplit = dict[str, dict[str, Metric]]

_PREFIXED = re.compile(r"(?!reward/|tcr_level_)([\w-]+)/(.*)", re.DOTALL)


def prefix(split: str) -> str:
    """What the keys of a split's metrics start with."""
    return {"test": "", "validation": "val/"}.get(split, f"{split}/")


def as_results(metrics: dict[str, Metric]) -> dict[str, Json]:
    """A stage's entry: each value under its key, and its count and interval under `intervals`."""
    intervals = {key: {"count": x.count, "low": x.low, "high": x.high} for key, x in metrics.items()}
    return {key: metric.value for key, metric in metrics.items()} | {"intervals": intervals}


def as_metrics(entry: Mapping[str, Json]) -> dict[str, Metric]:
    return {key: Metric(value, **entry["intervals"][key]) for key, value in entry.items() if key != "intervals"}


def by_split(entry: Mapping[str, Json]) -> BySplit:
    """A stage's metrics that have a value. Latency has no prefix, and was timed on `test` or else on `validation`."""
    metrics, found = as_metrics(entry), BySplit()
    for key, metric in metrics.items():
        split, name = match.groups() if (match := _PREFIXED.fullmatch(key)) else ("test", key)
        if split == "val" or (key.startswith("latency") and "reward" not in metrics):
            split = "validation"
        if metric.value is not None:
            found.setdefault(split, {})[name] = metric
    return found


def splits_of(*runs: Results) -> list[str]:
    """The splits that any stage was evaluated on: `test`, any further test splits, and then `validation`."""
    found = {split for results in runs for entry in results.values() for split in by_split(entry)}
    return sorted(found, key=lambda split: (split != "test", split == "validation", split))


def subsets(results: Results) -> Iterator[str]:
    """A sentence for each stage that was evaluated on only a subset of some splits."""
    for stage, entry in results.items():
        sizes = ((split, x) for split, metrics in by_split(entry).items() if (x := metrics.get("subset_of")))
        if parts := [f"{size.count} of the {size.value:.0f} {split} tasks" for split, size in sizes]:
            yield f"{stage} was evaluated on only {' and '.join(parts)}, evenly spread, since it completed none of them"
