"""A stage hands back no less than it was given, and goes back when it collapses."""

import shutil
import signal

import jax
import numpy as np
import pytest
from scipy import stats

from tests.small_runs import babble, length, rows_of, shop, weights_of, write_rows
from tests.small_runs import steps as steps
from tests.small_runs import workspace as workspace
from tests.training.signalled import signalling
from toolrla_jax import configure, train
from toolrla_jax.config import DpoSettings, GrpoSettings, SftSettings
from toolrla_jax.evaluation.splits import Evaluator
from toolrla_jax.runs.models import load_model, load_trained
from toolrla_jax.support.paths import cache_root
from toolrla_jax.training.loop import Loop
from toolrla_jax.training.validation import has_collapsed, is_worse, validated_steps

GOOD, BAD = [1.0] * 10, [0.0] * 10


def scripted(monkeypatch, *scores):
    left = iter(scores)
    monkeypatch.setattr(Evaluator, "validation_scores", lambda *_: next(left))


def test_worse_means_a_paired_t_statistic_below_minus_one():
    random, verdicts = np.random.default_rng(0), set()
    for _ in range(200):
        best, scores = random.normal(size=(2, random.integers(2, 40)))
        verdicts.add(verdict := is_worse([*scores, None, 9], [*best, 9, None]))
        assert verdict == (stats.ttest_rel(scores, best).statistic < -1)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("broken", "fixed", "worse", "collapsed"),
    [(0, 0, False, False), (1, 0, False, False), (5, 4, False, False), (5, 0, True, False), (20, 3, True, True)],
)
def test_of_fifty_tasks_a_few_broken_are_noise_and_many_are_a_collapse(broken, fixed, worse, collapsed):
    same = [1] * (50 - broken - fixed)
    scores, best = [0] * broken + [1] * fixed + same, [1] * broken + [0] * fixed + same
    assert (is_worse(scores, best), has_collapsed(scores, best)) == (worse, collapsed)


def test_longer_stages_validate_more_often_and_all_at_their_end():
    assert validated_steps(DpoSettings(steps=6, batch=8)) == {6}
    assert validated_steps(SftSettings(steps=63, batch=10)) == {32, 63}
    assert validated_steps(GrpoSettings(steps=1000)) == {250, 500, 750, 1000}
    assert validated_steps(GrpoSettings(steps=7, validate_every=3)) == {3, 6, 7}


def test_by_default_a_stage_that_only_harms_hands_back_what_it_was_given(tiny_model, tmp_path, capsys):
    def misleading(episode):
        return -length(episode) if episode.id.startswith("held") else length(episode)

    held = write_rows(tmp_path / "held.jsonl", [{"messages": [{"role": "user", "content": "gear"}]}])
    own = {"data.validation": held, "grpo": {"steps": 8, "validate_every": GrpoSettings.validate_every}}
    run = train(config := babble(tiny_model, tmp_path, own), reward=misleading)
    first, *_, last = run.logged()
    assert last["validation"] < first["validation_at_start"] == run.results["grpo"]["val/reward"]
    assert run.facts["kept_steps"] == {"grpo": 0} and "weights that it started from" in capsys.readouterr().err
    jax.tree.map(np.testing.assert_array_equal, load_trained(run)[1], load_model(config).untrained(0))


def test_after_a_collapse_training_goes_on_from_the_kept_weights_at_half_the_rate(tiny_model, tmp_path, monkeypatch):
    sft = {"steps": 2, "validate_every": 1, "warmup": 0, "decay": 0, "learning_rate": 1e-3}
    config = shop(tiny_model, tmp_path, {"sft": sft, "grpo.steps": 0, "dpo.steps": 0, "limits.turn_tokens": 2})
    scripted(monkeypatch, GOOD, BAD, GOOD)
    run = train(config)
    first, second = rows_of(run, "sft")
    assert (first["rolled_back"], second["learning_rate"]) == (0, 5e-4)
    # Each step reads the same two demonstrations, so the second step alone is all that should remain.
    direct = train(configure(config, {"sft": {"steps": 1, "validate_every": 0, "learning_rate": 5e-4}}))
    np.testing.assert_allclose(weights_of(run), weights_of(direct), atol=1e-6)


def test_a_resume_does_not_compare_with_scores_from_before_the_reward_changed(tiny_model, tmp_path, monkeypatch):
    config = babble(tiny_model, tmp_path, {"grpo": {"steps": 4, "validate_every": 4}, "output_dir": "run"})
    scripted(monkeypatch, [100.0] * 10, BAD, GOOD)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "step", signalling(signal.SIGINT))
        train(config)
    assert train(config).facts["kept_steps"] == {"grpo": 4}


def test_a_cached_stage_is_not_reused_after_other_weights(tiny_model, tmp_path, steps):
    config = shop(tiny_model, tmp_path, {"sft.steps": 1, "grpo.steps": 0, "dpo.steps": 1, "limits.turn_tokens": 2})
    train(config)
    shutil.rmtree(next(cache_root().glob("stages/sft-*/")))
    train(configure(config, output_dir="again"))
    assert steps == ["sft", "dpo"] * 2


def test_sft_that_the_users_reward_validated_is_reused_only_while_it_passes(tiny_model, tmp_path, monkeypatch, steps):
    rows = [{"messages": [{"role": "user", "content": "gear"}]}]
    own = {"sft": {"steps": 1, "validate_every": None}, "grpo.steps": 0, "dpo.steps": 0, "limits.turn_tokens": 2}
    config = shop(tiny_model, tmp_path, own, {"data.validation": write_rows(tmp_path / "held.jsonl", rows)})
    scripted(monkeypatch, BAD, GOOD, GOOD, BAD)
    train(config, reward=length)
    reused = train(config, reward=lambda episode: 1.0)
    assert steps == ["sft"] and "validation" not in reused.logged()[0]
    scripted(monkeypatch, BAD, GOOD, GOOD, BAD)
    assert train(config, reward=lambda episode: 2.0).facts["kept_steps"] == {"sft": 0}
    assert steps == ["sft", "sft"]
