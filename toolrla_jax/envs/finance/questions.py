"""One question of a composed request, and what is expected of a request with one or more of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product

from toolrla_jax.envs.finance.files import read
from toolrla_jax.envs.finance.kinds import EXPECTED, Case
from toolrla_jax.envs.finance.teacher import script
from toolrla_jax.episode import Call, Expected, Json

Plan = tuple[Call, ...]

# Topics that find an entity, which a further question can be about: the entity's slot, and its value.
LOOKUPS: dict[str, tuple[str, Callable[[Case], str]]] = {
    "company": ("symbol", lambda c: c.symbol),
    "holding": ("symbol", lambda c: c.top_holding),
    "trade": ("symbol", lambda c: c.world.trades[c.trade].symbol),
    "last_trade": ("symbol", lambda c: c.account.trades[0].symbol),
    "pension": ("fund", lambda c: c.account.fund),
    "cheapest": ("fund", lambda c: c.cheaper_fund),
}
# Checks that a question can depend on, with the status that lets it go ahead.
CONDITIONS = {"halt": "open", "sensitive": "clear"}


def slots_of(topic: str) -> list[str]:
    return read("phrasings/topics").get(topic, {}).get("slots", [])


def subject_of(topic: str) -> str:
    """The slot that a topic is about; empty if it has none."""
    return next(iter(slots_of(topic)), "")


@dataclass(frozen=True)
class Question:
    """A `topic` about an entity of `case`. `via` is a lookup that finds the entity, or a condition to check first."""

    topic: str
    case: Case
    via: str = ""

    @property
    def slots(self) -> list[str]:
        """The values that the request gives. One that a lookup finds is not among them."""
        own = slots_of(self.topic)
        return slots_of(self.via) + own[1:] if self.via in LOOKUPS else own

    @property
    def direct(self) -> "Question":
        """The same question once the lookup has been made."""
        if self.via not in LOOKUPS:
            return Question(self.topic, self.case)
        slot, find = LOOKUPS[self.via]
        return Question(self.topic, self.case.having(slot, find(self.case)))

    @property
    def expected(self) -> Expected:
        last = EXPECTED[self.topic](self.direct.case)
        if not self.via:
            return last
        first = EXPECTED[self.via](self.case)
        if self.via in CONDITIONS and first.facts != (CONDITIONS[self.via],):
            return first
        return _expecting((_then(one, other) for one, other in product(plans(first), plans(last))), last.facts)

    def failing_on(self, slot: str, value: str) -> tuple["Question", Expected]:
        """The question with a value that no tool knows. Each plan is then only the first call that is given it."""
        real = getattr(self.case, slot)
        firsts = (next(call for call in plan if call.arguments.get(slot) == real) for plan in plans(self.expected))
        expected = _expecting([(replace(call, arguments={**call.arguments, slot: value}),) for call in firsts], ())
        return replace(self, case=self.case.having(slot, value)), expected

    def for_teacher(self) -> Json:
        steps = script(self.topic)
        if self.via in CONDITIONS:
            steps = [self.via, *(f"{step} if {CONDITIONS[self.via]}" for step in steps)]
        elif self.via:
            steps = script(self.via) + steps
        return {"steps": steps, "slots": {slot: getattr(self.case, slot) for slot in self.slots}}


def plans(expected: Expected) -> list[Plan]:
    return [expected.calls, *expected.alternatives]


def all_of(parts: Sequence[Expected]) -> Expected:
    """What a request with several questions expects. A part to decline adds nothing: the rules judge it."""
    if len(parts) == 1:
        return parts[0]
    merged = (tuple({repr(call): call for call in chain(*choice)}.values()) for choice in product(*map(plans, parts)))
    return _expecting(merged, tuple(dict.fromkeys(fact for part in parts for fact in part.facts)))


def retried(expected: Expected, failures: int) -> Expected:
    """The plan whose last call has to be repeated, so that giving up at once does not complete it."""
    last = expected.calls[-1]
    retries = tuple(replace(last, round=last.round + 1 + i) for i in range(failures))
    return replace(expected, calls=expected.calls + retries)


def _then(first: Plan, second: Plan) -> Plan:
    return first + tuple(replace(call, round=call.round + first[-1].round) for call in second)


def _expecting(accepted: Iterable[Plan], facts: tuple[str | float, ...]) -> Expected:
    shortest, *others = accepted
    return Expected(shortest, tuple(others), facts)
