import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from tests.small_runs import babble
from tests.small_runs import workspace as workspace
from toolrla_jax import train
from toolrla_jax.training.step import Optimiser, State, update
from toolrla_jax.training.step_size import extended, policy_change, sized

OPTIMISER = Optimiser()


def after_updates(*rates, optimiser=OPTIMISER):
    random = np.random.default_rng(0)
    weights = {"x": jnp.asarray(random.normal(size=50), jnp.float32)}
    state = State(weights, optimiser.at(0.0).init(weights))
    for rate in rates:
        state, _ = update(optimiser, state, {"x": jnp.asarray(random.normal(size=50), jnp.float32)}, 1.0, rate)
    return state


def test_the_policy_change_is_the_kl_divergence_over_the_entropy():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=30)
    old, new = special.softmax(logits), special.softmax(logits + 0.1 * random.normal(size=30))
    tokens = random.choice(30, (4, 20_000), p=old)
    change = policy_change(np.log(old[tokens]), np.log(new[tokens]))
    assert change == pytest.approx(stats.entropy(old, new) / stats.entropy(old), rel=0.1)


@pytest.mark.parametrize("rate", [2e-4, 3e-3])
def test_an_extended_update_is_the_update_at_the_other_rate(rate):
    decaying = Optimiser(weight_decay=0.1)
    taken, other = (after_updates(1e-2, 1e-2, last, optimiser=decaying) for last in (1e-3, rate))
    moved = extended(decaying, taken, np.float32(rate - 1e-3))
    np.testing.assert_allclose(moved.trained["x"], other.trained["x"], atol=1e-6)


@pytest.mark.parametrize("sensitivity", [1e1, 1e2, 1e6])
@pytest.mark.parametrize("share", [1.0, 0.1])
def test_the_search_finds_the_rate_from_far_above_and_below(sensitivity, share):
    before = np.array(after_updates().trained["x"])

    def measure(weights):
        return sensitivity * float(np.sum((weights["x"] - before) ** 2))

    state, rate, change = sized(OPTIMISER, after_updates(1e-3), 1e-3, measure, 0.02, share, first=True)
    assert measure(state.trained) == pytest.approx(change, rel=0.05)
    assert 0.009 <= change / share**2 <= 0.044
    assert 0.009 <= measure(after_updates(rate).trained) <= 0.044


def test_after_the_first_update_one_small_measurement_raises_the_rate_only_a_little():
    assert sized(OPTIMISER, after_updates(1e-3), 1e-3, lambda _: 1e-9, 0.02, 1.0, first=False).rate < 1.5e-3


def test_the_rate_stays_bounded_if_the_target_cannot_be_reached():
    assert sized(OPTIMISER, after_updates(1e-3), 1e-3, lambda _: 1e-9, 0.02, 1.0, first=True).rate <= 0.03


def test_a_change_that_is_not_finite_shortens_the_step():
    state, rate, _ = sized(OPTIMISER, after_updates(1.0), 1.0, lambda _: np.nan, 0.02, 1.0, first=False)
    assert rate < 1e-5 and all(np.isfinite(x).all() for x in jax.tree.leaves(state))


@pytest.mark.parametrize("options", [{"lora.rank": 4}, {"grpo.minibatches": 2}], ids=["lora", "full"])
def test_with_no_learning_rate_grpo_changes_the_policy_by_the_target(tiny_model, tmp_path, options):
    own = {"grpo": {"steps": 5, "learning_rate": None, "decay": 0, "warmup": 0, "policy_change": 0.001}}
    rows = train(babble(tiny_model, tmp_path, own, options)).logged()
    changes = [row["policy_change"] for row in rows]
    assert max(changes) <= 0.0022 and np.median(changes) >= 0.00045
    assert len({row["learning_rate"] for row in rows}) > 1
