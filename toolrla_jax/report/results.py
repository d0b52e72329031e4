"""What each stage changed, and the runs' metrics with their confidence intervals, as one small chart each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from toolrla_jax.evaluation.intervals import Metric
from toolrla_jax.evaluation.labels import BROKEN_DOWN, COMPARED, LABELS, Label, breakdowns, components
from toolrla_jax.evaluation.results import Results, by_split, splits_of
from toolrla_jax.rewards.assessment import CallError

_Table = dict[str, dict[int, dict[str, Metric]]]  # One split's metrics, by stage and run.


@dataclass(frozen=True)
class Chart:
    """One metric: for each stage, the estimate of each run that has one."""

    label: Label
    stages: dict[str, dict[int, Metric]]
    subsets: frozenset[tuple[str, int]]  # The stages and runs that were evaluated on only a subset of the split.

    @property
    def estimates(self) -> list[Metric]:
        return [metric for arms in self.stages.values() for metric in arms.values()]

    def place(self, value: float) -> str:
        """Where `value` lies on the chart's axis, as a CSS length. Every axis includes 0; a rate's also includes 1."""
        ends = [0.0, float(self.label.unit == "%")]
        ends += [end or 0 for metric in self.estimates for end in (metric.low, metric.value, metric.high)]
        return f"{100 * (value - min(ends)) / (max(ends) - min(ends) or 1):.1f}%"


@dataclass(frozen=True)
class Split:
    """`folded` has further charts under each heading. `changes` has the metrics of each stage that follows another."""

    name: str
    headlines: list[Chart]
    folded: dict[str, list[Chart]]
    changes: list[tuple[str, int, dict[str, Metric]]]

    @property
    def compared(self) -> dict[str, Label]:
        names = {name for _, _, metrics in self.changes for name in metrics}
        return {name: LABELS[name]._replace(short=text) for name, text in COMPARED.items() if f"{name}_change" in names}


def splits(results: Sequence[Results], rewards: Sequence[str] = ()) -> list[Split]:
    """The splits that any run was evaluated on. `rewards` names each run's reward."""
    order = {"untrained": 0, "sft": 1, "grpo": 2}
    stages = sorted({stage for result in results for stage in result}, key=lambda stage: (order.get(stage, 3), stage))
    metrics = {x: {arm: by_split(result[x]) for arm, result in enumerate(results) if x in result} for x in stages}
    return [
        _split(name, {x: {arm: own.get(name, {}) for arm, own in arms.items()} for x, arms in metrics.items()}, rewards)
        for name in splits_of(*results)
    ]


def _split(name: str, table: _Table, rewards: Sequence[str]) -> Split:
    rows = [(stage, arm, metrics) for stage, arms in table.items() for arm, metrics in arms.items()]
    names = list(dict.fromkeys(name for _, _, metrics in rows for name in metrics))
    levels = sorted(x.removeprefix("tcr_level_") for x in names if x.startswith("tcr_level_"))
    details = {f"tcr_level_{one}": Label("", f"TCR at level {one}", "%") for one in levels}
    details |= {f"tier_{kind}": Label("", f"TIER: {kind.replace('_', ' ')}", "%") for kind in CallError}
    folded = {
        "By the tasks' labels": {key: x for metric in BROKEN_DOWN for key, x in breakdowns(names, metric).items()},
        "By level and by type of wrong call": details,
        "The reward's components": components(names),
    }
    return Split(
        name,
        _charts(table, {key: label for key, label in LABELS.items() if key not in details}, rewards),
        {heading: charts for heading, labels in folded.items() if (charts := _charts(table, labels, rewards))},
        [row for row in rows if any(f"{metric}_change" in row[2] for metric in COMPARED)],
    )


def _charts(table: _Table, labels: Mapping[str, Label], rewards: Sequence[str]) -> list[Chart]:
    """Different rewards have different scales, so each gets its own charts."""
    subsets = frozenset((x, arm) for x, arms in table.items() for arm, own in arms.items() if "subset_of" in own)
    charts = []
    for key, label in labels.items():
        for reward in dict.fromkeys(rewards) if key.startswith("reward") and len(set(rewards)) > 1 else [""]:
            rows = {
                stage: {arm: x[key] for arm, x in arms.items() if key in x and (not reward or rewards[arm] == reward)}
                for stage, arms in table.items()
            }
            if any(rows.values()):
                own = label._replace(long=f"{label.long} ({reward})") if reward else label
                charts.append(Chart(own, {stage: arms for stage, arms in rows.items() if arms}, subsets))
    return charts
