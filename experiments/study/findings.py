"""Computes each comparison's difference and verdict from the result files that exist so far."""

from dataclasses import dataclass

import numpy as np

from experiments.study.arms import ARMS
from experiments.study.claims import Claim, Comparison, Verdict
from experiments.study.results import Result, Results
from toolrla_jax.errors import UserError
from toolrla_jax.evaluation import paired


@dataclass(frozen=True)
class Finding:
    """A comparison over the seeds that both arms have finished. It has a verdict once all `planned` seeds are in."""

    comparison: Comparison
    seeds: int
    planned: int
    arm: float
    baseline: float
    low: float
    high: float

    @property
    def verdict(self) -> Verdict | None:
        return self.comparison.verdict(self.low, self.high) if self.seeds == self.planned else None


def findings(claim: Claim, results: Results) -> list[Finding | None]:
    return [_finding(comparison, claim.seeds, results) for comparison in claim.comparisons]


def stacked(results: list[Result], metric: str) -> np.ndarray:
    """[seed, (total, count), unit]. A missing metric counts as 0 of 0, as TIER does when no tool is called."""
    nothing = np.zeros_like(next(iter(results[0].counts.values())))
    return np.array([result.counts.get(metric, nothing) for result in results], float)


def _finding(comparison: Comparison, seeds: int, results: Results) -> Finding | None:
    planned = seeds if ARMS[comparison.arm].seeded or ARMS[comparison.baseline].seeded else 1
    read = (map(results.read, comparison.trials(seed)) for seed in range(planned))
    if not (pairs := [(first, second) for first, second in read if first and second]):
        return None
    if len({result.units for pair in pairs for result in pair}) > 1:
        raise UserError(
            f"{comparison.arm} and {comparison.baseline} were scored on different tasks in {results.folder}"
        )
    arm, baseline = (stacked(list(side), comparison.metric) for side in zip(*pairs, strict=True))
    values = paired.estimate(arm), paired.estimate(baseline)
    return Finding(comparison, len(pairs), planned, *values, *paired.interval(arm, baseline))
