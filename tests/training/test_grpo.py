import json
from itertools import count, groupby
from statistics import fmean, stdev

import jax
import numpy as np
import pytest

from tests.loopback import completion, serve
from tests.small_runs import babble, length, rows_of, weights_of, workspace, write_rows  # noqa: F401
from toolrla_jax import UserError, configure, train
from toolrla_jax.config import GrpoSettings
from toolrla_jax.data.files import read
from toolrla_jax.evaluation.splits import Evaluator
from toolrla_jax.evaluation.table import show_results
from toolrla_jax.rewards.score import Score
from toolrla_jax.rewards.toolrl import VARIANTS, score_step
from toolrla_jax.runs.models import load_model, load_trained
from toolrla_jax.training import grpo
from toolrla_jax.training.estimators import advantages_of
from toolrla_jax.training.parallel.devices import Devices

NO_VALIDATION = {"data": {"validation": "", "validation_share": 0}}


def groups_of(run):
    rollouts = read(run.episodes("grpo", "groups"))
    return {place: list(group) for place, group in groupby(rollouts, lambda x: (x.meta["step"], x.meta["group"]))}


def normalised(rewards):
    return [(reward - fmean(rewards)) / (stdev(rewards) + 1e-6) for reward in rewards]


@pytest.mark.parametrize("algorithm", ["grpo", "ppo"])
def test_reward_rises_from_a_cold_start(tiny_model, tmp_path, algorithm):
    run = train(babble(tiny_model, tmp_path, {"algorithm": algorithm, "grpo.steps": 24}))
    rows = run.logged()
    assert fmean(row["reward"] for row in rows[-4:]) > 1.5 * fmean(row["reward"] for row in rows[:4])
    assert ("value_loss" in rows[0]) == (algorithm == "ppo")
    best = max(groups_of(run)[1, 0], key=lambda episode: episode.meta["reward"])
    assert best.meta["advantage"] > 0


def test_the_first_groups_of_each_step_are_stored_with_rewards_and_advantages(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(grpo, "RECORDED_GROUPS", 1)
    groups = groups_of(train(babble(tiny_model, tmp_path)))
    assert list(groups) == [(1, 0), (2, 0)]
    for group in groups.values():
        rewards = [length(episode) for episode in group]
        assert [episode.meta["reward"] for episode in group] == rewards
        assert [episode.meta["advantage"] for episode in group] == pytest.approx(normalised(rewards), abs=1e-4)


def test_the_sampler_gap_is_logged_and_only_later_minibatches_are_clipped(tiny_model, tmp_path):
    options = {"grpo": {"steps": 1, "clip": 1e-4, "temperature": 0.7}}
    (one,), (two,) = (train(babble(tiny_model, tmp_path, options, {"grpo.minibatches": n})).logged() for n in (1, 2))
    assert one["clip_share"] == 0
    assert 0 < two["clip_share"] <= 0.5
    assert max(one["sampler_gap"], two["sampler_gap"]) < 1e-4


def test_in_bfloat16_the_sampler_strays_from_the_trainer_and_still_nothing_is_clipped(tiny_model, tmp_path):
    options = {"compute.dtype": "bfloat16", "lora.rank": 4, "grpo": {"clip": 1e-6, "warmup": 0}}
    rows = train(babble(tiny_model, tmp_path, NO_VALIDATION, options)).logged()
    assert [row["clip_share"] for row in rows] == [0, 0]
    assert 0 < rows[1]["sampler_gap"] < 0.05


def test_a_step_of_flat_groups_changes_nothing_and_is_reported(tiny_model, tmp_path, capsys):
    config = babble(tiny_model, tmp_path, {"grpo.weight_decay": 0.5})
    run = train(config, reward=lambda episode: 0.1)
    assert [row["flat_groups"] for row in run.logged()] == [1, 1]
    assert "learnt nothing" in capsys.readouterr().err
    jax.tree.map(np.testing.assert_array_equal, load_trained(run)[1], load_model(config).untrained(0))


def test_flat_groups_are_logged_and_stay_in_the_denominator(tiny_model, tmp_path, monkeypatch):
    denominators, update = [], Devices.update
    monkeypatch.setattr(Devices, "update", lambda *given: denominators.append(given[4]) or update(*given))
    run = train(babble(tiny_model, tmp_path), reward=lambda x: length(x) * (x.messages[0].content == "bolt"))
    assert [row["flat_groups"] for row in run.logged()] == [0.5, 0.5]
    assert denominators == [row["sampled_tokens"] for row in run.logged()]


def test_an_episode_whose_reward_raises_leaves_its_group(tiny_model, tmp_path):
    calls = count()

    def flaky(episode):
        return length(episode) / bool(next(calls) % 11)

    run = train(babble(tiny_model, tmp_path, NO_VALIDATION), reward=flaky)
    unscored = 0
    for group in groups_of(run).values():
        scored = [x.meta for x in group if x.meta["reward"] is not None]
        assert [x["advantage"] for x in scored] == pytest.approx(normalised([x["reward"] for x in scored]), abs=1e-4)
        assert not any(x.meta["advantage"] for x in group if x.meta["reward"] is None)
        unscored += len(group) - len(scored)
    assert sum(row["unscored"] for row in run.logged()) == unscored > 0


def test_a_reward_that_keeps_raising_stops_the_run_with_its_cause(tiny_model, tmp_path):
    with pytest.raises(UserError, match=r"16 of 16 episodes.*ZeroDivisionError"):
        train(babble(tiny_model, tmp_path), reward=lambda episode: 1 / 0)


def test_a_step_with_nothing_scored_is_skipped_and_three_in_a_row_stop_the_run(tiny_model, tmp_path):
    def down_at_first(group):
        return [length(episode) / (next(calls) > 0) for episode in group[:1]] + list(map(length, group[1:]))

    calls = count()
    config = babble(tiny_model, tmp_path, NO_VALIDATION, {"grpo": {"batch": 1, "steps": 4}})
    rows = train(config, reward=down_at_first).logged()
    assert [("loss" in row, row["unscored"]) for row in rows] == [(False, 8), (True, 0), (True, 0), (True, 0)]
    with pytest.raises(UserError, match="no rollout was scored in the last 3 steps"):
        train(configure(config, {"seed": 1}), reward=lambda group: 1 / 0)


@pytest.mark.parametrize("algorithm", ["grpo", "ppo"])
def test_groups_with_no_tokens_are_left_out_of_a_step(tiny_model, tmp_path, capsys, algorithm):
    class Depot:
        def reset(self, prompt, **_):
            if prompt[0]["content"] == "nut":
                raise ConnectionError

        def stock(self) -> int:
            return 1

    rows = [{"messages": [{"role": "user", "content": text}]} for text in ("bolt", "nut", "gear " * 400)]
    own = {"data.train": write_rows(tmp_path / "three.jsonl", rows), "limits.context_tokens": 300, "grpo.batch": 3}
    run = train(babble(tiny_model, tmp_path, NO_VALIDATION, own, {"algorithm": algorithm}), environment=Depot)
    assert [(row["unscored"], np.isfinite(row["loss"])) for row in run.logged()] == [(16, True)] * 2
    assert "reset failed" in capsys.readouterr().err


def test_a_judge_trains_on_bare_requests_and_grades_held_out_episodes_alone(tiny_model, tmp_path):
    def respond(request):
        episodes = json.loads(request.body["messages"][1]["content"])["episodes"]
        sizes.append(len(episodes))
        grades = [{"episode": x["episode"], "grade": len(x["messages"][0].get("content", "")) % 11} for x in episodes]
        return completion(json.dumps({"grades": grades}))

    def graded(episode):
        return len(episode.messages[-1].content) % 11 / 10

    sizes = []
    with serve(respond) as server:
        run = train(babble(tiny_model, tmp_path, {"reward": "judge", "judge": {"endpoint": server.url, "model": "j"}}))
    assert all("loss" in row for row in run.logged())
    assert all(x.meta["reward"] == graded(x) for group in groups_of(run).values() for x in group)
    held_out = list(read(run.episodes("grpo", "validation")))
    assert run.results["grpo"]["val/reward"] == pytest.approx(fmean(map(graded, held_out)))
    assert (sum(size > 1 for size in sizes), sizes.count(1)) == (4, 1 + len(run.results) * len(held_out))


def test_each_toolrl_variant_is_one_option(tiny_model, tmp_path):
    gold = '<think> a </think>\n<tool_call>\n{"name": "f", "parameters": {}}\n</tool_call>'
    steps = write_rows(tmp_path / "steps.jsonl", [{"instruction": "Call f.", "input": "Go", "output": gold}])
    own = {"reward": "toolrl", "data.train": steps, "grpo": {"steps": 2, "batch": 1}}
    config, seen = babble(tiny_model, tmp_path, own, NO_VALIDATION), set()
    for name, variant in VARIANTS.items():
        for (step, _), group in groups_of(train(configure(config, {"rewards.variant": name}))).items():
            rewards = [score_step(x.messages[-1].content, gold, variant(step - 1)).total for x in group]
            assert [x.meta["reward"] for x in group] == rewards
            seen |= set(rewards)
    assert len(seen) > 3


def test_a_stage_keeps_its_best_weights_and_says_so(tiny_model, tmp_path, capsys, monkeypatch):
    scores, step, own = iter([0, 1, 3, 2, 1]), 2, {"grpo": {"warmup": 0, "decay": 0}}
    monkeypatch.setattr(Evaluator, "validation_scores", lambda *_: [next(scores)])
    run = train(babble(tiny_model, tmp_path, own, {"grpo": {"steps": 4, "validate_every": 1}}))
    assert [row["validation"] for row in rows_of(run, "grpo")] == [1, 3, 2, 1]
    assert run.facts["kept_steps"] == {"grpo": step}
    show_results([run])
    printed = capsys.readouterr()
    assert f"keeping step {step} of 4" in printed.err and f"grpo is step {step} of 4" in printed.out
    stopped = train(babble(tiny_model, tmp_path, own, {"grpo.steps": step}))
    np.testing.assert_array_equal(weights_of(run), weights_of(stopped))


def test_gdpo_normalises_the_terms_of_the_total_and_not_their_factors():
    terms = [(1.0, 0.5), (1.0, 1.0), (0.0, 0.0)]
    scores = [Score(a + b, {"format": a, "accuracy": b, "factor": b}, parts=("factor",)) for a, b in terms]
    expected = np.sum([normalised(column) for column in zip(*terms, strict=True)], axis=0)
    assert advantages_of([scores], GrpoSettings(samples=3, advantage="gdpo"))[0] == pytest.approx(expected, abs=1e-5)
