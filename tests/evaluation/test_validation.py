"""What the evaluator plays, and what it does not play again. The agents are scripted."""

from dataclasses import replace

import pytest

from tests.report.scripted_runs import empty_run, sandbox
from tests.small_runs import workspace as workspace
from toolrla_jax import configure
from toolrla_jax.envs.choose import LoadedDomain
from toolrla_jax.episode import Stop
from toolrla_jax.evaluation.played import MOST_KEYS
from toolrla_jax.evaluation.splits import Candidate, Evaluator
from toolrla_jax.rewards.score import Score
from toolrla_jax.support.paths import cache_root

DOMAIN, PLAYED = sandbox(40)
TASKS = list(DOMAIN.tasks)
RIGHT = {task.id: episodes["right"] for task, episodes in zip(TASKS, PLAYED, strict=True)}


class Scripted:
    """Completes the tasks in `solves`, meets an outage in those in `fails`, and says nothing in the others."""

    def __init__(self, solves=(), fails=()):
        self.solves, self.fails, self.played = ids(solves), ids(fails), []

    def run(self, tasks, toolbox, limits, done=None):
        self.played += ids(tasks)
        stops = [Stop.FAILED if x.id in self.fails else Stop.ANSWER for x in tasks]
        silent = [task.continued((), stop) for task, stop in zip(tasks, stops, strict=True)]
        return [replace(RIGHT[x.id], meta=x.meta) if x.id in self.solves else x for x in silent]

    def named(self, label, key=None):
        return Candidate(label, key or label, lambda: self)


def ids(tasks):
    return [task.id for task in tasks]


def evaluator(user_code=False, options=(), **splits):
    domain = replace(DOMAIN, **{"validation": TASKS[:8]} | splits)
    config = configure({"evaluation.latency_episodes": 0}, dict(options))
    chosen = LoadedDomain(domain, "finance", 0, "", runs_user_code=user_code)
    return Evaluator(config, chosen, lambda episode, step: Score(len(episode.agent_turns)))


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
    assert agent.played == ids([*TASKS[:3], TASKS[0]])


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
