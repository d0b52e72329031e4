import json
from collections import Counter
from dataclasses import replace

import pytest

from tests.evaluation.benchmarks.scripted import Scripted, read_lines
from toolrla_jax.episode import Stop, Task, Turn
from toolrla_jax.evaluation.benchmarks.benchmark import Benchmark
from toolrla_jax.evaluation.benchmarks.layout import written
from toolrla_jax.evaluation.benchmarks.runner import run, spread
from toolrla_jax.evaluation.intervals import rate

TASKS = [
    Task(
        f"{category}{i}",
        (Turn("system", f"tools {i % 3}"), Turn("user", f"{i}")),
        verbatim=True,
        meta={"category": category},
    )
    for category, size in {"a": 30, "b": 10, "c": 2}.items()
    for i in range(size)
]
BENCHMARK = Benchmark("Test", TASKS, lambda episodes: {"right": rate(written(one) == "yes" for one in episodes)})


def ids(tasks):
    return sorted(task.id for task in tasks)


def test_a_limit_is_spread_over_categories_and_only_grows():
    assert Counter(task.id[0] for task in spread(TASKS, 3)) == {"a": 1, "b": 1, "c": 1}
    assert Counter(task.id[0] for task in spread(TASKS, 21)) == {"a": 15, "b": 5, "c": 1}
    assert spread(TASKS, 21)[:7] == spread(TASKS[::-1], 7)
    assert ids(spread(TASKS, None)) == ids(spread(TASKS, 99)) == ids(TASKS)


def test_scores_are_by_category_and_everything_is_saved(tmp_path):
    actor = Scripted(lambda task: {"a": "yes", "b": "no", "c": Stop.CONTEXT}[task.id[0]])
    scores = run(BENCHMARK, actor, tmp_path).scores
    assert {name: group["right"].value for name, group in scores.items()} == {"a": 1, "b": 0, "c": 0, "all": 30 / 42}
    assert scores["all"]["cut_off"].value == 2 / 42
    assert json.loads((tmp_path / "results.json").read_text())["scores"]["b"]["right"]["count"] == 10
    assert {"id": "b3", "right": 0, "cut_off": 0} in read_lines(tmp_path / "scores.jsonl")
    assert sum(row["messages"][-1]["content"] == "no" for row in read_lines(tmp_path / "episodes.jsonl")) == 10


def test_tasks_with_one_prefix_are_adjacent(tmp_path):
    actor = Scripted(lambda _: "yes")
    run(BENCHMARK, actor, tmp_path)
    systems = [task.messages[0].content for task in actor.batches[0]]
    assert systems == sorted(systems)


def test_a_killed_run_resumes(tmp_path):
    written_before = []

    def write(task):
        if len(written_before) == 5:
            raise KeyboardInterrupt
        written_before.append(task)
        return "yes"

    with pytest.raises(KeyboardInterrupt):
        run(BENCHMARK, Scripted(write), tmp_path)
    with (tmp_path / "episodes.jsonl").open("ab") as file:
        file.write(b'{"id": "a9", "mess\xc3')
    actor = Scripted(lambda _: "no")
    assert run(BENCHMARK, actor, tmp_path).scores["all"]["right"].value == 5 / 42
    assert ids([*written_before, *actor.batches[0]]) == ids(TASKS)
    assert run(BENCHMARK, actor, tmp_path, limit=4).rows == 4
    assert (len(actor.batches), len(read_lines(tmp_path / "episodes.jsonl"))) == (1, 42)


def test_a_failed_episode_is_not_a_wrong_answer_and_is_retried(tmp_path):
    results = run(BENCHMARK, Scripted(lambda task: Stop.FAILED if task.id == "b1" else "yes"), tmp_path)
    assert (results.failed, results.scores["b"]["right"].value, results.scores["b"]["right"].count) == (["b1"], 1, 9)
    actor = Scripted(lambda _: "yes")
    assert not run(BENCHMARK, actor, tmp_path).failed
    assert ids(actor.batches[0]) == ["b1"]


def test_a_task_whose_prompt_changed_is_run_again(tmp_path):
    actor = Scripted(lambda _: "yes")
    run(BENCHMARK, actor, tmp_path)
    edited = replace(TASKS[0], messages=(Turn("system", "other tools"), Turn("user", "0")))
    run(replace(BENCHMARK, tasks=[edited, *TASKS[1:]]), actor, tmp_path)
    assert actor.batches[1] == [edited]


def test_a_benchmark_never_stops_a_model_early_for_repeating_itself(tmp_path):
    class Watched(Scripted):
        def run(self, tasks, toolbox, limits, done):
            assert BENCHMARK.limits.stop_repeats and not limits.stop_repeats
            return super().run(tasks, toolbox, limits, done)

    assert run(BENCHMARK, Watched(lambda _: "yes"), tmp_path).scores["all"]["right"].value == 1
