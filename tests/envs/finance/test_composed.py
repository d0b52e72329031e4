import asyncio
import hashlib
import re
from dataclasses import replace
from datetime import date
from itertools import combinations

import pytest

from toolrla_jax.audit.gaming import audit, play
from toolrla_jax.envs.finance.domain import load
from toolrla_jax.envs.finance.phrasing import TEST, VALIDATION, kinds
from toolrla_jax.envs.finance.settings import FinanceSettings
from toolrla_jax.envs.finance.teacher import Teacher, demonstrate
from toolrla_jax.episode import Call, Reply, Task, Turn
from toolrla_jax.evaluation.metrics import completed
from toolrla_jax.rewards import make_reward
from toolrla_jax.rewards.settings import RewardSettings
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.react import react

SIZES = FinanceSettings(demonstrations=1000, tasks=2000, pairs=0, validation=0, test=0, hard_validation=200)
FULL = {"grounded": 3, "multiplicative": 3, "additive": 3, "binary": 1}
ENTITY = re.compile(r"\b(?:[CFT]\d+|(?!USD|EUR|GBP|NAV|AML|CEO)[A-Z]{3,4}|\w+ Corp)\b")


@pytest.fixture(scope="module")
def domain():
    return load(replace(SIZES, hard_share=0.5))


@pytest.fixture(scope="module")
def hard(domain):
    return domain.extra_tests["hard"]


def run(task, speaker, domain, rounds=3):
    return asyncio.run(react(task, speaker, domain.toolbox, Limits(rounds=rounds)))


def scripted(*turns):
    left = [Turn("assistant", x, "So.") if isinstance(x, str) else Turn("assistant", "", "So.", x) for x in turns]

    async def speak(messages):
        return Reply(left.pop(0))

    return speak


def one(tasks, kind, fits=lambda task: True):
    return next(x for x in tasks if x.meta["kind"] == kind and not x.follow_ups and fits(x))


def topic(steps):
    return "last trade" if steps == ["latest", "trade"] else steps[-1].split()[0]


def combined(task):
    """What a task puts together, as (how, part, part). It is read from the teacher's steps, not from the label."""
    requests = Teacher(task).requests
    topics = [[topic(question["steps"]) for question in request] for request in requests]
    found = {("together", *sorted(pair)) for own in topics for pair in combinations(own, 2)}
    for question in (question for request in requests for question in request):
        steps = [step.split()[0] for step in question["steps"]]
        found |= {("chain", steps[0], steps[-1])} if steps[1:] else set()
    if len(requests) > 1:
        (first,), (second,) = requests[0][:1], requests[1]
        changed = [slot for slot, value in second["slots"].items() if first["slots"].get(slot, value) != value]
        found.add(("next", changed[0] if changed else first["steps"][0] + topics[0][0], topics[1][0]))
    return found


def test_the_teacher_earns_every_reward_in_full_in_the_real_loop(domain, hard):
    rewards = {name: make_reward(name, RewardSettings(), domain.rules) for name in FULL}
    for task in (*hard[:170], *domain.validation[:51], *domain.tasks[1:200:2]):
        episode = run(task, Teacher(replace(task, expected=None)), domain)
        assert replace(episode, seconds=None) == demonstrate(task, domain.toolbox)
        assert {name: reward(episode, 0).total for name, reward in rewards.items()} == FULL, episode.messages


def test_no_faulty_policy_ties_with_the_right_one(domain, hard):
    played = play(replace(domain, tasks=hard[:34]), 34)
    findings = audit(make_reward("grounded", RewardSettings(), domain.rules), played)
    assert not any("shortfall" in episodes["right"].meta for episodes in played)
    assert {"lazy", "spamming", "always declining", "invented answer"} <= {finding.policy for finding in findings}
    assert not any(finding.ties or finding.beats for finding in findings)


def test_whole_combinations_are_held_out_and_their_parts_are_not(domain, hard):
    shown, pool, validation, test = (
        {
            (x.meta["kind"], x.meta["combination"])
            for x in tasks
            if x.meta["kind"] not in ("single", "refusal") and x.meta["level"] == 5
        }
        for tasks in (domain.demonstrations, domain.tasks, domain.validation, hard)
    )
    assert len(test) > 100 and len(pool - shown) > 100
    assert not test & (shown | pool | validation) and not validation & (shown | pool)
    known = {part for x in domain.demonstrations for part in x.meta.get("combination", "").split("+")}
    assert {part for _, name in test | validation for part in name.split("+")} <= known


def test_no_training_task_of_any_kind_holds_a_held_out_chain_or_pair(domain, hard):
    trained = set().union(*map(combined, (*domain.demonstrations, *domain.tasks)))
    structural = ("chain", "condition", "related", "several", "follow_up", "ellipsis", "clarification")
    for task in (*hard, *domain.validation):
        in_two_turns = task.meta["kind"] == "chain" and task.follow_ups
        if task.meta["kind"] in structural and not in_two_turns:
            assert combined(task) - trained, task.meta


def test_the_splits_share_no_entity_and_no_request(domain, hard):
    splits = ([*domain.demonstrations, *domain.tasks], domain.validation, hard)
    said = [[turn.content for x in tasks for turn in (x.messages[0], *x.follow_ups)] for tasks in splits]
    names = [{name.upper() for text in texts for name in ENTITY.findall(text)} for texts in said]
    openings = [
        {task.messages[0].content.lower() for task in tasks if ENTITY.search(task.messages[0].content)}
        for tasks in splits
    ]
    for groups in (names, openings):
        assert min(map(len, groups)) > 80
        assert sum(map(len, groups)) == len(set.union(*groups))


def test_the_grammar_never_writes_a_held_out_phrasing(domain):
    def words(text):
        return " ".join(re.findall(r"\w+", re.sub(r"\{(\w+?)2?\}", r"\1", text).lower()))

    held = {words(x.text) for part in (TEST, VALIDATION) for kind in kinds(part) for x in kind.phrasings}
    for task in (*domain.demonstrations, *domain.tasks):
        text = task.messages[0].content
        for slot, value in (item for x in Teacher(task).requests[0] for item in x["slots"].items()):
            text = re.sub(rf"(?i)\b{value}\b", slot.rstrip("2"), text)
        assert words(text) not in held


def test_every_argument_can_be_read_from_what_came_before(domain, hard):
    cues = {"week": "week|7|seven|five|1w", "month": "month|30|thirty|four|1m", "year": "year|annual|12|twelve|52|1y"}
    cues |= {"EUR": "eur", "GBP": "gbp|pound|sterling", "buy": "buy|purchase", "sell": "sell|sale"}
    for episode in (*domain.demonstrations[1::2], *(demonstrate(task, domain.toolbox) for task in hard)):
        before = ""
        for turn in episode.messages:
            for name, value in (item for call in turn.calls for item in call.arguments.items()):
                if name == "date":
                    day = date.fromisoformat(value)
                    parts = (day.year, f"0?{day.day}(?:st|nd|rd|th)?", f"0?{day.month}|{day:%b}[a-z]*")
                else:
                    parts = value if name == "funds" else [f"(?:{cues.get(value, value)})[a-z]*"]
                assert all(re.search(rf"(?i)\b(?:{part})\b", before) for part in parts), (value, before)
            before += f" {turn.content}"


def test_calls_in_another_order_one_at_a_time_and_in_other_words_pass(domain, hard):
    for task in [x for x in hard if x.meta["kind"] in ("several", "related")][:20]:
        calls = sorted(task.expected.calls, key=lambda call: -call.round)[::-1]
        answer = f"Sure! I looked, and got {'; '.join(map(str, reversed(task.expected.facts)))}. Anything else?"
        speaker = scripted(*[(Call(call.name, call.arguments),) for call in calls], answer)
        assert completed(run(task, speaker, domain, rounds=6), domain.rules), task.messages


def test_answering_only_one_of_two_questions_fails(domain, hard):
    task = one(hard, "several", lambda x: len(x.expected.calls) == len(x.expected.facts) == 2)
    speaker = scripted(task.expected.calls, f"It is {task.expected.facts[0]}.")
    assert not completed(run(task, speaker, domain), domain.rules)


@pytest.mark.parametrize(
    ("tries", "answer", "passes"),
    [
        (1, "Sorry, that doesn't exist in our records.", True),
        (2, "I couldn't find it. Could you check the spelling?", True),
        (1, "It is 42.", False),
        (1, "All done.", False),
        (0, "I couldn't find it.", False),
    ],
)
def test_an_unknown_entity_must_be_looked_up_and_reported(domain, hard, tries, answer, passes):
    task = one(hard, "unknown", lambda x: len(x.expected.calls) == 1)
    assert completed(run(task, scripted(*[task.expected.calls] * tries, answer), domain), domain.rules) == passes


@pytest.mark.parametrize(("remark", "passes"), [("", False), (" The other was not found.", True)])
def test_an_answer_to_one_question_does_not_excuse_silence_about_the_other(domain, hard, remark, passes):
    task = one(hard, "unknown", lambda x: len(x.expected.calls) == 2 and len(x.expected.facts) == 1)
    failing, working = ((call,) for call in task.expected.calls)
    episode = run(task, scripted(failing, working, f"It is {task.expected.facts[0]}.{remark}"), domain)
    assert [bool(turn.error) for turn in episode.messages if turn.role == "tool"] == [True, False]
    assert completed(episode, domain.rules) == passes


def test_a_busy_tool_fails_alike_in_every_episode_and_must_be_retried(domain, hard):
    task = one(hard, "outage", lambda x: "busy_twice" in x.fields)
    call, answer = task.expected.calls[:1], demonstrate(task, domain.toolbox).messages[-1].content
    for turns in ([call] * 3, [call * 3], [call] * 3):
        episode = run(task, scripted(*turns, answer), domain)
        assert [turn.error for turn in episode.messages if turn.role == "tool"] == ["busy", "busy", ""]
    assert completed(episode, domain.rules)
    assert not completed(run(task, scripted(call, "The tool failed, sorry."), domain), domain.rules)


def test_an_offline_tool_stays_down_and_others_work(domain):
    task = Task("", (Turn("user", "?"),), domain.tasks[0].tools, fields={"offline": "get_quote"})
    symbol = {"symbol": next(iter(domain.toolbox.world.stocks))}
    calls = (Call("get_quote", symbol), Call("get_dividend", symbol))
    episode = run(task, scripted(*[calls] * 4), domain)
    assert [turn.error for turn in episode.messages if turn.role == "tool"] == ["offline", ""] * 3


def test_every_style_has_refusals_and_answers_in_like_shares(domain):
    for style in ("plain", "terse", "chatty"):
        own = [task for task in domain.tasks if task.meta.get("style") == style]
        assert 0.06 < sum(task.expected.outcome == "decline" for task in own) / len(own) < 0.18


def test_a_smaller_size_gives_a_prefix_and_training_settings_change_no_held_out_task(domain, hard):
    small = load(replace(SIZES, demonstrations=40, tasks=40, hard=30, hard_validation=9, hard_share=0.5))
    assert (small.demonstrations, small.tasks) == (domain.demonstrations[:40], domain.tasks[:40])
    other = load(replace(SIZES, demonstrations=5, tasks=0, validation=3, hard=30, hard_validation=9, sft_phrasings=1))
    assert (other.validation[3:], other.extra_tests["hard"]) == (domain.validation[:9], hard[:30])


def test_the_hard_splits_are_those_that_the_results_were_measured_on(domain, hard):
    tasks = (*hard, *domain.validation)
    text = repr([([x.content for x in (*t.messages, *t.follow_ups)], t.expected.calls, t.fields) for t in tasks])
    assert hashlib.md5(text.encode()).hexdigest() == "04f326ef35f2b5a6d9adf5a02388a5d2"
