"""The arithmetic limit: the floating-point operations that a step needs, and how fast this machine multiplies."""

import timeit
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from toolrla_jax.episode import Tokens
from toolrla_jax.model.architecture import Architecture
from toolrla_jax.packing import shared_length

_CPU_SIZE, _GPU_SIZE = 2048, 8192  # Of the square matrices that are timed.


def needed_flops(shape: Architecture, forward: Sequence[Tokens], trained: Sequence[Tokens], lora: bool) -> float:
    """For a forward pass over `forward`, and a forward and backward pass over `trained`, each distinct prefix once.

    It is 0 for a model with experts or with layers other than full attention, which are not counted.
    """
    if shape.experts.total or set(shape.kinds) != {"attention"}:
        return 0.0
    weights, attention = _forward_flops(shape, trained)
    # The backward pass has two products for each forward one. LoRA skips the one for a frozen matrix's gradient.
    return sum(_forward_flops(shape, forward)) + (2 if lora else 3) * weights + 3 * attention


def peak_flops(dtype: str, gpu: bool) -> float:
    """Operations a second in the fastest of several large matrix products."""
    size = _GPU_SIZE if gpu else _CPU_SIZE
    x = jnp.asarray(np.random.default_rng(0).standard_normal((size, size), np.float32), dtype)
    product = jax.jit(lambda a, b: jnp.matmul(a, b.T, preferred_element_type=jnp.float32))
    return 2 * size**3 / min(timeit.repeat(lambda: product(x, x).block_until_ready(), number=1, repeat=6))


def _forward_flops(shape: Architecture, sequences: Iterable[Tokens]) -> tuple[int, int]:
    """In products with weights, and in attention."""
    tokens = scored = keys = 0
    previous = np.zeros(0, int)
    for sequence in sorted(sequences, key=lambda sequence: sequence.ids):
        ids = np.array(sequence.ids)
        known, previous = shared_length(previous, ids), ids
        tokens += len(ids) - known
        scored += sum(sequence.scored[known:])
        keys += sum(range(known + 1, len(ids) + 1))
    mixed = shape.heads * shape.head_dim
    layer = shape.width * (sum(shape.qkv_widths) + mixed + 3 * shape.mlp_width)
    return 2 * (tokens * shape.layers * layer + scored * shape.width * shape.vocab), 4 * keys * mixed * shape.layers
