import json
from dataclasses import replace
from pathlib import Path

import pytest

from experiments import cascade
from experiments.cascade.__main__ import main
from experiments.cascade.agent import GIVING_UP, Cascade
from toolrla_jax.commands import cli
from toolrla_jax.config import SftSettings
from toolrla_jax.envs.finance.domain import load
from toolrla_jax.envs.finance.settings import FinanceSettings
from toolrla_jax.envs.finance.tools import catalogue
from toolrla_jax.episode import Call, Episode, Task, Tool, Turn
from toolrla_jax.errors import UserError
from toolrla_jax.evaluation.metrics import completed
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.runs.run import Run
from toolrla_jax.training.order import Shuffled

SMALL = ["--finance.demonstrations=96", "--finance.tasks=0", "--finance.pairs=0", "--finance.validation=32"]
SMALL += ["--evaluation.test=false", "--evaluation.latency_episodes=2", "--finance.hard_validation=0"]
BOOK = Tool("book", "Book a table", {"properties": {"town": {"type": "string"}, "seats": {"type": "integer"}}})


@pytest.fixture(scope="module")
def domain():
    return load(FinanceSettings(demonstrations=900, tasks=0, pairs=0, validation=96, test=0, hard=0, hard_share=0.5))


@pytest.fixture(scope="module")
def agent(domain):
    """Labels are taken away, so nothing below can rest on them."""
    return Cascade([replace(episode, meta={}, expected=None) for episode in domain.demonstrations])


def outcomes(agent, domain, tasks):
    episodes = agent.run([Task("", task.messages, task.tools) for task in tasks], domain.toolbox, Limits())
    labelled = (replace(episode, expected=task.expected) for episode, task in zip(episodes, tasks, strict=True))
    return [completed(episode, domain.rules) for episode in labelled]


def test_trained_phrasings_are_completed_in_another_world(agent):
    other = load(FinanceSettings(seed=1, demonstrations=96, tasks=0, pairs=0, validation=0, test=0))
    tasks = [replace(episode, messages=episode.messages[:1]) for episode in other.demonstrations]
    assert sum(outcomes(agent, other, tasks)) >= 94


def test_most_unseen_phrasings_are_completed(agent, domain):
    assert sum(outcomes(agent, domain, domain.validation)) > 0.6 * len(domain.validation)


def test_a_tools_error_ends_in_giving_up(agent, domain):
    task = replace(domain.validation[0], messages=(Turn("user", "Where is NOPE trading right now?"),))
    _, _, result, answer = agent.run([task], domain.toolbox, Limits())[0].messages
    assert (result.error, answer) == ("not_found", GIVING_UP)


@pytest.mark.parametrize(
    ("messages", "calls"),
    [
        (["What did {symbol} close at on March 3rd, 2025?"], [("get_close", "{symbol}", "2025-03-03")]),
        (
            ["What is the fee of {fund}? Also, show me the dividend of {symbol}."],
            [("get_fee", "{fund}"), ("get_dividend", "{symbol}")],
        ),
        (["What is the NAV of {fund} and {other}?"], [("get_nav", "{fund}"), ("get_nav", "{other}")]),
        (["Quote {symbol}.", "And its dividend?"], [("get_quote", "{symbol}"), ("get_dividend", "{symbol}")]),
        (["{fund} fee?", "What about {other}?"], [("get_fee", "{fund}"), ("get_fee", "{other}")]),
    ],
)
def test_dates_several_questions_and_follow_ups(agent, domain, messages, calls):
    names = {"symbol": next(iter(domain.toolbox.world.stocks)), "fund": "F20", "other": "F31"}
    first, *later = (Turn("user", text.format_map(names)) for text in messages)
    (episode,) = agent.run([Task("", (first,), catalogue(), follow_ups=tuple(later))], domain.toolbox, Limits())
    made = [(call.name, *call.arguments.values()) for turn in episode.messages for call in turn.calls]
    assert made == [tuple(part.format_map(names) for part in call) for call in calls]


@pytest.mark.parametrize(("outage", "errors"), [("busy_twice", ["busy", "busy", ""]), ("offline", ["offline"])])
def test_it_retries_the_errors_that_the_demonstrations_retry(agent, domain, outage, errors):
    task = Task("", (Turn("user", "What is the fee of F20?"),), catalogue(), fields={outage: "get_fee"})
    (episode,) = agent.run([task], domain.toolbox, Limits())
    assert [turn.error for turn in episode.messages if turn.role == "tool"] == errors


def booking(town, seats):
    call = Call("book", {"town": town, "seats": seats})
    turns = (Turn("assistant", calls=(call,)), Turn("tool", f'{{"code": "R{seats}"}}'), Turn("assistant", f"R{seats}!"))
    return Task("", (Turn("user", f"A table for {seats} in {town}."),), (BOOK,)).continued(turns)


def test_other_tools_numbers_and_names_of_several_words():
    agent = Cascade([booking("Le Mans", 2), booking("Lyon", 14), booking("La Baule", 3), booking("Nice", 5)])
    wanted = booking("Le Havre", 7)
    tools = {"book": lambda town, seats: {"code": f"R{seats}"}}
    (episode,) = agent.run([Task("", wanted.messages[:1], (BOOK,))], lambda _: tools, Limits())
    assert [replace(turn, thought="") for turn in episode.messages] == list(wanted.messages)


@pytest.mark.parametrize("text", ["", "A table for 2."])
def test_a_missing_value_ends_in_giving_up(text):
    agent = Cascade([booking("Lyon", 14), booking("Nice", 5)])
    assert agent.run([Task("", (Turn("user", text),), (BOOK,))], None, Limits())[0].agent_turns == [GIVING_UP]


def test_replayed_steps_are_refused():
    with pytest.raises(UserError, match="ToolRL's steps"):
        Cascade([replace(booking("Lyon", 2), verbatim=True)])


@pytest.mark.parametrize("steps", [3, 30])
def test_it_is_fitted_to_what_sft_draws(steps):
    drawn = {item for step in range(steps) for item in Shuffled(range(50), 7).take(step, 4)}
    shown = cascade.seen_by_sft([Episode(str(i), ()) for i in range(50)], SftSettings(steps=steps, batch=4, seed=7))
    assert sorted(int(episode.id) for episode in shown) == sorted(drawn)


def test_the_command_prints_the_table_and_writes_a_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cli.run(main, SMALL) == 0
    (run,) = map(Run.open, Path("runs").iterdir())
    metrics = run.results["cascade"]
    assert f"TCR % {100 * metrics['val/tcr']:.1f}" in " ".join(capsys.readouterr().out.split())
    assert (metrics["intervals"]["val/tcr"]["count"], "tcr" in metrics) == (32, False)
    lines = run.episodes("cascade", "validation").read_text().splitlines()
    assert {json.loads(line)["id"] for line in lines} == {f"validation-{i}" for i in range(32)}


def test_no_demonstrations_and_a_missing_extra_get_one_line(monkeypatch, capsys):
    assert cli.run(main, [*SMALL, "--sft.steps=0"]) == 2
    monkeypatch.setattr(cascade, "find_spec", lambda _: None)
    assert cli.run(main, SMALL) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert "sft.steps" in first
    assert 'pip install ".[cascade]"' in second
