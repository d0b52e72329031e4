"""The study's findings as Markdown."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import get_args

from experiments.study.arms import ARMS, Recipe, Split
from experiments.study.claims import Claim, Comparison, overall
from experiments.study.findings import Finding, stacked
from experiments.study.results import METRICS, Result, Results
from toolrla_jax.evaluation import paired

SPLITS = {"test": "", "apibank": "API-Bank", "bfcl": "BFCL"}
_TEST_SPLITS = {"finance": "The sandbox's test split", "toolrl": "ToolRL's test rows"}


def markdown(found: Mapping[Claim, Sequence[Finding | None]], results: Results) -> str:
    claims = [[claim.title, _verdict(some)] for claim, some in found.items()]
    parts = [_table(["Claim", "At this scale"], claims)]
    if rows := [_row(finding) for some in found.values() for finding in some if finding]:
        headings = ["Arm", "Against", "Metric", "Claimed", "Found", "Difference", "Seeds", "Verdict", "Paper"]
        parts.append(_table(headings, rows))
    for recipe in get_args(Recipe):
        for split in get_args(Split):
            parts += _arms(recipe, split, results)
    return "\n\n".join([*parts, *_groups(results)])


def metric_label(comparison: Comparison) -> str:
    return ", ".join(filter(None, (SPLITS[comparison.split], METRICS[comparison.metric])))


def scale(metric: str) -> int:
    """Rates are shown in percent."""
    return 1 if metric == "step_reward" else 100


def _verdict(found: Sequence[Finding | None]) -> str:
    verdicts = [finding.verdict for finding in found if finding and finding.verdict]
    return overall(verdicts) if len(verdicts) == len(found) else "not finished" if any(found) else "not run"


def _row(finding: Finding) -> list[str]:
    comparison, metric = finding.comparison, finding.comparison.metric
    gap, low, high = (_number(x, metric, "+") for x in (finding.arm - finding.baseline, finding.low, finding.high))
    return [
        ARMS[comparison.arm].label,
        ARMS[comparison.baseline].label,
        metric_label(comparison),
        comparison.expected,
        f"{_number(finding.arm, metric)} against {_number(finding.baseline, metric)}",
        f"{gap} [{low}, {high}]",
        str(finding.seeds) if finding.verdict else f"{finding.seeds} of {finding.planned}",
        finding.verdict or "",
        comparison.paper,
    ]


def _arms(recipe: Recipe, split: Split, results: Results) -> Iterator[str]:
    """Each arm's means over its seeds."""
    by_arm = {name: results.seeds(name, split) for name, arm in ARMS.items() if arm.recipe == recipe}
    if not (by_arm := {name: seeds for name, seeds in by_arm.items() if seeds}):
        return
    metrics = [name for name in METRICS if any(name in seeds[0].counts for seeds in by_arm.values())]
    limit = next(iter(by_arm.values()))[0].limit
    title = f"{SPLITS[split] or _TEST_SPLITS[recipe]}{f', {limit} rows' if limit else ''}"
    rows = [
        [
            ARMS[name].label,
            str(len(seeds)),
            *(_mean(seeds, metric) for metric in metrics),
            *([_minutes(name, by_arm)] if split == "test" else []),
        ]
        for name, seeds in by_arm.items()
    ]
    yield f"{title}, with {results.recipe(recipe).model}:"
    yield _table(["Arm", "Seeds", *map(METRICS.__getitem__, metrics), "Minutes of training"][: len(rows[0])], rows)


def _mean(seeds: list[Result], metric: str) -> str:
    counts = stacked(seeds, metric)
    return _number(paired.estimate(counts), metric) if counts.any() else ""


def _minutes(arm: str, by_arm: Mapping[str, list[Result]]) -> str:
    """The arm's mean training time over all its stages. `more_sft` is a separate run, so the first SFT is added."""
    runs = [by_arm[arm], *([by_arm["sft"]] if arm == "more_sft" and "sft" in by_arm else [])]
    seconds = sum(fmean(sum(x.training_seconds.values()) for x in seeds) for seeds in runs)
    return f"{seconds / 60:.1f}" if seconds else ""


def _groups(results: Results) -> Iterator[str]:
    names = ("flat", "differing")
    if seeds := [x for x in results.seeds("multiplicative", "test") if all(name in x.groups for name in names)]:
        flat, differing = (fmean(result.groups[name] for result in seeds) for name in names)
        yield (
            f"In the multiplicative arm, {flat:.0%} of GRPO's groups are flat (all their rollouts get the same "
            f"reward), and {differing:.0%} would get different advantages under the additive reward."
        )


def _number(value: float, metric: str, sign: str = "") -> str:
    return f"{value * scale(metric):{sign}z.{1 if scale(metric) > 1 else 2}f}".replace("-", "\u2212")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join([_line(headings), "|---" * len(headings) + "|", *map(_line, rows)])


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
