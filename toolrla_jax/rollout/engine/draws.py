"""Sampling from logits by inverting their CDF at a uniform number: first choose a block of ids, then an id in it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from toolrla_jax.model.ops import project

_BLOCK = 128  # It divides the usual sizes of an output head, whose logits then need no padding.
_MIN_TEMPERATURE = 1e-6  # Lower temperatures decode greedily, since dividing by them could overflow.
_GREEDY_SCALE = 1e30  # Greedy decoding scales the logits by this, so that only the largest has any probability.


class Distributions(NamedTuple):
    logits: Array  # [distribution, block, id], with those of any ids past the vocabulary.
    top: Array  # [distribution]: the largest logit.
    blocks: Array  # [distribution, block]: the sum of its ids' weights, where the largest logit has weight 1.
    sampled: Array  # [distribution]: false if it is greedy.


def distributions(hidden: Array, head: Array, temperatures: Array, vocab: int, dtype: str) -> Distributions:
    """The softmax of `hidden` [distribution, width] times `head`, over its first `vocab` ids."""
    sampled = temperatures >= _MIN_TEMPERATURE
    logits = project((hidden / jnp.where(sampled, temperatures, 1)[:, None])[None], head, dtype)[0]
    logits = jnp.pad(logits, ((0, 0), (0, -len(head) % _BLOCK))).reshape(len(hidden), -1, _BLOCK)

    def summed(logits: Array) -> Array:
        top = logits.max(-1)
        return jnp.stack([top, _weights(logits - top[..., None], sampled[:, None, None]).sum(-1)])

    # Slice the sums and mask one block. Slicing or masking all the logits would copy them.
    whole, rest = divmod(vocab, _BLOCK)
    parts = [summed(logits)[..., :whole], *([summed(logits[:, whole : whole + 1, :rest])] if rest else [])]
    tops, sums = jnp.concatenate(parts, -1)
    top = tops.max(-1)
    return Distributions(logits, top, sums * _weights(tops - top[:, None], sampled[:, None]), sampled)


def draw(given: Distributions, which: Array, uniforms: Array, vocab: int) -> tuple[Array, Array]:
    """A token from distribution `which` [draw] for each of `uniforms`, and its log-probability."""
    top, blocks, sampled = (x[which] for x in given[1:])
    total = blocks.sum(-1)
    block, rest = _invert(blocks, jnp.where(sampled, uniforms, 0) * total)
    ids = block[:, None] * _BLOCK + jnp.arange(_BLOCK)
    gaps = jnp.where(ids < vocab, given.logits[which, block] - top[:, None], -jnp.inf)
    chosen = jnp.arange(len(ids)), _invert(_weights(gaps, sampled[:, None]), rest)[0]
    return ids[chosen], gaps[chosen] - jnp.log(total)


def _weights(gaps: Array, sampled: Array) -> Array:
    return jnp.exp(gaps * jnp.where(sampled, 1, _GREEDY_SCALE))


def _invert(weights: Array, mass: Array) -> tuple[Array, Array]:
    """Find where the cumulative `weights` [draw, choice] reach `mass` [draw]. Returns the choice and the mass left."""
    before = weights.cumsum(-1) - weights
    # Never pick a choice of weight 0, even with rounding errors. The first other one has exactly 0 before it.
    choice = jnp.where((before <= mass[:, None]) & (weights > 0), jnp.arange(weights.shape[-1]), 0).max(-1)
    return choice, mass - before[jnp.arange(len(choice)), choice]
