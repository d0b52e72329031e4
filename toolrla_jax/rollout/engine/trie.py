"""The index of the KV cache: a trie with one slot per token, so a shared prefix is stored once.

A node is just its slot's number. Nothing is freed until slots run short, and then the least recently used go first.
"""

from collections.abc import Sequence

import numpy as np

ROOT = 0  # The trie's root. Padding tokens write to its slot, and no token attends to it.
_TOKEN_BITS = 32


class Trie:
    def __init__(self, size: int) -> None:
        self.size = size  # The slots that the KV cache must have.
        self.computed = np.zeros(size, bool)  # Whether a slot holds its token's keys and values yet.
        self._edges = np.zeros(size, np.int64)  # Each node's parent and token, as one number.
        self._last_used = np.zeros(size, np.int64)  # Never later than that of its parent. 0 is never.
        self._clock = 0
        self._children: dict[int, int] = {}  # From an edge to its node.
        self._free = np.arange(ROOT + 1, size, dtype=np.int32)

    @property
    def free(self) -> int:
        return len(self._free)

    def find(self, node: int, tokens: Sequence[int]) -> list[int]:
        """The nodes below `node` for the longest prefix of `tokens` that is in the trie."""
        nodes, children = [], self._children
        for token in tokens:
            if not (node := children.get(node << _TOKEN_BITS | token, ROOT)):
                break
            nodes.append(node)
        return nodes

    def allocate(self, count: int) -> np.ndarray:
        """Slots that are not yet in the trie. See `link`."""
        assert count <= self.free
        slots, self._free = self._free[:count], self._free[count:]
        return slots

    def link(self, parents: np.ndarray, tokens: np.ndarray, slots: np.ndarray) -> None:
        self._edges[slots] = edges = _edges(parents, tokens)
        self._children.update(zip(edges.tolist(), slots.tolist(), strict=True))

    def children(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The child of each parent for its token. Those that are missing are created."""
        edges, children = _edges(parents, tokens).tolist(), self._children
        missing = list(dict.fromkeys(edge for edge in edges if edge not in children))
        slots = self.allocate(len(missing))
        self._edges[slots] = missing
        children.update(zip(missing, slots.tolist(), strict=True))
        return np.array([children[edge] for edge in edges], np.int32)

    def touch(self, paths: np.ndarray) -> None:
        """Mark whole paths from the root as the most recently used."""
        self._clock += 1
        self._last_used[paths] = self._clock

    def make_room(self, count: int, held: np.ndarray) -> None:
        """Free at least `count` slots, but none of the paths `held`. The trie grows if those nearly fill it."""
        self.touch(held)
        self._last_used[ROOT] = self._clock
        needed = np.count_nonzero(self._last_used == self._clock) + count
        while needed > self.size - self.size // 16:
            self.computed, self._edges, self._last_used = (
                np.pad(x, (0, self.size)) for x in (self.computed, self._edges, self._last_used)
            )
            self.size *= 2
        # Free a further quarter of the slots if possible, so that this is rarely needed.
        oldest = np.sort(self._last_used)[min(count + self.size // 4, self.size - 1)]
        kept = self._last_used > min(oldest, self._clock - 1)
        self.computed &= kept
        self._last_used *= kept
        self._free, nodes = np.flatnonzero(~kept).astype(np.int32), np.flatnonzero(kept)[ROOT + 1 :]
        self._children = dict(zip(self._edges[nodes].tolist(), nodes.tolist(), strict=True))


def _edges(parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    return parents.astype(np.int64) << _TOKEN_BITS | tokens
