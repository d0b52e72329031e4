"""A paired bootstrap interval for the difference of two rates, over both the seeds and the scored units."""

from collections.abc import Sequence

import numpy as np

from toolrla_jax.evaluation.intervals import TAIL, Metric

_DRAWS = 10_000


def estimate(counts: np.ndarray) -> float:
    """The mean over seeds of total / count, for `counts` [seed, (total, count), unit]."""
    return float(_ratios(counts, np.ones((1, counts.shape[-1]))).mean())


def interval(arm: np.ndarray, baseline: np.ndarray, copies: np.ndarray | None = None) -> tuple[float, float]:
    """The 95% percentile interval of the difference of two `estimate`s.

    Each draw resamples the units, the same ones for both arms. The variation between seeds is drawn from Student's
    t distribution, because a bootstrap of three seeds would report a false difference one time in five.
    `copies` [unit] says how many equal units each stands for.
    """
    random, (seeds, _, units) = np.random.default_rng(0), arm.shape
    copies = np.ones(units, int) if copies is None else copies
    weights = np.vstack([copies, random.multinomial(copies.sum(), copies / copies.sum(), _DRAWS)], dtype=float)
    by_seed = _ratios(arm, weights) - _ratios(baseline, weights)
    differences = by_seed[1:].mean(1)
    if seeds > 1:
        differences += random.standard_t(seeds - 1, _DRAWS) * by_seed[0].std(ddof=1) / np.sqrt(seeds)
    low, high = np.quantile(differences, [TAIL, 1 - TAIL])
    return float(low), float(high)


def rate_change(tasks: Sequence[tuple[tuple[int, int], tuple[int, int]]]) -> Metric:
    """The change in a rate, from each task's (hits, trials) before and after. None if either has no trials.

    The interval resamples two more tasks, one that gains a hit and one that loses it. Without them, a few tasks that
    all moved one way would pass for a sure change, and tasks of which none moved for a sure 0.
    """
    before, after = np.array(tasks, int).reshape(-1, 2, 2).sum(0)
    if not (before[1] and after[1]):
        return Metric(None, 0)
    value = float(after[0] / after[1] - before[0] / before[1])
    units, copies = np.unique([*tasks, ((0, 1), (1, 1)), ((1, 1), (0, 1))], axis=0, return_counts=True)
    low, high = interval(units[:, 1].T[None], units[:, 0].T[None], copies)
    return Metric(value, len(tasks), min(low, value), max(high, value))


def _ratios(counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted rates [draw, seed], for `weights` [draw, unit]. A rate with a count of 0 is 0."""
    totals, trials = np.einsum("sku,du->kds", counts, weights, optimize=True)
    return totals / np.maximum(trials, 1)
