"""What each stage logged at each step, as small line charts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil, floor, isfinite, log10
from statistics import fmean

from toolrla_jax.episode import Json

MAX_POINTS = 300  # In one line. With more steps, neighbouring ones are averaged.
Point = tuple[float, float]

# These curves, and every `reward/...`, are shown when the page opens. The rest are collapsed.
_MAIN = {
    "sft": ("loss",),
    "grpo": ("reward", "flat_groups", "entropy", "policy_change"),
    "dpo": ("loss", "margin", "accuracy"),
}
_STEP_NUMBERS = ("step", "rolled_back")


@dataclass(frozen=True)
class Curve:
    """One logged value, with a line for each run. `reward` names the reward if the runs do not all have the same."""

    stage: str
    name: str
    reward: str
    lines: dict[int, list[Point]]
    first: int
    steps: int
    low: float
    high: float

    @property
    def main(self) -> bool:
        return self.name.startswith("reward/") or self.name in (*_MAIN.get(self.stage, ()), "validation")

    def x(self, step: float) -> str:
        return f"{100 * max(step - self.first, 0) / (self.steps - self.first or 1):.1f}"

    def points(self, arm: int) -> str:
        """The line as SVG points in a 100 by 100 box. A single point is repeated, so that it is drawn as a dot."""
        line = self.lines[arm]
        return " ".join(
            f"{self.x(step)},{100 * (self.high - value) / (self.high - self.low):.1f}"
            for step, value in (line if len(line) > 1 else line * 2)
        )


def curves(logs: Sequence[Sequence[dict[str, Json]]], rewards: Sequence[str] = ()) -> list[Curve]:
    """Curves from the rows of each run's metrics.jsonl, starting with GRPO's reward and its components.

    `rewards` names each run's reward. Different rewards have different scales, so they do not share a chart.
    """
    series: dict[tuple[str, str, str], dict[int, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for arm, rows in enumerate(logs):
        for stage, name, point in _points(rows):
            reward = rewards[arm] if len(set(rewards)) > 1 and name.partition("/")[0] == "reward" else ""
            series[stage, name, reward][arm].append(point)
    steps: dict[str, set[int]] = defaultdict(lambda: {1})  # A stage's curves share their steps, so that they line up.
    for (stage, _, _), arms in series.items():
        steps[stage].update(int(step) for line in arms.values() for step, _ in line)
    found = []
    for key, arms in series.items():
        lines = {arm: _thinned(sorted(line)) for arm, line in arms.items()}
        values, own = [value for line in lines.values() for _, value in line], steps[key[0]]
        found.append(Curve(*key, lines, min(own), max(own), *_axis(values)))
    return sorted(found, key=lambda curve: (curve.stage != "grpo", not curve.name.startswith("reward")))


def _points(rows: Sequence[dict[str, Json]]) -> Iterator[tuple[str, str, Point]]:
    """Each logged number, with its stage and name. A row may lack any of them."""
    for row in rows:
        for name, value in row.items() if "stage" in row and "step" in row else ():
            if name not in _STEP_NUMBERS and isinstance(value, int | float) and isfinite(value):
                name, step = ("validation", 0) if name == "validation_at_start" else (name, row["step"])
                yield row["stage"], name, (step, value)


def _thinned(line: list[Point]) -> list[Point]:
    width = ceil(len(line) / MAX_POINTS)
    parts = (line[start : start + width] for start in range(0, len(line), width))
    return [(fmean(step for step, _ in part), fmean(value for _, value in part)) for part in parts]


def _axis(values: Sequence[float]) -> tuple[float, float]:
    """Round axis limits that include all the values. For a constant, the axis also includes 0."""
    low, high = min(values), max(values)
    if high - low <= 1e-6 * abs(high):
        low, high = (min(low, 0), max(high, 0)) if high else (0, 1)
    unit = 10 ** floor(log10((high - low) / 2))
    return floor(low / unit + 1e-9) * unit, ceil(high / unit - 1e-9) * unit
