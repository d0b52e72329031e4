"""The wordings of each kind of task, and which split may use which."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from random import Random
from string import Formatter
from typing import TypeVar

from toolrla_jax.envs.finance.files import read

T = TypeVar("T")

RECOVERY = "recovery"
TEST, VALIDATION, TRAINING = slice(0, 4), slice(4, 7), slice(7, None)


class Use(Enum):
    """What a combination, or a line of the grammar, is kept for."""

    SFT = auto()
    GRPO = auto()
    VALIDATION = auto()
    TEST = auto()

    def among(self, hands: Mapping["Use", list[T]]) -> list[T]:
        """What this use draws from. GRPO's pool has its own twice over, and SFT's as well."""
        return hands[self] * 2 + hands[Use.SFT] if self == Use.GRPO else hands[self]


@dataclass(frozen=True)
class Phrasing:
    """`script` is the kind that the text was written for, and `id` is that kind and the text's place in its list."""

    id: str
    script: str
    text: str

    @cached_property
    def slots(self) -> list[str]:
        return [name for _, name, _, _ in Formatter().parse(self.text) if name]


@dataclass(frozen=True)
class Kind:
    name: str
    level: int
    phrasings: list[Phrasing]


def kinds(part: slice) -> list[Kind]:
    """Every kind, with `part` of its phrasings. They are shuffled in a way that no setting changes."""
    found = [
        Kind(name, level, _phrasings(name, lines)[part])
        for level in (1, 2, 3, 4)
        for name, lines in read(f"phrasings/level{level}").items()
    ]
    simple = zip(*(kind.phrasings for kind in found if kind.level == 1), strict=False)
    found.append(Kind(RECOVERY, 3, [phrasing for one_of_each in simple for phrasing in one_of_each]))
    # Shuffled, so that a list which ends partway through the kinds favours no level.
    return Random("kinds").sample(found, len(found))


def _phrasings(name: str, lines: str) -> list[Phrasing]:
    """The phrasings that are shuffled and divided among the splits, and those that are only for training."""
    dealt, more = lines.splitlines(), read("phrasings/training")[name].splitlines()
    phrasings = [Phrasing(f"{name}/{i}", name, text) for i, text in enumerate(dealt + more)]
    return Random(name).sample(phrasings[: len(dealt)], len(dealt)) + phrasings[len(dealt) :]
