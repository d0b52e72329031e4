"""An agent that only repeats itself is cut off early, and one that retries, polls or writes a long list is not."""

import asyncio
from dataclasses import replace
from itertools import count

import pytest

from toolrla_jax.envs.execution import ToolError
from toolrla_jax.episode import Call, Reply, Stop, Task, Tool, Turn
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.react import react
from toolrla_jax.rollout.repetition import is_token_loop, loop_checks

TASK = Task("t", (Turn("user", "Go"),), (Tool("look"), Tool("wait")))
LOOK, ANSWER = Turn("assistant", calls=(Call("look"),)), Turn("assistant", "Done.")
ROOMY = Limits(rounds=9)


def play(turns, look, limits=ROOMY, task=TASK):
    script = iter(turns)

    async def speak(messages):
        return Reply(next(script))

    episode = asyncio.run(react(task, speak, lambda task: {"look": look, "wait": lambda: "ok"}, limits))
    return replace(episode, seconds=None)


def raising(error):
    def look(**_):
        raise error

    return look


MISSING = raising(ToolError("not_found"))


@pytest.mark.parametrize(
    ("turn", "look"),
    [
        (LOOK, MISSING),
        (LOOK, lambda: {"error": "Order not found"}),
        (Turn("assistant", calls=(Call("lok"),)), MISSING),
        (Turn("assistant", raw="look(", error="not a call"), MISSING),
    ],
)
def test_a_third_try_at_a_call_that_cannot_succeed_is_the_episode_that_the_limit_on_rounds_would_cut(turn, look):
    turns = [replace(turn, thought=f"Try {i}.") for i in range(10)]
    stopped = play(turns, look)
    assert (stopped.stop, stopped) == (Stop.ROUNDS, play(turns, look, Limits(rounds=2, stop_repeats=False)))
    assert len(play(turns, look, replace(ROOMY, stop_repeats=False)).agent_turns) == 10


@pytest.mark.parametrize(
    ("turns", "look"),
    [
        ([LOOK] * 9, lambda: {"status": "pending"}),
        ([LOOK] * 9, lambda: {"title": "404 not found, a memoir"}),
        ([LOOK] * 9, raising(ToolError("unavailable", "try again"))),
        ([LOOK] * 9, raising(ConnectionError())),
        ([LOOK] * 9, lambda tries=count(): {"error": f"not found after {next(tries)} s"}),  # noqa: B008
        ([Turn("assistant", calls=(Call("wait"), Call("look")))] * 9, MISSING),
        ([Turn("assistant", calls=(Call("look", {"id": i}),)) for i in range(9)], MISSING),
        ([LOOK] * 2, MISSING),
    ],
    ids=["polls", "data", "unavailable", "raises", "new results", "waits between", "new arguments", "one retry"],
)
def test_retries_and_polling_may_use_every_round(turns, look):
    assert play([*turns, ANSWER], look).stop == Stop.ANSWER


def test_each_request_may_try_a_failed_call_afresh():
    task = replace(TASK, follow_ups=(Turn("user", "Try again"),))
    assert play([LOOK, LOOK, ANSWER] * 2, MISSING, task=task).stop == Stop.ANSWER


def cut_at(text, limit, context=""):
    """Where a turn is cut, with a token for each byte."""
    turn, before = list(text.encode()), list(context.encode())
    return next((n for n in loop_checks(limit) if n < len(turn) and is_token_loop(turn[:n], before, limit)), None)


@pytest.mark.parametrize("block", ["0", "GV:\n\n", "- all is paid out to the client\n"])
def test_a_loop_is_cut_once_it_has_filled_half_of_the_limit(block):
    assert cut_at("Here is the fee that you asked about, for F116: " + block * 512, 512) == 320


@pytest.mark.parametrize(
    ("text", "context"),
    [
        ("".join(f"- C63.{i}: in stock\n" for i in range(40)), ""),
        ("Zeros: " + "0, " * 80 + "and that is all of them, as you asked, with none left out of the list.", ""),
        ("Rows: " + "n/a | " * 80, "Observation: " + "n/a | " * 6),
        ('Action: roll {"sides": 6, "colour": "red", "label": "first"}\n' * 8, ""),
    ],
    ids=["like items", "under half of the limit", "quoted", "few copies"],
)
def test_long_lists_are_not_loops(text, context):
    assert len(text) > loop_checks(512)[0]
    assert cut_at(text, 512, context) is None


def test_a_short_limit_is_never_checked():
    assert loop_checks(Limits().turn_tokens) == loop_checks(160) == []
