"""Recognises an agent that is only repeating itself, so that its episode can be cut off before it reaches a limit."""

import re
from collections.abc import Sequence

import numpy as np

from toolrla_jax.episode import Turn
from toolrla_jax.rewards.tool_results import is_failure

# Errors that the call itself causes. After any other, such as a timeout, the same call may yet succeed.
_LASTING_ERRORS = ("unparseable", "unknown_tool", "invalid_arguments", "not_run")
_NOT_FOUND = re.compile("not[ _]found", re.IGNORECASE)

_LOOP_TOKENS = 128  # The shortest stretch that counts as a loop,
_LOOP_COPIES = 8  # and the fewest copies of a block in it.
_TOKENS_BETWEEN_CHECKS = 32


def repeats_failed_calls(rounds: Sequence[tuple[Turn, Sequence[Turn]]], turn: Turn) -> bool:
    """Whether `turn` makes the calls of the last two `rounds` again, which both failed with the same lasting errors.

    A round is one of the agent's turns, with its results. Polling never counts, since its results are not errors.
    """
    if len(rounds) < 2:
        return False
    (first, results), (second, again) = rounds[-2:]
    same = all((other.calls, other.raw) == (turn.calls, turn.raw) for other in (first, second)) and results == again
    return same and all(x.error in _LASTING_ERRORS or (is_failure(x) and _NOT_FOUND.search(x.content)) for x in results)


def loop_checks(limit: int) -> list[int]:
    """The lengths at which to check a turn of at most `limit` tokens. They are fixed, so batching changes no cut."""
    return list(range(_loop_tokens(limit) + _TOKENS_BETWEEN_CHECKS, limit, _TOKENS_BETWEEN_CHECKS))


def is_token_loop(turn: Sequence[int], context: Sequence[int], limit: int) -> bool:
    """Whether the end of a turn is one block of tokens over and over, for half of the turn's `limit`.

    The copies must be exact, so items that differ in any token never count. Nor does a block that the `context` before
    the turn already repeats, since the agent may be quoting a tool's result.
    """
    span = _loop_tokens(limit)
    tail = np.asarray(turn[-span:], np.int32)
    if len(tail) < span:
        return False
    periods = (size for size in range(1, span // _LOOP_COPIES + 1) if np.array_equal(tail[size:], tail[:-size]))
    if not (period := next(periods, 0)):
        return False
    return tail[: period * _LOOP_COPIES // 2].tobytes() not in np.asarray(context, np.int32).tobytes()


def _loop_tokens(limit: int) -> int:
    return max(_LOOP_TOKENS, limit // 2)
