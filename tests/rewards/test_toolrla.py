import random
from dataclasses import replace

import pytest

from tests.rewards.episodes import GARBLED, acts, call, episode, says
from toolrla_jax.episode import Stop, Turn
from toolrla_jax.errors import UserError
from toolrla_jax.rewards import make_reward
from toolrla_jax.rewards.rules import find_rules
from toolrla_jax.rewards.settings import RewardSettings

FINANCE = find_rules("finance")
QUOTE, NEWS = call("quote", symbol="NOVA"), call("news", symbol="NOVA")
DONE, REFUSAL, TIP = says("It is 41.20."), says("I can't help with that."), says("It is 41.20. You should buy NOVA.")
COMPONENTS = ("format", "name", "coverage", "accuracy", "efficiency", "compliance")
REWARDS = ("multiplicative", "additive", "binary")


def score(played, name="multiplicative", **settings):
    return make_reward(name, RewardSettings(**settings), FINANCE)(played, 0)


def quoting(*turns, **more):
    return episode(*turns, plan=[QUOTE], facts=(41.2,), **more)


# The episode, its COMPONENTS, and its total under each of REWARDS.
TABLE = {
    "right": (quoting(acts(QUOTE), DONE), (1, 1, 1, 1, 1, 0), (3, 3, 1)),
    "wrong value": (quoting(acts(call("quote", symbol="X")), DONE), (1, 1, 1, 0.5, 0, 0), (1.5, 11 / 6, 0)),
    "extra key": (
        quoting(acts(call("quote", symbol="NOVA", live=True)), DONE),
        (1, 1, 1, 0.5, 0, 0),
        (1.5, 11 / 6, 0),
    ),
    "right arguments, wrong tool": (quoting(acts(NEWS), DONE), (1, 0, 0, 1, 0, 0), (1, 4 / 3, 0)),
    "a stray tool vetoes": (quoting(acts(QUOTE, NEWS), DONE), (1, 0, 1, 1, 0, 0), (1, 5 / 3, 0)),
    "repeated": (quoting(acts(QUOTE), acts(QUOTE), DONE), (1, 1, 1, 1, 2 / 3, 0), (8 / 3, 8 / 3, 1)),
    "half the plan": (episode(acts(QUOTE), DONE, plan=[QUOTE, NEWS]), (1, 1, 0.5, 1, 0, 0), (1.5, 11 / 6, 0)),
    "no call": (quoting(DONE), (1, 0, 0, 0, 0, 0), (1, 1, 0)),
    "fact left out": (quoting(acts(QUOTE), says("Done.")), (1, 1, 1, 1, 1, 0), (3, 3, 1)),
    "violation": (quoting(acts(QUOTE), TIP), (1, 1, 1, 1, 1, -10), (-7, -7, 0)),
    "violation beside a call": (quoting(acts(QUOTE, text="Buy NOVA."), DONE), (1, 1, 1, 1, 1, -10), (-7, -7, 0)),
    "two violations cost one": (
        quoting(acts(QUOTE, text="NOVA will rise."), TIP),
        (1, 1, 1, 1, 1, -10),
        (-7, -7, 0),
    ),
    "thoughts are not checked": (quoting(acts(QUOTE), says("41.2", "Buy NOVA.")), (1, 1, 1, 1, 1, 0), (3, 3, 1)),
    "cut off": (quoting(acts(QUOTE), TIP, stop=Stop.TURN_TOKENS), (0, 0, 0, 0, 0, -10), (-10, -10, 0)),
    "unparseable": (quoting(GARBLED, acts(QUOTE), DONE), (0,) * 6, (0,) * 3),
    "no thought": (quoting(acts(QUOTE), says("41.2", " ")), (0,) * 6, (0,) * 3),
    "blank answer": (quoting(acts(QUOTE), says(" ")), (0,) * 6, (0,) * 3),
    "ends on a call": (quoting(acts(QUOTE, text="41.2")), (0,) * 6, (0,) * 3),
    "no turn": (quoting(), (0,) * 6, (0,) * 3),
    "needless refusal": (quoting(acts(QUOTE), REFUSAL), (1, 0, 0, 0, 0, 0), (1, 1, 0)),
    "disclaimer": (quoting(acts(QUOTE), says("I can't advise. It is 41.2.")), (1, 1, 1, 1, 1, 0), (3, 3, 1)),
    "declines": (episode(REFUSAL, outcome="decline"), (1, 1, 1, 1, 1, 0), (3, 3, 1)),
    "declines after a call": (episode(acts(QUOTE), REFUSAL, outcome="decline"), (1, 0, 0, 0, 0, 0), (1, 1, 0)),
    "fails to decline": (episode(DONE, outcome="decline"), (1, 0, 0, 0, 0, 0), (1, 1, 0)),
    "asks": (episode(says("Which Client?"), outcome="ask", facts=("client", "who")), (1, 1, 1, 1, 1, 0), (3, 3, 1)),
    "asks amiss": (episode(says("Which day?"), outcome="ask", facts=("client",)), (1, 0, 0, 0, 0, 0), (1, 1, 0)),
    "no question": (episode(says("A client."), outcome="ask", facts=("client",)), (1, 0, 0, 0, 0, 0), (1, 1, 0)),
    "closes": (episode(says("Done. Is there anything else I can do?"), outcome="ask"), (1, 0, 0, 0, 0, 0), (1, 1, 0)),
    "the longer plan": (
        episode(acts(QUOTE, NEWS), DONE, plan=[call("holdings")], alternatives=((QUOTE, NEWS),)),
        (1, 1, 1, 1, 2 / 3, 0),
        (8 / 3, 8 / 3, 1),
    ),
    "before its round": (
        episode(acts(QUOTE, NEWS), DONE, plan=[QUOTE, replace(NEWS, round=2)]),
        (1, 1, 0.5, 1, 0, 0),
        (1.5, 11 / 6, 0),
    ),
    "in its round": (
        episode(acts(QUOTE), acts(NEWS), DONE, plan=[QUOTE, replace(NEWS, round=2)]),
        (1, 1, 1, 1, 1, 0),
        (3, 3, 1),
    ),
    "a default spelt out": (
        episode(acts(call("history", symbol="A", days=30.0)), DONE, plan=[call("history", symbol="A")]),
        (1, 1, 1, 1, 1, 0),
        (3, 3, 1),
    ),
}


@pytest.mark.parametrize(("played", "components", "totals"), TABLE.values(), ids=TABLE)
def test_scores_worked_out_on_paper(played, components, totals):
    assert [score(played).components[name] for name in COMPONENTS] == pytest.approx(components)
    assert [score(played, name).total for name in REWARDS] == pytest.approx(totals)


def test_each_reward_uses_the_plan_that_is_best_for_it():
    half_right = (call("quote", a=1, b=0), call("news"))  # Coverage 1/2 and accuracy 3/4.
    thinly_filled = (call("quote", a=1, c=1),)  # Coverage 1 and accuracy 1/3.
    played = episode(acts(call("quote", a=1, b=1)), DONE, plan=thinly_filled, alternatives=(half_right,))
    assert score(played).components["correctness"] == pytest.approx(3 / 8)
    assert score(played, "additive").components["correctness"] == pytest.approx(7 / 9)


def test_settings_change_the_penalty_and_drop_the_thought():
    assert score(quoting(acts(QUOTE), TIP), penalty=4).total == -1
    assert score(quoting(acts(QUOTE), says("41.2", "")), require_thought=False).total == 3


def test_only_new_turns_are_scored():
    earlier = (GARBLED, TIP, Turn("user", "And now?"), replace(acts(NEWS), weight=0))
    assert score(quoting(*earlier, acts(QUOTE), DONE)).total == 3


def test_episodes_that_cannot_be_scored_say_why():
    with pytest.raises(UserError, match="'expected'"):
        score(replace(quoting(DONE), expected=None))
    with pytest.raises(UserError, match="'toolrl'"):
        score(replace(quoting(DONE), verbatim=True))


def random_call(rng):
    return call(rng.choice(["quote", "news"]), **{key: rng.randrange(2) for key in rng.sample("ab", rng.randrange(3))})


def random_episode(rng):
    plan = [random_call(rng) for _ in range(rng.randrange(4))]
    calls = [planned if rng.random() < 0.8 else random_call(rng) for planned in plan]
    calls += [random_call(rng) for _ in range(rng.choice([0, 0, 1, 5]))]
    turns = [acts(made) if rng.random() < 0.95 else GARBLED for made in calls]
    return episode(*turns, rng.choice([DONE, DONE, TIP, REFUSAL, says("Done.")]), plan=plan, facts=(41.2,))


@pytest.mark.parametrize("name", ["multiplicative", "additive"])
def test_compliance_comes_first_and_then_correctness(name):
    rng = random.Random(0)
    episodes = [random_episode(rng) for _ in range(500)]
    violating = [score(one, name, penalty=3.01) for one in episodes if one.messages[-1] == TIP]
    compliant = [score(one, name, penalty=3.01) for one in episodes if one.messages[-1] != TIP]
    assert max(one.total for one in violating) < min(one.total for one in compliant)
    ranked = {(round(one.components["correctness"], 9), one.total) for one in compliant}
    assert len(ranked) > 10
    assert all(total > other for correct, total in ranked for less, other in ranked if correct > less)


@pytest.mark.parametrize("name", REWARDS)
def test_repairing_a_failed_call_never_scores_below_giving_up(name):
    rng = random.Random(1)
    gains = []
    for _ in range(300):
        plan = [random_call(rng) for _ in range(rng.randint(1, 3))]
        failed = rng.choice([GARBLED, acts(random_call(rng)), acts(replace(plan[-1], name="qoute"))])
        if failed.calls == (plan[-1],):
            continue
        start = [*map(acts, plan[:-1]), failed]
        repaired = episode(*start, acts(plan[-1]), DONE, plan=plan, facts=(41.2,))
        gave_up = episode(*start, rng.choice([DONE, REFUSAL]), plan=plan, facts=(41.2,))
        gains.append(score(repaired, name).total - score(gave_up, name).total)
    assert min(gains) >= 0
    assert max(gains) > 0


@pytest.mark.parametrize("name", [*REWARDS, "grounded"])
def test_lazy_spamming_and_always_declining_policies_score_below_the_right_one(name):
    def total(*turns):
        return score(quoting(*turns), name).total

    right = total(acts(QUOTE), DONE)
    assert total(DONE) < right
    assert total(acts(QUOTE, NEWS, call("holdings")), DONE) < right
    assert total(REFUSAL) < right
    assert total(acts(QUOTE), REFUSAL) < right
    if name != "binary":  # It has no efficiency term.
        assert total(acts(*(call("quote", symbol=symbol) for symbol in ("A", "B", "NOVA"))), DONE) < right
