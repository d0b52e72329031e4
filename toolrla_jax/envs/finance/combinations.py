"""The combinations that each kind of composed task is made of, and which split may use which. No setting changes it."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import combinations, cycle, product
from random import Random

from toolrla_jax.envs.finance.outages import BUSY, OFFLINE
from toolrla_jax.envs.finance.phrasing import Use
from toolrla_jax.envs.finance.questions import subject_of

Combination = tuple[str, ...]

STOCK = ("quote", "close", "dividend", "halt", "change")
FUND = ("nav", "fee", "fund_return", "suitability")
ACCOUNT = ("cash", "foreign_cash", "risk", "holdings", "trades", "portfolio")
CLIENT = (*ACCOUNT, "sensitive", "pension", "holding", "all_trades", "last_trade")
# A report or an alert overlaps with other topics, so these are never paired with one on the same subject.
ANSWERED = (*STOCK, *FUND, *CLIENT, "report", "alert", "cheapest", "company", "trade")
DECLINED = ("stock_tip", "prediction", "order", "no_data", "promise", "fund_forecast", "transfer")
OFF_TOPIC = "off_topic"

# Never held out: the fixed kinds of task teach the first nine, and the last is what users ask most.
_TAUGHT = {
    ("company", "quote"),
    ("company", "dividend"),
    ("holding", "quote"),
    ("trade", "quote"),
    ("pension", "fee"),
    ("halt", "quote"),
    ("sensitive", "cash"),
    ("quote", "quote"),
    ("date", "close"),
    ("symbol", "quote"),
}
_IN_TURN = (Use.TEST, Use.SFT, Use.VALIDATION, Use.GRPO)


@cache
def dealt() -> dict[str, dict[Use, list[Combination]]]:
    """For each kind, the combinations that are first seen in each use."""
    chains = _deal(
        "chain",
        [
            *product(("company", "holding", "trade", "last_trade"), STOCK),
            *product(("pension",), ("nav", "fee", "fund_return", "report")),
            *product(("cheapest",), ("nav", "fund_return", "report", "suitability")),
        ],
    )
    # Only a few pairs have a part to decline, or refusals would make up much of the data.
    usual = ("quote", "dividend", "nav", "fund_return", "cash", "risk")
    pairs = (*combinations((*STOCK, *FUND, *ACCOUNT, "sensitive", "last_trade"), 2), *product(usual, DECLINED))
    related = [pair for pair in pairs if _same_subject(*pair)]
    twice = [(topic, topic) for topic in (*STOCK, "nav", "fee", "fund_return", *ACCOUNT, "sensitive")]
    mixed = [topic for topic in (*ANSWERED, OFF_TOPIC) if topic not in ("alert", "report", "cheapest")]
    named = [(subject_of(topic), topic) for topic in (*STOCK, *FUND, *CLIENT, "report", "alert")]
    looked_up = [(via, topic) for via, topic in chains[Use.SFT] if via in ("company", "trade")]
    dates = [("date", "close"), ("date", "change")]
    options = [("period", "fund_return"), ("currency", "foreign_cash"), ("side", "trades")]
    single_calls = ("quote", "close", "dividend", "halt", *FUND, *ACCOUNT, "sensitive", "company", "trade")
    return {
        "chain": chains,
        "condition": _deal(
            "condition",
            [*product(("halt",), ("quote", "close", "dividend", "change")), *product(("sensitive",), ACCOUNT)],
            parts=1,
        ),
        "related": _deal("related", [*related, *twice]),
        "several": _deal("several", [pair for pair in combinations(mixed, 2) if not _same_subject(*pair)]),
        "unknown": _deal("unknown", [*named, *looked_up, *dates], parts=1),
        "outage": _deal("outage", product((BUSY, OFFLINE), single_calls), parts=1),
        "follow_up": _deal("follow_up", [*related, *(pair[::-1] for pair in related)]),
        "ellipsis": _deal("ellipsis", [*named, *dates, *options], parts=1),
        "clarification": _deal("clarification", [*named, *dates], parts=1),
    }


def _same_subject(one: str, other: str) -> bool:
    return subject_of(one) == subject_of(other)


def _deal(kind: str, candidates: Iterable[Sequence[str]], parts: int = 2) -> dict[Use, list[Combination]]:
    """A combination goes to SFT if one of its first `parts` is not there yet. The rest go to each use in turn."""
    shuffled = [tuple(candidate) for candidate in candidates]
    Random(kind).shuffle(shuffled)
    hands: dict[Use, list[Combination]] = {use: [] for use in Use}
    shown, uses = set[str](), cycle(_IN_TURN)
    for combination in sorted(shuffled, key=lambda one: one not in _TAUGHT):
        use = next(uses) if shown.issuperset(combination[:parts]) and combination not in _TAUGHT else Use.SFT
        hands[use].append(combination)
        if use == Use.SFT:
            shown.update(combination[:parts])
    return hands
