"""The sampler's running sequences, as the rows of a few arrays, so that no step loops over their tokens in Python."""

from collections.abc import Sequence

import numpy as np

from toolrla_jax.rollout.engine.trie import ROOT, Trie
from toolrla_jax.support.buckets import bucket, padded

_BY_ROW = np.dtype(
    [
        ("length", np.int32),  # 0 if the row is free.
        ("computed", np.int32),  # The length of a prefix that is known to be in the KV cache.
        ("limit", np.int32),  # The length at which the current turn is cut off.
        ("served", np.int64),  # When it last had a place in a pass.
        ("temperature", np.float32),
        ("prompt_hash", np.uint64),  # Sequences with the same first prompt share their n-grams.
    ]
)


class Sequences:
    """The matrices are [row, position]. Past a row's length, `ids` and `slots` may hold a draft."""

    def __init__(self, slots: int) -> None:
        self.trie = Trie(slots)
        self.rows = np.zeros(0, _BY_ROW)
        self.ids, self.slots = np.zeros((2, 0, 0), np.int32)
        self.log_probs = np.zeros((0, 0), np.float32)
        self.uniforms = np.zeros((0, 0), np.float32)  # The random number that draws the token after each position.
        self._random: dict[int, np.random.Generator] = {}  # For each row in use.
        self._free: list[int] = []

    def open(self, key: Sequence[int], temperature: float, prompt_hash: int) -> int:
        if not self._free:
            before = len(self.rows)
            self._resize(max(8, 2 * before), self.ids.shape[1])
            self._free = list(reversed(range(before, len(self.rows))))
        row = self._free.pop()
        self.rows[row] = 0, 0, 0, 0, temperature, prompt_hash
        self._random[row] = np.random.default_rng(key)
        self.uniforms[row] = self._random[row].random(self.ids.shape[1])
        return row

    def close(self, row: int) -> None:
        """Its tokens stay in the KV cache until their slots are needed."""
        self.trie.touch(self.slots[row, : self.rows["length"][row]])
        self.rows["length"][row] = 0
        del self._random[row]
        self._free.append(row)

    def write(self, row: int, start: int, tokens: Sequence[int]) -> None:
        """Replace the row's tokens from `start` on. They take the slots of any that are already in the trie."""
        end = start + len(tokens)
        self.widen(end)
        found = self.trie.find(int(self.slots[row, start - 1]) if start else ROOT, tokens)
        known = start + len(found)
        self.ids[row, start:end], self.slots[row, start:known] = tokens, found
        self.rows["length"][row], self.rows["computed"][row] = known, min(start, self.rows["computed"][row])
        if known < end:
            self.reserve(end - known)
            slots = self.slots[row, known:end] = self.trie.allocate(end - known)
            parents = np.append(self.slots[row, known - 1] if known else ROOT, slots[:-1])
            self.trie.link(parents, self.ids[row, known:end], slots)
            self.rows["length"][row] = end

    def copy(self, row: int, source: int, length: int) -> None:
        """Give an empty row the first tokens of another."""
        self.rows["length"][row] = length
        self.ids[row, :length], self.slots[row, :length] = self.ids[source, :length], self.slots[source, :length]

    def paths(self, rows: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The slots of each row up to its end, padded with `ROOT`."""
        width = ends.max(initial=0)
        return self.slots[rows, :width] * (np.arange(width, dtype=np.int32) < ends[:, None])

    def held(self) -> np.ndarray:
        """The paths of all rows in use."""
        rows = np.flatnonzero(self.rows["length"])
        return self.paths(rows, self.rows["length"][rows])

    def reserve(self, count: int) -> None:
        """Ensure that the trie has `count` free slots. This may free those of any draft."""
        if self.trie.free < count:
            self.trie.make_room(count, self.held())

    def before(self, rows: np.ndarray, ends: np.ndarray, count: int) -> np.ndarray:
        """The `count` tokens before each end. A row's first token stands in for any before it."""
        return self.ids[rows[:, None], np.maximum(ends[:, None] + np.arange(-count, 0), 0)]

    def forget_cache(self) -> None:
        self.trie.computed[:], self.rows["computed"] = False, 0

    def widen(self, length: int) -> None:
        if length > (before := self.ids.shape[1]):
            self._resize(len(self.rows), width := bucket(length, least=256))
            for row, random in self._random.items():
                self.uniforms[row, before:] = random.random(width - before)

    def _resize(self, rows: int, width: int) -> None:
        self.rows = padded(self.rows, rows)
        self.ids, self.slots, self.log_probs, self.uniforms = (
            padded(x, rows, width) for x in (self.ids, self.slots, self.log_probs, self.uniforms)
        )


def ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of each range [start, end), in order. Returns the index of each one's range, and the numbers."""
    sizes = ends - starts
    index = np.arange(len(sizes)).repeat(sizes)
    return index, np.arange(len(index)) + (ends - sizes.cumsum())[index]
