"""The decoder's arithmetic. Operands are rounded to a compute type; sums, softmax and activations stay float32."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from toolrla_jax.support.buckets import largest_divisor
from toolrla_jax.support.runtime import on_cpu

_FEW_TOKENS, _FEWEST_FLIPPED_BFLOAT16 = 64, 16
_TRANSPOSED_COLUMNS = 32


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def narrow(x: Array, dtype: str) -> Array:
    """`x` rounded to the nearest value in `dtype`. On a CPU, integer operations do it over twice as fast as a cast."""
    if (x.dtype, dtype) != (jnp.float32, "bfloat16") or not on_cpu():
        return x.astype(dtype)
    upper_half = (jax.lax.bitcast_convert_type(x, jnp.uint32) + 0x8000) >> 16
    return jax.lax.bitcast_convert_type(upper_half.astype(jnp.uint16), dtype)


narrow.defjvp(lambda dtype, primals, tangents: (narrow(primals[0], dtype), tangents[0].astype(dtype)))


def saved_as(x: Array, dtype: str) -> Array:
    """`x` rounded to `dtype` and widened again, and marked to be saved in that form for the backward pass."""
    if dtype == "float32":
        return checkpoint_name(x, "product")

    def rounded(x: Array) -> Array:
        # Saved as integers: to write one layer's bfloat16, a CPU would convert every layer's to float32.
        bits = checkpoint_name(jax.lax.bitcast_convert_type(narrow(x, dtype), jnp.uint16), "product")
        return jax.lax.bitcast_convert_type(bits.astype(jnp.uint32) << 16, jnp.float32)

    straight_through = jax.custom_jvp(rounded)
    straight_through.defjvp(lambda primals, tangents: (rounded(*primals), tangents[0]))
    return straight_through(x)


def product(spec: str, a: Array, b: Array, dtype: str) -> Array:
    """`einsum` on operands of type `dtype`, accumulated in float32."""
    precision = "highest" if dtype == "float32" else None  # Otherwise a GPU would use TF32.
    a, b = narrow(a, dtype), narrow(b, dtype)
    return jnp.einsum(spec, a, b, precision=precision, preferred_element_type=jnp.float32)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def project(x: Array, matrix: Array, dtype: str) -> Array:
    """`x` [row, token, in] times `matrix` [out, in]. The custom VJP keeps backward operands in `dtype`."""
    if x.size == x.shape[-1] and dtype != "float32":
        # XLA's CPU kernel for bfloat16 needs two tokens. The barrier stops XLA from dropping the second again.
        return jax.lax.optimization_barrier(project(jnp.pad(x, ((0, 0), (0, 1), (0, 0))), matrix, dtype))[:, :1]

    def plain() -> Array:
        return product("rti,oi->rto", x, matrix, dtype)

    def flipped() -> Array:
        # On a CPU, XLA repacks the right operand first. For a few tokens that costs more than the product itself.
        return jax.lax.optimization_barrier(product("oi,rti->ort", matrix, x, dtype)).transpose(1, 2, 0)

    few = x.shape[1] <= _FEW_TOKENS and (dtype == "float32" or x.shape[1] > _FEWEST_FLIPPED_BFLOAT16)
    return jax.lax.platform_dependent(cpu=flipped, default=plain) if few else plain()


def _project_forward(x: Array, matrix: Array, dtype: str) -> tuple[Array, tuple[Array, Array]]:
    return project(x, matrix, dtype), (x, matrix)


def _project_backward(dtype: str, operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, matrix = operands
    d_x = product("rto,oi->rti", cotangent, matrix, dtype).astype(x.dtype)
    if dtype == "float32" or not on_cpu():
        return d_x, product("rto,rti->oi", cotangent, x, dtype).astype(matrix.dtype)
    # A CPU's bfloat16 kernel needs its left operand transposed. For LoRA's narrow `x`, that and the result are smaller.
    flip = 4 * (x.size + matrix.size) < cotangent.size
    left, right = (jax.lax.collapse(narrow(y, dtype), 0, 2) for y in ((x, cotangent) if flip else (cotangent, x)))
    d_matrix = product("it,to->io", _transposed(left, dtype), right, dtype)
    return d_x, (jax.lax.optimization_barrier(d_matrix).T if flip else d_matrix).astype(matrix.dtype)


def _transposed(x: Array, dtype: str) -> Array:
    """`x.T`, as products of the identity with a few columns each. XLA's own transpose is slower on a CPU."""
    size = largest_divisor(x.shape[1], _TRANSPOSED_COLUMNS)
    blocks = x.reshape(len(x), -1, size).swapaxes(0, 1)
    identity = jnp.broadcast_to(jnp.eye(size, dtype=dtype), (len(blocks), size, size))
    return product("bij,btj->bit", identity, blocks, dtype).reshape(-1, len(x))


project.defvjp(_project_forward, _project_backward)


def rotate(x: Array, rotation: tuple[Array, Array]) -> Array:
    """RoPE on `x` [row, token, head, dim], given cosines and sines [row, token, 1, pair]. Later dims are unchanged."""
    cos, sin = rotation
    pairs = cos.shape[-1]
    first, second, *rest = jnp.split(x, 2 if 2 * pairs == x.shape[-1] else [pairs, 2 * pairs], axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin, *rest], axis=-1)
