"""Guesses at the next few tokens, which one pass of the model then checks.

Agents repeat themselves: the skeleton of a call comes from earlier episodes, and its arguments from the prompt. A guess
is kept only if it is the token that was drawn anyway, so guessing changes the speed and never the sample.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

Gram = tuple[int, ...]
Kind = tuple[bool, int, int]  # From the own context or not, the length matched, and how often it has held in a row.
Table = dict[Gram, tuple[int, int]]  # What last followed a gram, and how often in a row before that.

_SHARED_LENGTHS, _OWN_LENGTHS = (12, 5, 2), (12, 4, 2, 1)
_LONGEST_STREAK = 4
_MOST_TOKENS = 15
_MOST_GRAMS = 300_000


class Drafter:
    """Looks the last tokens up in a sequence's own table and in a shared one, and learns which matches to trust."""

    def __init__(self, pass_cost: float) -> None:
        """`pass_cost` is what a pass costs however little it holds, in tokens. At 0 no guess is worth making."""
        self._pass_cost = pass_cost
        self._shared: Table = {}
        self._record: dict[Kind, list[int]] = defaultdict(lambda: [0, 2])  # Hits and tries.
        self._last_prompt: tuple[Gram, Table] = (), {}

    def read(self, own: Table, ids: Sequence[int], start: int) -> None:
        """Note `ids[start:]` in a sequence's own table."""
        if not start and tuple(ids) == self._last_prompt[0]:  # Siblings come one after another.
            own.update(self._last_prompt[1])
            return
        for end in range(start, len(ids)):
            _note(own, _OWN_LENGTHS, ids, end)
        if not start:
            self._last_prompt = tuple(ids), own.copy()

    def learn(self, own: Table, ids: Sequence[int]) -> None:
        """Note the last of `ids`, which the model drew, and score each guess that could have been made."""
        for kind, token in self._guesses(own, ids[-1 - _SHARED_LENGTHS[0] : -1]):
            self._record[kind][0] += token == ids[-1]
            self._record[kind][1] += 1
        if len(self._shared) > _MOST_GRAMS:
            self._shared.clear()
        _note(self._shared, _SHARED_LENGTHS, ids, len(ids) - 1)
        self.read(own, ids, len(ids) - 1)

    def draft(self, own: Table, ids: Sequence[int], most: int, stop_ids: frozenset[int], sharing: int = 1) -> list[int]:
        """Up to `most` tokens, for as long as all are likely enough to be right.

        A guess costs a token. If right, it saves that token and this sequence's part of a pass that `sharing` share.
        """
        least_chance = 1 / (1 + self._pass_cost / sharing)
        tail = list(ids[-_SHARED_LENGTHS[0] :])
        known, chance = len(tail), 1.0
        while len(tail) - known < min(most, _MOST_TOKENS):
            guesses = ((self._record[kind][0] / self._record[kind][1], t) for kind, t in self._guesses(own, tail))
            rate, token = max(guesses, default=(0.0, -1))
            if not rate or (chance := chance * rate) < least_chance or token in stop_ids:
                break
            tail.append(token)
        return tail[known:]

    def _guesses(self, own: Table, tail: Sequence[int]) -> Iterator[tuple[Kind, int]]:
        for table, lengths in ((own, _OWN_LENGTHS), (self._shared, _SHARED_LENGTHS)):
            for length in lengths:
                if found := table.get(tuple(tail[-length:])):
                    yield (table is own, length, found[1]), found[0]
                    break


def _note(table: Table, lengths: Sequence[int], ids: Sequence[int], end: int) -> None:
    for length in lengths:
        gram = tuple(ids[max(0, end - length) : end])
        token, streak = table.get(gram, (-1, 0))
        table[gram] = ids[end], min(streak + 1, _LONGEST_STREAK) if token == ids[end] else 0
