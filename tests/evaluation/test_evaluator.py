"""What the evaluator plays, what it does not play again, and how it compares stages. The agents are scripted."""

from dataclasses import replace

import pytest

from tests.evaluation.scripted import RIGHT, TASKS, Scripted, evaluator, ids, turns
from tests.report.scripted_runs import empty_run
from tests.small_runs import workspace as workspace
from toolrla_jax import UserError
from toolrla_jax.data.files import read
from toolrla_jax.episode import Turn
from toolrla_jax.evaluation.played import MOST_KEYS
from toolrla_jax.evaluation.splits import SUBSET_TASKS, Candidate, spread
from toolrla_jax.evaluation.table import show_results
from toolrla_jax.support.paths import cache_root


@pytest.mark.parametrize("user_code", [False, True])
def test_a_task_is_played_once_for_one_key(user_code, tmp_path):
    judge, agent, run = evaluator(user_code), Scripted(solves=TASKS[1:3]), empty_run(tmp_path / "run")
    assert judge.validation_scores(agent.named("step 4", "a"), TASKS[:2]) == [0, 1]
    assert judge.validation_scores(agent.named("step 4", "a"), TASKS[3::-1]) == [0, 1, 1, 0]
    judge.record(agent.named("sft", "a"), run)
    assert judge.validation_scores(agent.named("grpo step 0", "a"), TASKS[2:8]) == [1, 0, 0, 0, 0, 0]
    assert sorted(agent.played) == sorted(ids(TASKS[:8])) and run.results["sft"]["val/tcr"] == 2 / 8
    assert bool(list(cache_root().glob("episodes/*/*.jsonl"))) != user_code
    assert judge.validation_scores(Scripted().named("other weights"), TASKS[:2]) == [0, 0]


def test_a_failed_task_has_no_score_and_is_tried_again():
    judge, agent = evaluator(), Scripted(fails=TASKS[:1])
    for _ in range(2):
        assert judge.validation_scores(agent.named("a"), TASKS[:3]) == [None, 0, 0]
    assert sorted(agent.played) == sorted(ids([*TASKS[:3], TASKS[0]]))


def test_tasks_that_share_an_id_are_told_apart():
    judge, agent = evaluator(user_code=True), Scripted()
    for task in (TASKS[0], replace(TASKS[1], id=TASKS[0].id)):
        judge.validation_scores(agent.named("a"), [task])
    assert len(agent.played) == 2


def test_with_no_plans_the_score_is_the_reward():
    tasks = [replace(task, expected=None) for task in TASKS[:2]]
    scores = evaluator(validation=tasks).validation_scores(Scripted(solves=tasks[1:]).named("a"), tasks)
    assert scores == [0, len(RIGHT[tasks[1].id].agent_turns)]


def test_only_the_most_recently_used_keys_are_remembered():
    judge, agent = evaluator(user_code=True), Scripted()
    for key in ["old", "best", *map(str, range(MOST_KEYS - 2)), "best", "new", "newer", "best"]:
        judge.validation_scores(agent.named(key), TASKS[:1])
    assert len(agent.played) == MOST_KEYS + 2
    judge.validation_scores(agent.named("old"), TASKS[:1])
    assert len(agent.played) == MOST_KEYS + 3


def test_a_stage_is_paired_with_the_one_before_on_the_tasks_that_both_played(tmp_path, capsys):
    judge = evaluator(test=TASKS[8:], options={"reward": "mine.py:turns"})
    run = empty_run(tmp_path / "run", reward="mine.py:turns")
    judge.record(Scripted(solves=TASKS[8:12], fails=TASKS[39:]).named("sft"), run)
    judge.record(Scripted(solves=TASKS[10:], fails=TASKS[8:9]).named("grpo"), run)
    results = run.results["grpo"]
    assert (results["fixed"], results["broken"], results["intervals"]["fixed"]["count"]) == (27, 1, 30)
    assert results["tcr_change"] == pytest.approx(26 / 30) and "tcr_change" not in run.results["sft"]
    gained, lost = ([RIGHT[x.id] for x in tasks] for tasks in (TASKS[12:39], TASKS[9:10]))
    difference = sum(turns(x, 0).total for x in gained) - sum(turns(x, 0).total for x in lost)
    assert results["reward_change"] == pytest.approx(difference / 30)
    calls = sum(turns(RIGHT[x.id], 0).components["calls"] for x in TASKS[10:])
    assert results["reward/calls"] == pytest.approx(calls / 31)
    assert (results["val/fixed"], results["val/tcr_change"]) == (0, 0)
    show_results([run])
    printed = capsys.readouterr().out
    assert "grpo improved TCR, own reward. It fixed 27 and broke 1 of 30 tasks." in printed
    assert "+86.7 [+" in printed and f"{calls / 31:.2f}" in next(x for x in printed.split("\n") if "  calls" in x)


def test_unchanged_weights_are_neither_played_nor_scored_again(tmp_path, capsys):
    options, run = {"evaluation.latency_episodes": 2}, empty_run(tmp_path / "run")
    evaluator(True, options).record(Scripted(solves=TASKS[:3]).named("sft", "a"), run)
    replace(evaluator(True, options), reward=None).record(Candidate("grpo", "a", None), run)
    before, after = run.results.values()
    assert all(after[name] == value for name, value in before.items() if name != "intervals")
    assert after["intervals"]["val/tcr_change"] == {"count": 8, "low": 0, "high": 0}
    assert run.episodes("grpo", "validation").read_text() == run.episodes("sft", "validation").read_text()
    show_results([run])
    assert "grpo made no clear change. It fixed 0 and broke 0 of 8 tasks." in capsys.readouterr().out


def test_an_untrained_model_that_completes_none_of_a_subset_plays_no_more(tmp_path, capsys):
    judge, run = (
        evaluator(test=TASKS, options={"evaluation.latency_episodes": 2}, validation=()),
        empty_run(tmp_path / "a"),
    )
    subset = spread(TASKS, SUBSET_TASKS)
    judge.record((agent := Scripted(solves=[x for x in TASKS if x not in subset])).named("untrained"), run)
    assert sorted(agent.played) == sorted(ids(subset))
    results = run.results["untrained"]
    assert (results["tcr"], results["intervals"]["tcr"]["count"], results["subset_of"]) == (0, SUBSET_TASKS, 40)
    judge.record(Scripted(solves=TASKS[20:]).named("sft"), run)
    assert run.results["sft"]["fixed"] == len([x for x in subset if x in TASKS[20:]])
    assert (run.results["sft"]["tcr"], "subset_of" in run.results["sft"]) == (0.5, False)
    show_results([run])
    printed = capsys.readouterr().out
    assert "untrained*" in printed and "* untrained was evaluated on only 32 of the 40 test tasks" in printed


@pytest.mark.parametrize(
    ("solves", "options", "tasks"),
    [
        (spread(TASKS, SUBSET_TASKS)[:1], {}, TASKS),
        ((), {"sft.steps": 0, "grpo.steps": 0, "dpo.steps": 0}, TASKS),
        ((), {}, [*TASKS[:5], *(replace(task, expected=None) for task in TASKS[5:])]),
    ],
    ids=["it completes one", "nothing is trained", "few tasks can be completed"],
)
def test_otherwise_it_plays_every_task_once(solves, options, tasks, tmp_path):
    run, agent = empty_run(tmp_path / "run"), Scripted(solves)
    evaluator(True, options, validation=tasks).record(agent.named("untrained"), run)
    assert sorted(agent.played) == sorted(ids(TASKS)) and "val/subset_of" not in run.results["untrained"]


def test_a_subset_is_evenly_spread_and_misses_no_kind_in_a_cycle():
    subset = spread(range(256), 32)
    assert [x // 8 for x in subset] == list(range(32)) and {x % 4 for x in subset} == {0, 1, 2, 3}
    assert spread(range(5), 9) == list(range(5)) and spread([], 3) == []


def test_tasks_that_share_a_prefix_are_played_together_and_stored_in_order(tmp_path):
    tasks = [replace(x, messages=(Turn("system", f"Tenant {i % 2}"), *x.messages)) for i, x in enumerate(TASKS[:6])]
    agent, run = Scripted(), empty_run(tmp_path / "run")
    evaluator(validation=tasks).record(agent.named("sft"), run)
    assert set(agent.played[:3]) == set(ids(tasks[::2])) and ids(read(run.episodes("sft", "validation"))) == ids(tasks)


def test_results_are_broken_down_by_the_keys_that_the_user_names(tmp_path, capsys):
    labels = [{"team": "a/b", "tags": ["x", "y"]}, {"team": "[red]\x1b[2J", "tags": ["x"]}, {"team": "a/b"}, {}]
    tasks = [replace(task, meta=meta) for task, meta in zip(TASKS, labels, strict=False)]
    judge, run = evaluator(options={"evaluation.by": ["team", "tags"]}, validation=tasks), empty_run(tmp_path / "run")
    judge.check()
    judge.record(Scripted(solves=tasks[:1]).named("sft"), run)
    shares = {name: value for name, value in run.results["sft"].items() if name.startswith("val/tcr[")}
    assert shares == {
        "val/tcr[team=a/b]": 0.5,
        "val/tcr[team=[red]\x1b[2J]": 0,
        "val/tcr[tags=x]": 0.5,
        "val/tcr[tags=y]": 1,
    }
    show_results([run])
    assert "team=[red] [2J %" in capsys.readouterr().out
    with pytest.raises(UserError, match=r"evaluation.by: unknown meta key 'teams' \(did you mean 'team'"):
        evaluator(options={"evaluation.by": "teams"}, validation=tasks).check()


@pytest.mark.parametrize(
    ("options", "splits"),
    [({}, []), ({"extra_tests": True}, ["hard"]), ({"extra_tests": True, "test": False}, [])],
)
def test_a_further_test_split_is_scored_apart_if_it_is_asked_for(options, splits, tmp_path, capsys):
    judge = evaluator(options={"evaluation": options}, test=TASKS[8:12], extra_tests={"hard": TASKS[12:16]})
    judge.record(Scripted(solves=TASKS[8:13]).named("sft"), run := empty_run(tmp_path / "run"))
    show_results([run])
    assert run.results["sft"].get("hard/tcr") == (0.25 if splits else None)
    assert run.episodes("sft", "hard").exists() == ("Hard split" in capsys.readouterr().out) == bool(splits)
