"""Choosing what one pass of the sampler computes."""

from dataclasses import dataclass, field

import numpy as np

from toolrla_jax.packing import shared_length
from toolrla_jax.rollout.forward import Pass
from toolrla_jax.rollout.tiles import Tiling
from toolrla_jax.rollout.trie import Node


@dataclass(frozen=True)
class Budget:
    """How much a device does well at once."""

    tokens: int  # In a pass.
    groups: int  # Tasks in progress.
    slots: int  # No sequence starts while those that run hold this many other tokens, or soon may.
    pass_cost: float  # What a pass costs however little it holds, in tokens.
    tiling: Tiling


CPU = Budget(tokens=256, groups=96, slots=14_000, pass_cost=16, tiling=((64, 512), (16, 256), (4, 256)))
ACCELERATOR = Budget(tokens=2048, groups=256, slots=120_000, pass_cost=512, tiling=((512, 4096),))


@dataclass
class Schedule:
    """Collects sequences into a pass. A node that several of them need is computed once."""

    budget: Budget
    slots: int
    nodes: set[Node] = field(default_factory=set)
    _paths: list[tuple[list[Node], np.ndarray]] = field(default_factory=list)  # With their slots.
    _distributions: dict[tuple[Node, float], int] = field(default_factory=dict)
    _draws: list[tuple[int, float]] = field(default_factory=list)

    def add(self, path: list[Node], slots: np.ndarray, start: int) -> int:
        """Compute `path[start:]`, or as much as fits. Returns where that ends."""
        before, end = len(self.nodes), start
        while end < len(path) and (path[end] in self.nodes or len(self.nodes) < self.budget.tokens):
            self.nodes.add(path[end])
            end += 1
        if len(self.nodes) > before:
            self._paths.append((path, slots[:end]))
        return end

    def draw(self, node: Node, temperature: float, uniform: float) -> int:
        """Draw the token after `node`. Returns the draw's index in the pass's results."""
        self._draws.append((self._distributions.setdefault((node, temperature), len(self._distributions)), uniform))
        return len(self._draws) - 1

    def arrays(self) -> Pass:
        """Lay the pass out depth first: in sorted order, each path adds what it does not share with the one before."""
        computed, (first, end) = np.zeros(self.slots, bool), np.zeros((2, self.slots), np.int32)
        computed[[node.slot for node in self.nodes]] = True
        positions: dict[Node, int] = {}
        previous = np.zeros(0, np.int32)
        for path, slots in sorted(self._paths, key=lambda path: path[1].tobytes()):
            shared, previous = shared_length(previous, slots), slots
            new = computed[slots[shared:]]
            first[slots[shared:]] = len(positions) + new.cumsum() - new
            positions |= {path[position]: position for position in (shared + np.flatnonzero(new)).tolist()}
            end[slots] = len(positions)
        rows, seen = {node: row for row, node in enumerate(positions)}, np.flatnonzero(end)
        return Pass(
            tokens=np.array([node.token for node in positions], np.int32),
            positions=np.array(list(positions.values()), np.int32),
            slots=np.array([node.slot for node in positions], np.int32),
            keys=np.array([seen, first[seen], end[seen]], np.int32),
            sources=np.array([rows[node] for node, _ in self._distributions], np.int32),
            temperatures=np.array([temperature for _, temperature in self._distributions], np.float32),
            distributions=np.array([distribution for distribution, _ in self._draws], np.int32),
            uniforms=np.array([uniform for _, uniform in self._draws], np.float32),
        )
