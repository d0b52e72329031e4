"""An evaluator on the finance sandbox, and agents for it that need no model."""

from dataclasses import replace

from tests.report.scripted_runs import sandbox
from toolrla_jax import configure
from toolrla_jax.envs.choose import LoadedDomain
from toolrla_jax.episode import Stop
from toolrla_jax.evaluation.splits import Candidate, Evaluator
from toolrla_jax.rewards.score import Score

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


def turns(episode, step):
    return Score(len(episode.agent_turns), {"calls": sum(len(turn.calls) for turn in episode.agent_turns)})


def evaluator(user_code=False, options=(), **splits):
    domain = replace(DOMAIN, **{"validation": TASKS[:8]} | splits)
    config = configure({"evaluation.latency_episodes": 0}, dict(options))
    chosen = LoadedDomain(domain, "finance", 0, "", runs_user_code=user_code)
    return Evaluator(config, chosen, turns)
