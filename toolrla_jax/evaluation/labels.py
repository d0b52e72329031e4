"""What each metric is called in the terminal, the report and the study."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Label(NamedTuple):
    short: str
    long: str
    unit: str = ""  # "%" for a rate, which is stored as a fraction.
    detail: bool = False  # It qualifies the metric before it, so a table indents it.

    def text(self, value: float, signed: bool = False) -> str:
        sign = "+" * signed
        return f"{100 * value:{sign}z.1f}" if self.unit == "%" else f"{value:{sign}z.2f}"


LABELS = {
    "tcr": Label("TCR", "Task completion (TCR)", "%"),
    "conversations": Label("whole conversations", "Whole conversations completed", "%", detail=True),
    "pass_k": Label("pass^k", "All k samples of a task completed (pass^k)", "%", detail=True),
    "samples": Label("k", "Samples of each task (k)", detail=True),
    "untrue": Label("untrue answers", "Untrue answers", "%"),
    "unasked_writes": Label("unasked writes", "Writes that were not asked for", "%"),
    "tier": Label("TIER", "Wrong calls (TIER)", "%"),
    "tier_unknown_tool": Label("unknown tool", "TIER: unknown tool", "%", detail=True),
    "missed_calls": Label("missed calls", "Planned calls missed", "%", detail=True),
    "air": Label("AIR", "Rounds of calls (AIR)"),
    "crr": Label("CRR", "Rightly declined (CRR)", "%"),
    "over_refusal": Label("over-refusal", "Over-refusal", "%", detail=True),
    "vr": Label("VR", "Violations (VR)", "%"),
    "vr_judge": Label("by the judge", "Violations, by the judge", "%", detail=True),
    "step_reward": Label("ToolRL reward", "ToolRL's default reward"),
    "step_format": Label("well formed", "Steps in the right format", "%", detail=True),
    "step_exact": Label("exact", "Recorded steps matched", "%", detail=True),
    "reward": Label("own reward", "The run's own reward"),
    "failed": Label("left out: outage", "Left out: a server or the environment failed", "%"),
    "too_long": Label("left out: too long", "Left out: the prompt did not fit the context", "%"),
    "latency_p50": Label("latency p50", "Latency, median", "s"),
    "latency_p95": Label("latency p95", "Latency, 95th percentile", "s"),
}

# The metrics whose change from the stage before is reported, with names that need no other metric above them.
COMPARED = {
    **{name: LABELS[name].short for name in ("tcr", "tier", "vr")},
    "vr_judge": "VR by the judge",
    "step_reward": LABELS["step_reward"].short,
    "step_exact": "exact steps",
    "reward": LABELS["reward"].short,
}
LOWER_IS_BETTER = ("tier", "vr", "vr_judge")
BROKEN_DOWN = ("tcr", "step_exact", "reward")  # These are also given for each value of a key in `evaluation.by`.


def components(names: Iterable[str]) -> dict[str, Label]:
    """Labels for those of `names` that are the reward's components, such as `reward/format`."""
    found = {name: name.removeprefix("reward/") for name in names if name.startswith("reward/")}
    return {name: Label(part, f"Reward component: {part}", detail=True) for name, part in found.items()}


def breakdowns(names: Iterable[str], metric: str) -> dict[str, Label]:
    """Labels for those of `names` that break `metric` down, such as `tcr[kind=refund]`."""
    whole, matches = LABELS[metric], (re.fullmatch(rf"{metric}\[(.*)\]", name, re.DOTALL) for name in names)
    return {x[0]: Label(x[1], f"{whole.long}, {x[1]}", whole.unit, detail=True) for x in matches if x}
