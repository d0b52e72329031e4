"""The difference between two arms, with an interval that resamples both the seeds and the units that were scored."""

import numpy as np

from toolrla_jax.evaluation.intervals import TAIL

_DRAWS = 10_000


def estimate(counts: np.ndarray) -> float:
    """The mean over seeds of total / count, for `counts` [seed, (total, count), unit]."""
    return float(_ratios(counts, np.ones((1, counts.shape[-1]))).mean())


def interval(arm: np.ndarray, baseline: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval of the difference of two `estimate`s, by Owen's pigeonhole bootstrap.

    Each draw takes seeds and units with replacement, and the same ones for both arms.
    """
    random, (seeds, _, units) = np.random.default_rng(0), arm.shape
    of_seeds, of_units = (random.multinomial(size, np.full(size, 1 / size), _DRAWS) for size in (seeds, units))
    differences = (of_seeds * (_ratios(arm, of_units) - _ratios(baseline, of_units))).mean(1)
    low, high = np.quantile(differences, [TAIL, 1 - TAIL])
    return float(low), float(high)


def _ratios(counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[draw, seed], for `weights` [draw, unit]. A share of no calls is 0."""
    totals, trials = np.einsum("sku,du->kds", counts, weights, optimize=True)
    return totals / np.maximum(trials, 1)
