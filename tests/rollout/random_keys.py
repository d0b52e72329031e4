"""Random passes for the sampler's attention, and what it must give."""

import numpy as np
from scipy.special import softmax


def random_keys(rng, tokens, count):
    """Each token's own key, and others that all tokens, a few or one see, some of them only later."""
    first = rng.integers(0, tokens, count) * rng.integers(0, 2, count)
    end = np.minimum(tokens, first + rng.choice([1, 5, tokens], count))
    ranges = np.c_[[first, end], [np.arange(tokens), np.arange(tokens) + 1]]
    later = np.r_[rng.random(count) < 0.1, np.zeros(tokens)]  # Every token is at position 0.
    return np.int32([rng.permutation(ranges.shape[1]) + 1, *ranges, later])


def as_mask(keys, tokens, slots):
    mask = np.zeros((len(tokens), slots), int)
    np.add.at(mask.T, keys[0], ((keys[1] <= tokens[:, None]) & (tokens[:, None] < keys[2]) & (keys[3] == 0)).T)
    return mask


def plain_attention(queries, pool, keys):
    tokens, heads, dim = queries.shape
    pooled_keys, values = pool.swapaxes(1, 2).repeat(heads // pool.shape[2], 1)
    scores = queries.swapaxes(0, 1) @ pooled_keys.swapaxes(1, 2) / np.sqrt(dim)
    weights = softmax(np.where(as_mask(keys, np.arange(tokens), pool.shape[1]), scores, -np.inf), -1)
    return (weights @ values).swapaxes(0, 1).reshape(tokens, -1)
