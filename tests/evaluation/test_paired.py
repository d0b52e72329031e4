import numpy as np
import pytest
from scipy.stats import bootstrap

from toolrla_jax.evaluation import paired
from toolrla_jax.evaluation.intervals import Metric

FIXED, BROKEN, SAME = ((0, 1), (1, 1)), ((1, 1), (0, 1)), ((1, 1), (1, 1))


def test_one_seed_gives_the_interval_of_scipys_paired_bootstrap():
    random = np.random.default_rng(1)
    calls = random.integers(1, 9, (2, 120))
    wrong = random.binomial(calls, [[0.2], [0.3]])

    def gap(a, n, b, m, axis):
        return a.sum(axis) / n.sum(axis) - b.sum(axis) / m.sum(axis)

    theirs = bootstrap((wrong[0], calls[0], wrong[1], calls[1]), gap, paired=True, method="percentile", rng=random)
    arm, baseline = (np.array([[wrong[i], calls[i]]]) for i in range(2))
    assert paired.interval(arm, baseline) == pytest.approx(theirs.confidence_interval, abs=3e-3)
    assert paired.estimate(arm) == wrong[0].sum() / calls[0].sum()


@pytest.mark.parametrize("varies_by", ["seed", "phrasing"])
def test_noise_of_either_kind_seldom_passes_for_a_difference(varies_by, monkeypatch):
    monkeypatch.setattr(paired, "_DRAWS", 500)
    random, tasks, found = np.random.default_rng(2), np.full((3, 60), 4), 0
    for _ in range(200):
        chances = 0.6 + random.uniform(-0.15, 0.15, (2, 3, 1) if varies_by == "seed" else (2, 1, 60))
        low, high = paired.interval(*(np.stack([random.binomial(tasks, x), tasks], 1) for x in chances))
        found += not low <= 0 <= high
    assert found <= 16


def test_copies_stand_for_equal_units():
    random, copies = np.random.default_rng(3), np.array([40, 3, 17, 60])
    arm, baseline = (np.array([[random.integers(0, 4, 4), np.full(4, 3)]]) for _ in range(2))
    whole = paired.interval(arm.repeat(copies, -1), baseline.repeat(copies, -1))
    assert paired.interval(arm, baseline, copies) == pytest.approx(whole, abs=6e-3)


@pytest.mark.parametrize(("tasks", "fixing", "breaking"), [(20, 0.1, 0.0), (48, 0.05, 0.05), (100, 0.03, 0.01)])
def test_the_interval_of_a_change_covers_the_true_one_when_few_tasks_move(tasks, fixing, breaking, monkeypatch):
    monkeypatch.setattr(paired, "_DRAWS", 500)
    draws = np.random.default_rng(4).multinomial(tasks, [fixing, breaking, 1 - fixing - breaking], 200)
    found = [paired.rate_change([FIXED] * a + [BROKEN] * b + [SAME] * c) for a, b, c in draws]
    assert sum(x.low <= fixing - breaking <= x.high for x in found) >= 186
    assert np.mean([x.high - x.low for x in found]) < 8 * np.sqrt((fixing + breaking) / tasks)


def test_a_rate_with_no_trials_has_no_change():
    assert paired.rate_change([]) == paired.rate_change([((0, 0), (1, 2))]) == Metric(None, 0)
