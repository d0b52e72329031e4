"""The sampler's scheduler: chooses the prefill, decode and draft tokens of a pass, and accepts what it draws.

A pass that has only one token to decode for each sequence, and no promising drafts, runs for several steps. Their slots
and random numbers are chosen beforehand, so each step's tokens go straight into the next, on the device.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from toolrla_jax.rollout.engine.budget import Budget
from toolrla_jax.rollout.engine.drafts import CONTEXT, Drafter
from toolrla_jax.rollout.engine.sequences import Sequences, ranges
from toolrla_jax.rollout.engine.trie import ROOT

_LEAST_CHANCE = 0.02  # No draft token is less likely than this.
_LEAST_DRAFT_GAIN = 0.1  # Drafts that should add less than this share of tokens give way to a pass of several steps.
_MOST_ENDED = 1 / 16  # A pass takes no further step once this share of its turns have ended.


class Pass(NamedTuple):
    """The tokens to run, in depth-first order, and the draws to sample.

    With several steps, token `i` has distribution `i` and draw `i`, which is its token in the next step.
    """

    cache_size: int  # In slots.
    tokens: np.ndarray  # [token], in the first step.
    positions: np.ndarray  # [token], in the first step.
    slots: np.ndarray  # [step, token]: the KV cache slot for its keys and values.
    # [4, key]: each key's slot, a range [first, end) of tokens, and its position. The tokens in the range attend to the
    # key once they have reached that position.
    keys: np.ndarray
    parents: np.ndarray  # [key]: the slot of the token before it.
    sources: np.ndarray  # [step, distribution]: the slot of the token that predicts it, in this pass or an earlier one.
    temperatures: np.ndarray  # [distribution]; 0 is greedy.
    distributions: np.ndarray  # [draw], ascending: the distribution to sample from.
    uniforms: np.ndarray  # [step, draw]: the random number in [0, 1) that decides the draw.


class Plan(NamedTuple):
    """A pass, and what its draws mean."""

    work: Pass
    rows: np.ndarray  # [row]: those that draw.
    chains: np.ndarray  # [row, link]: the slots of its last token, and then of its draft or its later steps.
    drafts: np.ndarray  # [row, link]: the draft token that follows each link, or -1.
    draws: np.ndarray  # [row, link]: the index of its draw among those of all steps, or -1.


class Scheduler:
    def __init__(self, sequences: Sequences, drafter: Drafter, stop_ids: frozenset[int], budget: Budget) -> None:
        self.computed_tokens = 0
        self._sequences, self._drafter, self._budget = sequences, drafter, budget
        self._is_stop = np.isin(np.arange(max(stop_ids, default=0) + 2), list(stop_ids))
        self._steps = 1  # It doubles while passes only decode, so that a short gap between drafts loses none.
        self._clock = 0

    def read_prompt(self, row: int, start: int) -> None:
        """Show the drafter the row's tokens from `start` on."""
        own = self._sequences.rows[row]
        ids = self._sequences.before(np.array([row]), own["length"][None], CONTEXT + own["length"] - start)[0]
        self._drafter.read(own["prompt_hash"], ids)

    def plan(self, rows: np.ndarray) -> Plan:
        """The next pass for the rows that are waiting. Those that have waited longest go first."""
        sequences, budget = self._sequences, self._budget
        rows = rows[sequences.rows["served"][rows].argsort(kind="stable")]
        # Rows with the same tokens are computed once, as the first of them, their leader.
        _, first, inverse = np.unique(self._tips(rows), return_index=True, return_inverse=True)
        leaders, leader_of = rows[np.sort(first)], first.argsort().argsort()[inverse]
        lengths = sequences.rows["length"][leaders]
        owners, positions, needed = self._uncomputed(leaders, sequences.rows["computed"][leaders], lengths)
        drafts, chances = self._draft(leaders, len(needed))
        values = np.append(np.ones(len(needed)), np.sort(chances[chances > 0])[::-1])
        size = max(budget.sizes, key=lambda size: values[:size].sum() / (budget.pass_cost + size))

        caught_up = (sequences.rows["computed"][leaders] == lengths - 1).all()
        only_decodes = caught_up and len(rows) == len(leaders) <= size
        quiet = only_decodes and values[len(needed) : size].sum() < _LEAST_DRAFT_GAIN * len(rows)
        steps = min(self._steps, int(self._room(rows).max())) if quiet else 1
        self._steps = min(2 * self._steps, budget.steps) if quiet else 1
        if steps > 1:
            return self._plan_steps(rows, steps)

        chosen = np.zeros(chances.shape, bool)
        chosen.ravel()[np.argsort(-chances, None, kind="stable")[: max(0, min(size, len(values)) - len(needed))]] = True
        sequences.reserve(int(chosen.sum()) + len(rows))
        if chosen.any():
            self._write_drafts(leaders, drafts, chosen)
            starts = sequences.rows["computed"][leaders]
            owners, positions, needed = self._uncomputed(leaders, starts, lengths + chosen.sum(1))
        ends = np.zeros(len(leaders), np.int32)
        ends[owners[:size]] = positions[:size] + 1
        tree = self._tree(leaders[ends > 0], ends[ends > 0], needed[:size])

        available = sequences.trie.computed.copy()
        available[needed[:size]] = True
        ready = available[self._tips(rows)]
        self._serve(rows[ready | (ends > 0)[leader_of]])
        drafts = np.where(chosen, drafts, -1)[leader_of[ready], : chosen.sum(1).max()]
        return self._plan_draws(tree, rows[ready], leaders[leader_of[ready]], drafts)

    def watch(self, plan: Plan) -> Callable[[np.ndarray], bool]:
        """A function to call with each step's tokens, which says whether the pass should take another step."""
        room = self._room(plan.rows)

        def go_on(tokens: np.ndarray) -> bool:
            room[:] = (room - 1) * ~self._stops(tokens)
            return bool(np.count_nonzero(room <= 0) < _MOST_ENDED * len(room))

        return go_on

    def accept(self, plan: Plan, tokens: np.ndarray, log_probs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Append the draws [step, draw] of the `wanted` rows of the plan. Returns the rows whose turn has ended."""
        sequences, trie, steps = self._sequences, self._sequences.trie, len(tokens)
        trie.computed[plan.work.slots[:steps]] = True
        self.computed_tokens += plan.work.slots[:steps].size
        if not wanted.any():
            return np.zeros(0, int)
        several = len(plan.work.slots) > 1
        rows, links = plan.rows[wanted], steps if several else None
        chains, drafts, draws = (x[wanted, :links] for x in (plan.chains, plan.drafts, plan.draws))
        tokens, log_probs, starts = tokens.ravel()[draws], log_probs.ravel()[draws], sequences.rows["length"][rows]
        ends_turn = self._stops(tokens) | (np.arange(tokens.shape[1]) + 1 >= self._room(rows)[:, None])
        is_last = ends_turn.copy() if several else ends_turn | (tokens != drafts)
        is_last[:, -1] = True
        n, last = np.arange(len(rows)), is_last.argmax(1)

        index, link = ranges(0 * last, last + 1)
        at, taken = (rows[index], starts[index] + link), tokens[index, link]
        sequences.ids[at], sequences.log_probs[at] = taken, log_probs[index, link]
        sequences.slots[at[0], at[1] - 1] = chains[index, link]
        if several:
            inner = np.nonzero(np.arange(steps) < last[:, None])
            trie.link(chains[inner], tokens[inner], chains[:, 1:][inner])
        sequences.slots[rows, starts + last] = trie.children(chains[n, last], tokens[n, last])
        sequences.rows["computed"][rows], sequences.rows["length"][rows] = starts + last, starts + last + 1
        self._drafter.learn(sequences.rows["prompt_hash"][at[0]], sequences.before(*at, CONTEXT), taken)
        return rows[ends_turn[n, last]]

    def _uncomputed(self, rows: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each distinct slot that these ranges still need, in order: the index of its first row, position and slot."""
        index, positions = ranges(starts, ends)
        slots, trie = self._sequences.slots[rows[index], positions], self._sequences.trie
        known = trie.computed[slots]
        self._sequences.rows["computed"][rows] = np.minimum(
            starts + np.bincount(index[known], minlength=len(rows)), self._sequences.rows["length"][rows]
        )
        missing = np.flatnonzero(~known)
        first = np.empty(trie.size, int)
        first[slots[missing[::-1]]] = missing[::-1]
        missing = missing[first[slots[missing]] == missing]
        return index[missing], positions[missing], slots[missing]

    def _draft(self, rows: np.ndarray, needed: int) -> tuple[np.ndarray, np.ndarray]:
        """Draft tokens [row, draft] and their chances, for a pass that must also run `needed` other tokens."""
        sequences, budget = self._sequences, self._budget
        most = budget.draft_tokens * (needed < budget.sizes[-1])
        # A token pays if its chance exceeds the pass's useful share of time. One of half that may still fill padding.
        least = max(_LEAST_CHANCE, needed / (budget.pass_cost + needed) / 2)
        contexts = sequences.before(rows, sequences.rows["length"][rows], CONTEXT)
        tokens, chances = self._drafter.draft(sequences.rows["prompt_hash"][rows], contexts, most, least)
        within = np.arange(tokens.shape[1]) + 1 < self._room(rows)[:, None]
        return tokens, chances * (within & (self._stops(tokens).cumsum(1) == 0))

    def _write_drafts(self, rows: np.ndarray, drafts: np.ndarray, chosen: np.ndarray) -> None:
        sequences, lengths = self._sequences, self._sequences.rows["length"][rows]
        sequences.widen(int(lengths.max()) + drafts.shape[1])
        for i in range(chosen.sum(1).max()):
            own, at, tokens = rows[chosen[:, i]], lengths[chosen[:, i]] + i, drafts[chosen[:, i], i]
            sequences.ids[own, at] = tokens
            sequences.slots[own, at] = sequences.trie.children(sequences.slots[own, at - 1], tokens)

    def _plan_draws(self, tree: "_Tree", rows: np.ndarray, leaders: np.ndarray, drafts: np.ndarray) -> Plan:
        """Draw after each row's last token and after each token of its leader's draft."""
        sequences, links = self._sequences, np.arange(drafts.shape[1] + 1)
        at = sequences.rows["length"][rows, None] - 1 + links
        sequences.widen(int(at.max(initial=0)) + 2)
        chains, used = sequences.slots[leaders[:, None], at], links <= (drafts >= 0).sum(1, keepdims=True)
        temperatures = sequences.rows["temperature"][rows[used.nonzero()[0]]]
        pairs = chains[used].astype(np.int64) << 32 | temperatures.view(np.uint32)
        _, first, distributions = np.unique(pairs, return_index=True, return_inverse=True)
        order, draws = distributions.argsort(kind="stable"), np.full(used.shape, -1)
        draws[used] = order.argsort()
        uniforms = sequences.uniforms[rows[:, None], at][used][order]
        work = Pass(
            sequences.trie.size,
            *(tree.tokens, tree.positions, tree.slots[None], tree.keys, tree.parents),
            *(chains[used][first][None], temperatures[first], distributions[order], uniforms[None]),
        )
        return Plan(work, rows, chains, np.append(drafts, np.full((len(rows), 1), -1), 1), draws)

    def _plan_steps(self, rows: np.ndarray, steps: int) -> Plan:
        sequences, lengths = self._sequences, self._sequences.rows["length"][rows]
        sequences.widen(int(lengths.max()) + steps)
        sequences.reserve(len(rows) * steps)
        later = sequences.trie.allocate(len(rows) * (steps - 1)).reshape(len(rows), -1)
        sequences.slots[rows[:, None], lengths[:, None] + np.arange(steps - 1)] = later
        self._serve(rows)
        tree = self._tree(rows, lengths + steps - 1, self._tips(rows))
        at = tree.rows[:, None], tree.positions[:, None] + np.arange(steps)
        chains, draws = sequences.slots[at], np.arange(len(rows) * steps).reshape(steps, -1)
        work = Pass(
            sequences.trie.size,
            *(tree.tokens, tree.positions, chains.T, tree.keys, tree.parents),
            *(chains.T, sequences.rows["temperature"][tree.rows], draws[0], sequences.uniforms[at].T),
        )
        return Plan(work, tree.rows, chains, np.full(chains.shape, -1), draws.T)

    def _tree(self, rows: np.ndarray, ends: np.ndarray, new: np.ndarray) -> "_Tree":
        """Put the rows' paths in depth-first order: once they are sorted, each adds what the one before it lacks."""
        if not len(rows):
            nothing = np.zeros(0, np.int32)
            return _Tree(rows, nothing, nothing, nothing, nothing.reshape(4, 0), nothing)
        sequences, paths = self._sequences, self._sequences.paths(rows, ends)
        trunk = int((paths == paths[0]).all(0).argmin())  # The shared prefix, which needs no sorting.
        branches = np.ascontiguousarray(paths[:, trunk:])
        order = branches.view(f"V{branches[0].nbytes}")[:, 0].argsort()
        branches, added = branches[order], branches[order] != ROOT
        added[1:] &= branches[1:] != branches[:-1]
        index, depths = added.nonzero()
        index = order[np.append(np.zeros(trunk, int), index)]
        positions = np.append(np.arange(trunk), trunk + depths)
        slots, end = paths[index, positions], np.zeros(sequences.trie.size, np.int32)
        end[new] = 1
        is_new = end[slots] > 0
        so_far = is_new.cumsum()
        # Of the paths through a key, the last is written last.
        end[branches] = so_far[trunk + added.sum(1).cumsum() - 1, None]
        end[slots[:trunk]] = len(new)
        # The slots of a sequence's later steps come after its token.
        keys = np.array([slots, np.minimum(so_far - is_new, end[slots] - 1), end[slots], positions], np.int32)
        parents = np.where(positions > 0, paths[index, positions - 1], ROOT)
        at = rows[index[is_new]], positions[is_new].astype(np.int32)
        return _Tree(at[0], sequences.ids[at], at[1], slots[is_new], keys, parents)

    def _serve(self, rows: np.ndarray) -> None:
        self._sequences.rows["served"][rows] = self._clock + 1 + np.arange(len(rows))
        self._clock += len(rows)

    def _tips(self, rows: np.ndarray) -> np.ndarray:
        return self._sequences.slots[rows, self._sequences.rows["length"][rows] - 1]

    def _room(self, rows: np.ndarray) -> np.ndarray:
        return self._sequences.rows["limit"][rows] - self._sequences.rows["length"][rows]

    def _stops(self, tokens: np.ndarray) -> np.ndarray:
        return self._is_stop.take(tokens, mode="clip")


class _Tree(NamedTuple):
    """A pass's tokens and keys, as in `Pass`."""

    rows: np.ndarray  # [token]: a row that has it.
    tokens: np.ndarray
    positions: np.ndarray
    slots: np.ndarray
    keys: np.ndarray
    parents: np.ndarray
