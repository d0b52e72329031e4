"""Packs a batch of sequences into prefix trees, so that each shared prefix is computed once.

A tree has a trunk, the prefix that all its sequences share, and rows that hold the rest of each sequence (its branch).
A row is a trie in depth-first order: token `i` attends to token `j` of its row exactly when `j <= i < end[j]`, and to
the whole trunk. The rows are split into passes: a pass is one micro-batch, that is, one forward and backward call.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from toolrla_jax.episode import Tokens
from toolrla_jax.support.buckets import bucket

SLOTS = 32  # The maximum number of sequences in a row.
_ROW_OVERHEAD = 48  # The fixed cost of a pass (reading the weights), as an equivalent number of tokens.
_LEAST_ROWS = 64  # The arrays have room for this many rows, since their size is compiled in. Unused passes are not run.
_OPEN_ROWS = 8  # Only the last few rows are tried for each sequence, which keeps packing linear in time.


class Rows(NamedTuple):
    """Packed rows, as arrays with leading axes [pass, row]. The rows of a pass are split evenly over the devices.

    An edge is a prediction that carries loss: a token and the id that follows it. Sequences that share one list it
    once.
    """

    tokens: Any  # [token]
    positions: Any  # [token]
    end: Any  # [token]: the index just after the token's subtree.
    edge_node: Any  # [edge]: the index of the token that makes the prediction.
    edge_target: Any  # [edge]: the id that it should predict.
    edge_count: Any  # []: the number of edges in use.
    edges: Any  # [slot, scored token]: each sequence's edges, in order.
    mask: Any  # [slot, scored token]: false at padding.
    sequence: Any  # [slot]: the sequence's index in the batch, or -1 for an empty slot.
    given: dict[str, Any]  # [slot, scored token]: per-token inputs of the loss, such as advantages.


class Tree(NamedTuple):
    trunk: Any  # [token], padded at its end.
    trunk_length: Any  # []
    passes: Any  # []: the number of passes in use. The rest of `rows` is padding.
    rows: Rows


@dataclass(frozen=True)
class _Unit:
    """Sequences that must be in the same row. `stem` is their common prefix, up to the first scored prediction."""

    indices: range
    ids: list[np.ndarray]
    stem: np.ndarray


@dataclass
class _Row:
    indices: list[int] = field(default_factory=list)
    branches: list[np.ndarray] = field(default_factory=list)
    size: int = 0

    def cost(self, branches: list[np.ndarray]) -> int:
        """The number of tokens that `branches` would add to this row."""
        return sum(
            len(branch) - max((shared_length(branch, other) for other in self.branches + branches[:i]), default=0)
            for i, branch in enumerate(branches)
        )


def pack(
    sequences: Sequence[Tokens],
    row_tokens: int,
    given: Mapping[str, Sequence[Any]] | None = None,
    together: int = 1,
    devices: int = 1,
    stack: int = 1,
) -> list[Tree]:
    """Pack sequences, each with at least one scored token after its first.

    Args:
        sequences: the batch.
        row_tokens: the maximum width of a row. A sequence that is longer gets a wider row.
        given: inputs of the loss by name: for each sequence, one number, or one for each scored token.
        together: this many consecutive sequences take consecutive slots of one row; 2 for preference pairs.
        devices: the number of devices that a pass is split over.
        stack: the maximum rows per device in a pass. It is reduced when rows are wider than `row_tokens`.
    """
    if not all(True in sequence.scored and not sequence.scored[0] for sequence in sequences):
        raise ValueError("each sequence needs a scored token, and a token before it to predict it from")
    units = []
    for start in range(0, len(sequences), together):
        indices = range(start, start + together)
        ids = [np.array(sequences[i].ids, np.int32) for i in indices]
        stem = min(min(sequences[i].scored.index(True) - 1 for i in indices), *(shared_length(ids[0], x) for x in ids))
        units.append(_Unit(indices, ids, ids[0][:stem]))
    units.sort(key=lambda unit: (unit.stem.tobytes(), unit.ids[0].tobytes()))

    groups = _trunks(units, row_tokens) if units else iter(())
    trees = []
    for length, members in _by_width(groups, row_tokens) if devices == stack == 1 else groups:
        width, at_once, rows = _cheapest_layout(members, length, row_tokens, devices, stack)
        trunk = np.zeros(bucket(length, 4, least=row_tokens // 8) if length else 0, np.int32)
        trunk[:length] = members[0].stem[:length]
        passes = -(-len(rows) // at_once)
        arrays = _empty_rows((bucket(passes, 1, least=max(16, _LEAST_ROWS // at_once)), at_once), width, given or {})
        for i, row in enumerate(rows):
            _write(arrays, divmod(i, at_once), row, length, sequences, given or {})
        trees.append(Tree(trunk, np.int32(length), np.int32(passes), arrays))
    return trees


def unpack(trees: Sequence[Tree], values: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Turn each tree's `values` [pass, row, slot, scored token] into one array per sequence, in the batch's order."""
    found = {
        int(tree.rows.sequence[at]): value[at][tree.rows.mask[at]]
        for tree, value in zip(trees, values, strict=True)
        for at in zip(*np.nonzero(tree.rows.sequence >= 0), strict=True)
    }
    return [found[i] for i in range(len(found))]


def computed_tokens(trees: Sequence[Tree]) -> int:
    """The number of tokens that the model runs on, padding included."""
    return sum(len(tree.trunk) + int(tree.passes) * tree.rows.tokens[0].size for tree in trees)


def shared_length(a: np.ndarray, b: np.ndarray) -> int:
    """The length of the common prefix."""
    length = min(len(a), len(b))
    index = (a[:length] != b[:length]).tobytes().find(1)
    return length if index < 0 else index


def _trunks(units: list[_Unit], row_tokens: int) -> Iterator[tuple[int, list[_Unit]]]:
    """Split sorted units into trees, each with the length of its trunk."""
    length = shared_length(units[0].stem, units[-1].stem)
    # Units with a much longer common prefix get their own tree. Recomputing this trunk for it costs less than repeating
    # their prefix in every row.
    reach = length + max(length, row_tokens // 2)
    rest = []
    for stem, group in groupby(units, key=lambda unit: unit.stem[:reach].tobytes()):
        members = list(group)
        if len(members) > 1 and len(stem) == reach * members[0].stem.itemsize:
            yield from _trunks(members, row_tokens)
        else:
            rest += members
    if rest:
        yield (length if len(units) > 1 and length >= row_tokens // 8 else 0), rest


def _by_width(groups: Iterator[tuple[int, list[_Unit]]], row_tokens: int) -> Iterator[tuple[int, list[_Unit]]]:
    """Split each tree that has no trunk by row width, so that one long sequence does not add padding to all rows."""

    def width(unit: _Unit) -> int:
        return bucket(_Row().cost(unit.ids), 4, least=row_tokens)

    for trunk, units in groups:
        if trunk:
            yield trunk, units
        else:
            yield from ((0, list(alike)) for _, alike in groupby(sorted(units, key=width), key=width))


def _cheapest_layout(
    units: list[_Unit], trunk: int, row_tokens: int, devices: int, stack: int
) -> tuple[int, int, list[_Row]]:
    """Try several row widths and return the cheapest layout: its width, its rows per pass, and its rows.

    Each width is compiled separately. So two are usual, and any other must save half a row and a tenth of the tokens.
    """
    longest = max(_Row().cost([ids[trunk:] for ids in unit.ids]) for unit in units)
    widest = bucket(row_tokens, 4) if longest <= bucket(row_tokens, 4) else bucket(longest, 2)
    usual = {widest, bucket(row_tokens * 3 // 4, 4)}
    widths = sorted({widest, *(bucket(longest, 4, least=row_tokens * eighths // 8) for eighths in range(4, 9))})
    stack = max(1, stack * bucket(row_tokens, 4) // bucket(longest, 4, least=row_tokens))
    filled = ((width, _fill(units, trunk, width)) for width in widths)
    layouts = [(width, devices * (stack if len(rows) > devices else 1), rows) for width, rows in filled]

    def cost(layout: tuple[int, int, list[_Row]]) -> int:
        width, at_once, rows = layout
        tokens = -(-len(rows) // at_once) * (at_once // devices * width + _ROW_OVERHEAD)
        return tokens if width in usual else tokens + max(tokens // 10, row_tokens // 2)

    return min(layouts, key=cost)


def _fill(units: list[_Unit], trunk: int, width: int) -> list[_Row]:
    """Put each unit in the row to which it adds fewest tokens."""
    rows: list[_Row] = []
    for unit in units:
        branches = [ids[trunk:] for ids in unit.ids]
        costs = [(row.cost(branches), row) for row in rows[-_OPEN_ROWS:] if len(row.indices) + len(branches) <= SLOTS]
        if not (fitting := [(cost, row) for cost, row in costs if row.size + cost <= width]):
            rows.append(_Row())
            fitting = [(rows[-1].cost(branches), rows[-1])]
        cost, row = min(fitting, key=lambda option: option[0])
        row.indices += unit.indices
        row.branches += branches
        row.size += cost
    return rows


def _empty_rows(shape: tuple[int, int], width: int, given: Mapping[str, Any]) -> Rows:
    def zeros(*axes: int, dtype: type = np.int32) -> np.ndarray:
        return np.zeros((*shape, *axes), dtype)

    return Rows(
        tokens=zeros(width),
        positions=zeros(width),
        end=zeros(width) + np.arange(1, width + 1, dtype=np.int32),
        edge_node=zeros(width),
        edge_target=zeros(width),
        edge_count=zeros(),
        edges=zeros(SLOTS, width),
        mask=zeros(SLOTS, width, dtype=bool),
        sequence=zeros(SLOTS) - 1,
        given={name: zeros(SLOTS, width, dtype=np.float32) for name in given},
    )


def _write(
    out: Rows, at: tuple[int, int], row: _Row, trunk: int, sequences: Sequence[Tokens], given: Mapping[str, Any]
) -> None:
    """Write one row in depth-first order: with the branches sorted, each adds the tokens after its shared prefix."""
    size = 0
    path, previous = np.zeros(0, np.int32), np.zeros(0, np.int32)
    edge_into: dict[int, int] = {}
    for slot, branch in sorted(enumerate(row.branches), key=lambda item: item[1].tobytes()):
        shared = shared_length(previous, branch)
        new = np.arange(size, size + len(branch) - shared)
        path, previous, size = np.concatenate([path[:shared], new]), branch, size + len(new)
        out.tokens[at][new] = branch[shared:]
        out.positions[at][new] = trunk + np.arange(shared, len(branch))
        out.end[at][path] = size

        index = row.indices[slot]
        scored = np.flatnonzero(sequences[index].scored[trunk:])
        edges = [edge_into.setdefault(node, len(edge_into)) for node in path[scored].tolist()]
        out.edge_node[at][edges] = path[scored - 1]
        out.edge_target[at][edges] = branch[scored]
        out.edges[at][slot, : len(edges)] = edges
        out.mask[at][slot, : len(edges)] = True
        out.sequence[at][slot] = index
        for name, values in given.items():
            out.given[name][at][slot, : len(edges)] = values[index]
    out.edge_count[at] = len(edge_into)
