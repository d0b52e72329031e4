"""Turn-level advantages: each turn is compared with the rollouts of its group that reached the same state.

If all that made the same calls got the same reward, their answers get an advantage of 0. That removes the noise that
their wording would add to the gradient, and the trainer does not compute them. A baseline depends only on what came
before its turn, so the gradient still points towards a higher expected reward.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mean

import numpy as np

from toolrla_jax.episode import Tokens


def turn_advantages(sequences: Sequence[Tokens], advantages: Sequence[float]) -> list[np.ndarray]:
    """An advantage for each scored token of a group's rollouts. A turn with no peer keeps the baseline before it."""
    turns = [np.flatnonzero(np.diff(x.scored, prepend=0, append=0)).reshape(-1, 2).tolist() for x in sequences]
    peers = defaultdict(list)
    for sequence, spans, advantage in zip(sequences, turns, advantages, strict=True):
        for start, _ in spans:
            peers[sequence.ids[:start]].append(advantage)
    results = []
    for sequence, spans, advantage in zip(sequences, turns, advantages, strict=True):
        baseline, by_token = 0.0, list[float]()
        for start, stop in spans:
            baseline = mean(others) if len(others := peers[sequence.ids[:start]]) > 1 else baseline
            by_token += [advantage - baseline] * (stop - start)
        results.append(np.array(by_token))
    return results


def up_to_scored(sequence: Tokens, count: int) -> Tokens:
    """The sequence as far as its first `count` scored tokens."""
    end = np.flatnonzero(sequence.scored)[count - 1] + 1
    return Tokens(sequence.ids[:end], sequence.scored[:end])
