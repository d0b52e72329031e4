"""Draft tokens for speculative decoding, found by n-gram lookup and verified by one forward pass of the model.

Agents repeat themselves: the syntax of a call is in earlier episodes, and its arguments are in the prompt. A draft
token is accepted only if it equals the token that the model samples, so drafts change the speed but not the sample.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

CONTEXT = 24  # The longest n-gram.
# The lengths of the n-grams: first those that are private to one prompt, then those that all sequences share.
_LENGTHS, _PRIVATE = np.array([CONTEXT, 4, 2, 1, CONTEXT, 6, 3, 2, 1]), 4
_IS_PRIVATE = np.arange(len(_LENGTHS)) < _PRIVATE
_LONGEST_STREAK = 4
_RECENT_TRIES = 100  # A hit rate rests on about this many tries, so that it follows a change of tasks.
_TABLE_BITS = 18
_TOKEN_BITS, _STREAK_BITS = 24, 3
_CHECK_SHIFT = _TOKEN_BITS + _STREAK_BITS
# [token of the context, table]. They are floats for a fast matrix product, and small enough for it to be exact.
_MULTIPLIERS = np.random.default_rng(0).integers(2**28, size=(CONTEXT, len(_LENGTHS))).astype(float)
_MULTIPLIERS *= np.arange(CONTEXT, 0, -1)[:, None] <= _LENGTHS
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_OFFSETS = np.arange(len(_LENGTHS)) << _TABLE_BITS


class Drafter:
    """A hash table for each length of n-gram, where new entries replace old ones, and each match's hit rate.

    An entry has part of the n-gram's hash, the token that last followed it, and its streak: how many times in a row
    that token had followed before. `learn` and `draft` take a batch: `prompts` [n] has the hash of each sequence's
    first prompt, and `contexts` [n, CONTEXT] has its last tokens.
    """

    def __init__(self) -> None:
        self._entries = np.zeros(len(_LENGTHS) << _TABLE_BITS, np.int64)
        # By kind of match: its table, its streak, and whether the private and the shared match agree.
        # Each starts at one hit in two tries, apart from kind 0, which is no match.
        self._hits = np.append(0.0, np.ones(len(_LENGTHS) * (_LONGEST_STREAK + 1) * 2))
        self._tries = np.full(len(self._hits), 2.0)

    def read(self, prompt: np.uint64, ids: np.ndarray) -> None:
        """Record the n-grams of one sequence's prompt tokens, which follow the first `CONTEXT` of `ids`."""
        places, checks = _hashed(np.array([prompt]), sliding_window_view(ids[:-1], CONTEXT), _PRIVATE)
        self._entries[places] = checks << _CHECK_SHIFT | ids[CONTEXT:, None]

    def learn(self, prompts: np.ndarray, contexts: np.ndarray, tokens: np.ndarray) -> None:
        """Record that these tokens were sampled, and update the hit rate of each match that had a guess."""
        places, checks = _hashed(prompts, contexts)
        followers, streaks = self._look_up(places, checks)
        guesses, kinds = _longest_matches(followers, streaks)
        self._hits += np.bincount(kinds[guesses == tokens[:, None]], minlength=len(self._hits))
        self._tries += np.bincount(kinds.ravel(), minlength=len(self._hits))
        kept = np.minimum(1, _RECENT_TRIES / self._tries)
        self._hits, self._tries = self._hits * kept, self._tries * kept
        streaks = np.minimum(streaks + 1, _LONGEST_STREAK) * (followers == tokens[:, None])
        self._entries[places] = checks << _CHECK_SHIFT | streaks << _TOKEN_BITS | tokens[:, None]

    def draft(
        self, prompts: np.ndarray, contexts: np.ndarray, most: int, least_chance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Up to `most` tokens [n, draft], and the chance that each is reached and accepted, or 0 once that is low."""
        rates = self._hits / self._tries
        ids, chances = np.pad(contexts, ((0, 0), (0, most))), np.zeros((len(contexts), most))
        going, chance = np.arange(len(contexts)), np.ones(len(contexts))
        for i in range(most):
            guesses, kinds = _longest_matches(*self._look_up(*_hashed(prompts[going], ids[going, i : i + CONTEXT])))
            private, shared = rates[kinds].T
            chance *= np.maximum(private, shared)
            ids[going, CONTEXT + i] = np.where(private > shared, *guesses.T)
            going, chance = going[chance >= least_chance], chance[chance >= least_chance]
            if not len(going):
                return ids[:, CONTEXT : CONTEXT + i], chances[:, :i]
            chances[going, i] = chance
        return ids[:, CONTEXT:], chances

    def _look_up(self, places: np.ndarray, checks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each n-gram's follower, or -1 if it has none, and its streak."""
        entries = self._entries[places]
        followers = np.where(entries >> _CHECK_SHIFT == checks, entries & (1 << _TOKEN_BITS) - 1, -1)
        return followers, entries >> _TOKEN_BITS & (1 << _STREAK_BITS) - 1


def _hashed(prompts: np.ndarray, contexts: np.ndarray, tables: int = len(_LENGTHS)) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's place in the tables, and the part of its hash that its entry holds. Both are [n, table]."""
    sums = (contexts.astype(float) @ _MULTIPLIERS[:, :tables]).astype(np.uint64)
    hashes = (sums + (prompts[:, None] << 20) * _IS_PRIVATE[:tables] + 1) * _MIXER
    return (hashes >> 64 - _TABLE_BITS).view(np.int64) + _OFFSETS[:tables], hashes.view(np.int64) >> 14 & 2**32 - 1


def _longest_matches(followers: np.ndarray, streaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The guesses of the longest private and shared matches, and their kinds. Both are [n, 2]."""
    found, n = followers >= 0, np.arange(len(followers))[:, None]
    tables = np.stack([found[:, :_PRIVATE].argmax(1), _PRIVATE + found[:, _PRIVATE:].argmax(1)], 1)
    guesses = followers[n, tables]
    kinds = (tables * (_LONGEST_STREAK + 1) + streaks[n, tables]) * 2 + (guesses == guesses[:, ::-1])
    return guesses, (kinds + 1) * (guesses >= 0)
