import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from toolrla_jax.rollout.engine.drafts import CONTEXT, Drafter

CALL = [10, 11, 12, 13, 14, 15, 2]


def write(drafter, prompt, written):
    """Returns the arguments for drafting what follows."""
    ids, name = np.array([*prompt, *written]), np.uint64([abs(hash(tuple(prompt)))])
    contexts = sliding_window_view(np.pad(ids, (CONTEXT, 0)), CONTEXT)
    drafter.read(name[0], np.pad(ids[: len(prompt)], (CONTEXT, 0)))
    for i in range(len(prompt), len(ids)):
        drafter.learn(name, contexts[i : i + 1], ids[i : i + 1])
    return name, contexts[-1:]


def drafted(drafter, prompt, written, most):
    return drafter.draft(*write(drafter, prompt, written), most, 0.3)[0][0].tolist()


def test_a_habit_is_drafted_as_far_as_it_is_known_or_up_to_the_limit():
    drafter = Drafter()
    assert drafted(drafter, [1], CALL[:2], 9) == []
    for i in range(20):
        write(drafter, [100 + i], CALL)
    assert drafted(drafter, [3], CALL[:2], 9) == CALL[2:]
    assert drafted(drafter, [4], CALL[:2], 2) == CALL[2:4]


def test_new_arguments_are_copied_from_a_sequences_own_prompt():
    drafter = Drafter()
    for start in range(100, 600, 10):
        write(drafter, range(start, start + 8), range(start, start + 6))
    own = write(drafter, range(900, 908), [900])
    write(drafter, [900, 7, 8, 9], [])
    assert drafter.draft(*own, 3, 0.3)[0].tolist() == [[901, 902, 903]]


def test_matches_that_keep_failing_are_not_drafted():
    drafter, rng = Drafter(), np.random.default_rng(0)
    assert drafted(drafter, [1], rng.integers(9, size=500).tolist(), 9) == []
