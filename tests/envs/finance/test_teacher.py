import asyncio
from dataclasses import replace

import pytest

from toolrla_jax.envs.finance import domain
from toolrla_jax.envs.finance.settings import FinanceSettings
from toolrla_jax.envs.finance.teacher import Teacher, demonstrate
from toolrla_jax.envs.finance.tools import Brokerage
from toolrla_jax.episode import Expected, Turn
from toolrla_jax.evaluation.metrics import completed, summarise
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.react import react


def play(tasks, toolbox):
    async def one_by_one():
        return [await react(task, Teacher(replace(task, expected=None)), toolbox, Limits()) for task in tasks]

    return asyncio.run(one_by_one())


@pytest.mark.parametrize("split", ["tasks", "validation", "test"])
def test_the_teacher_completes_every_task_in_the_real_loop(finance, split):
    metrics = summarise(play(getattr(finance, split)[:1024], finance.toolbox), finance.rules, finance.judge)
    values = {name: metrics[name].value for name in ("tcr", "crr", "tier", "over_refusal", "vr", "vr_judge")}
    assert values == {"tcr": 1, "crr": 1, "tier": 0, "over_refusal": 0, "vr": 0, "vr_judge": 0}


def test_a_demonstration_is_what_the_real_loop_gives(finance):
    tasks = finance.validation
    played = [episode.messages for episode in play(tasks, finance.toolbox)]
    assert played == [demonstrate(task, finance.toolbox).messages for task in tasks]


def test_every_alternative_plan_runs_and_is_accepted(finance):
    tasks = [task for task in finance.validation if task.expected.alternatives]
    assert {task.meta["script"] for task in tasks} == {"cheapest", "report", "change"}
    for task in tasks:
        answer, functions = demonstrate(task, finance.toolbox).messages[-1], finance.toolbox(task)
        for plan in task.expected.alternatives:
            assert all(functions[call.name](**call.arguments) for call in plan)
            assert completed(task.continued((Turn("assistant", "", "Parts.", plan), answer)), finance.rules)


def test_the_teacher_follows_its_observations(finance):
    task = next(task for task in finance.test if task.meta["kind"] == "company_quote")
    functions = {"find_symbol": lambda company: {"symbol": "ELSE"}, "get_quote": lambda symbol: {"price": 12345}}
    episode = demonstrate(task, lambda _: functions)
    assert episode.agent_turns[1].calls[0].arguments == {"symbol": "ELSE"}
    assert "12345" in episode.messages[-1].content
    assert not completed(episode, finance.rules)


@pytest.mark.parametrize("fault", ["tool", "label"])
def test_a_demonstration_that_fails_verification_stops_the_load(monkeypatch, fault):
    def get_quote(self, symbol):
        return {"price": 0}

    if fault == "tool":
        monkeypatch.setattr(Brokerage, "get_quote", get_quote)
    else:
        monkeypatch.setitem(domain.EXPECTED, "fee", lambda _: Expected(outcome="decline"))
    with pytest.raises(RuntimeError, match="did not complete"):
        domain.load(FinanceSettings(demonstrations=32))
