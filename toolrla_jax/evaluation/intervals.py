"""Estimates with 95% confidence intervals."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist, fmean, stdev

import numpy as np
from scipy.special import bdtr, stdtrit

TAIL = 0.025
_Z = NormalDist().inv_cdf(1 - TAIL)


@dataclass(frozen=True, slots=True)
class Metric:
    """An estimate from `count` observations, and its interval. With no observations, the other fields are None."""

    value: float | None
    count: int
    low: float | None = None
    high: float | None = None


def rate(outcomes: Iterable[float]) -> Metric:
    """The share of independent outcomes that are true, or their mean probability, with Wilson's interval."""
    values = list(outcomes)
    return _wilson(sum(values), len(values), len(values))


def ratio(clusters: Iterable[tuple[int, int]]) -> Metric:
    """Total hits over total trials, from (hits, trials) for each cluster, such as an episode.

    A cluster's trials are correlated, so Wilson's interval uses the effective sample size: the number of independent
    trials that would have the same variance.
    """
    counts = [(hits, trials) for hits, trials in clusters if trials]
    hits, trials = sum(hits for hits, _ in counts), sum(trials for _, trials in counts)
    spread = sum((own_hits * trials - hits * own_trials) ** 2 for own_hits, own_trials in counts)
    effective = min(trials, hits * (trials - hits) * trials**2 / spread) if spread else len(counts)
    return _wilson(hits, trials, effective)


def mean(values: Iterable[float]) -> Metric:
    """The mean, with Student's interval. One value gives no interval."""
    sample = [float(value) for value in values]
    if len(sample) < 2:
        return Metric(sample[0] if sample else None, len(sample))
    centre = fmean(sample)
    margin = float(stdtrit(len(sample) - 1, 1 - TAIL)) * stdev(sample) / sqrt(len(sample))
    return Metric(centre, len(sample), centre - margin, centre + margin)


def quantile(values: Iterable[float], level: float) -> Metric:
    """A quantile, with the distribution-free interval between two order statistics, cut to the sample's range."""
    sample = sorted(values)
    if not sample:
        return Metric(None, 0)
    low, high = np.searchsorted(bdtr(np.arange(len(sample) + 1), len(sample), level), [TAIL, 1 - TAIL]).tolist()
    value = float(np.quantile(sample, level))
    return Metric(value, len(sample), sample[max(low - 1, 0)], sample[min(high, len(sample) - 1)])


def _wilson(hits: float, count: int, effective: float) -> Metric:
    if not count:
        return Metric(None, 0)
    share, pull = hits / count, _Z**2 / effective
    centre = (share + pull / 2) / (1 + pull)
    margin = sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Metric(share, count, centre - margin if hits else 0.0, centre + margin if hits < count else 1.0)
