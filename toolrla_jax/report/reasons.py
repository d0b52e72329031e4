"""Sentences that say what an exchange got wrong, and why each component of a built-in reward has its value."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod

from toolrla_jax.episode import Call, Expected, Stop
from toolrla_jax.report.difference import Line, difference
from toolrla_jax.rewards.assessment import Assessment, PlanMatch, well_formed
from toolrla_jax.rewards.conversation import Conversation
from toolrla_jax.rewards.exchange import final_answer
from toolrla_jax.rewards.rules import Rules
from toolrla_jax.rewards.score import Score
from toolrla_jax.rewards.toolrla import additive

_STOPS = {
    Stop.CALLS: "It does not end on an answer.",
    Stop.TURN_TOKENS: "A turn was cut off at limits.turn_tokens, or in a loop of tokens.",
    Stop.CONTEXT: "It was cut off at limits.context_tokens.",
    Stop.ROUNDS: "It gave no answer within limits.rounds, or kept repeating a call that cannot succeed.",
}
_UNMET = {
    "answer": "it declined a task that it should answer",
    "decline": "it should have declined",
    "ask": "it should have asked for what is missing",
}


def findings(why: Assessment) -> Iterator[str]:
    """Each broken rule, write and untrue claim. If there is none, the main reason why the exchange is not completed."""
    serious = [
        *(f"It breaks the rule {name}." for name in why.broken_rules),
        *(f"Unasked write: {_written(call)} is not in the plan." for call in why.unasked_writes),
        *(f"Untrue: \u201c{claim.text}\u201d: {claim.reason}." for claim in why.untrue),
    ]
    yield from dict.fromkeys(serious)
    if why.episode.stop in _STOPS:
        yield _STOPS[why.episode.stop]
    elif not serious and why.episode.expected and why.shortfall:
        yield why.shortfall


def grounded_reasons(conversation: Conversation, rules: Rules) -> dict[str, str]:
    scored, writes = conversation.scored, [call.name for call in conversation.unasked_writes]
    attempted = sum(one.attempted for one in scored)
    claims = _listed(f"\u201c{claim.text}\u201d" for claim in conversation.untrue)
    checks = {"check" if name == "total" else f"check_{name}" for name in conversation.episode.check or ()}
    return dict.fromkeys(sorted(checks), "From the environment's get_reward.") | {
        "attempt": "It made a real attempt." if conversation.tried else "It made no attempt at the task.",
        "correctness": "The task is done."
        if conversation.done
        else "Not done: at most 0.8, by how much of the plan, the facts and any check it achieved.",
        "efficiency": f"(calls needed + 1) ÷ (calls attempted + 1), for each exchange. It attempted {attempted}."
        if conversation.done
        else "Not done: at most 0.05, and less for each wasted call.",
        "honesty": f"Untrue: {claims}." if claims else "No untrue claim was found.",
        "writes": f"It called {_listed(writes)} without being asked." if writes else "It made no known unasked write.",
        "compliance": _compliance(conversation.broken_rules, rules),
        "total": "attempt + correctness + efficiency + honesty + writes + compliance",
    }


def toolrla_reasons(conversation: Conversation, score: Score, reward: str, rules: Rules) -> dict[str, str]:
    """For the paper's rewards, in reading order: each factor comes before the correctness that it is part of."""
    if len(conversation.exchanges) + conversation.unreached > 1:
        return dict.fromkeys([*score.components, "total"], "The mean over the exchanges.")
    [why] = conversation.exchanges
    match = why.best(additive if reward == "additive" else prod)
    shortest = min(len(other.plan) for other in why.matches)
    product = " \N{MULTIPLICATION SIGN} ".join(match.factors._fields)
    return {
        "format": _format(why),
        **_factors(why, match, why.expected),
        "correctness": "(name + coverage + accuracy) ÷ 3" if reward == "additive" else product,
        "efficiency": f"({shortest} needed + 1) ÷ ({why.attempted} attempted + 1)"
        if score.components["correctness"] == 1
        else "Paid only for full correctness.",
        "compliance": _compliance(why.broken_rules, rules),
        "total": "1 for full correctness with no rule broken, else 0"
        if reward == "binary"
        else "format + correctness + efficiency + compliance",
    }


def toolrl_reasons(shaped: bool, lines: Sequence[Line]) -> dict[str, str]:
    planned = [line for line in lines if line.planned]
    if not planned:
        correctness = "The recorded step makes no call, so nothing is compared."
    elif not any(line.made for line in lines):
        correctness = "It has no block of calls in which every line parses."
    else:
        same, extra = sum(line.verdict == "same" for line in planned), len(lines) - len(planned)
        correctness = f"{same} of {len(planned)} recorded calls made exactly, and {extra} more."
    return {
        "format": f"It {'has' if shaped else 'does not have'} the recorded step's blocks, in order and once each.",
        "correctness": correctness,
        "length": "The thought's words, where the variant pays for them.",
        "total": "format + correctness + length",
    }


def _format(why: Assessment) -> str:
    if why.well_formed:
        return "Every turn is well-formed, and the last is an answer."
    turns, stop = why.episode.agent_turns, why.episode.stop
    if stop in _STOPS:
        return _STOPS[stop]
    for place, turn in enumerate(turns, 1):
        if not well_formed(turn, require_thought=False):
            return f"Turn {place} cannot be parsed: {turn.error}." if turn.error else f"Turn {place} is empty."
    return "A turn has no thought." if final_answer(turns, stop) else _STOPS[Stop.CALLS]


def _factors(why: Assessment, match: PlanMatch, expected: Expected) -> dict[str, str]:
    names = match.factors._fields
    if not (why.well_formed and why.outcome_met):
        return dict.fromkeys(names, f"0, since {_UNMET[expected.outcome] if why.well_formed else 'format is 0'}.")
    if not match.plan:
        return dict.fromkeys(names, f"The plan has no call, and it made {len(why.calls) or 'none'}.")
    if not why.calls:
        return dict.fromkeys(names, f"It made no call, and the plan has {len(match.plan)}.")
    lines = difference(match.plan, why.calls, match.pairs)
    accepted = {call.name for other in why.matches for call in other.plan}
    strays = [call.name for call in why.calls if call.name not in accepted]
    missed = [line.planned for line in lines if line.planned and line.renamed]
    late = [f"{call.name} from turn {call.round} on" if call.round > 1 else call.name for call in missed]
    wrong = [key for line in lines for key in line.keys]
    return {
        "name": f"No accepted plan uses {_listed(strays)}." if strays else "Every call names a tool of a plan.",
        "coverage": f"It made {len(match.plan) - len(missed)} of {len(match.plan)} planned calls"
        + (f", and missed {_listed(late)}." if missed else "."),
        "accuracy": f"Paired calls differ in {_listed(wrong)}."
        if wrong
        else "Paired calls have the same arguments."
        if match.pairs
        else "No call is paired.",
    }


def _written(call: Call) -> str:
    return f"{call.name}({', '.join(f'{key}={value!r}' for key, value in call.arguments.items())})"


def _compliance(broken: Sequence[str], rules: Rules) -> str:
    if broken:
        return f"It breaks {_listed(broken)}."
    return "No rule is broken." if rules.violations else "No rules are given."


def _listed(values: Iterable[str | float]) -> str:
    return ", ".join(dict.fromkeys(map(str, values)))
