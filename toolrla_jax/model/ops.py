"""The decoder's arithmetic. Operands are rounded to a compute type; sums, softmax and activations stay float32."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

_FEW_TOKENS = 64


def product(spec: str, a: Array, b: Array, dtype: str) -> Array:
    """`einsum` on operands of type `dtype`, accumulated in float32."""
    precision = "highest" if dtype == "float32" else None  # Otherwise a GPU would use TF32.
    return jnp.einsum(spec, a.astype(dtype), b.astype(dtype), precision=precision, preferred_element_type=jnp.float32)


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

    return jax.lax.platform_dependent(cpu=flipped, default=plain) if x.shape[1] <= _FEW_TOKENS else plain()


def _project_forward(x: Array, matrix: Array, dtype: str) -> tuple[Array, tuple[Array, Array]]:
    return project(x, matrix, dtype), (x, matrix)


def _project_backward(dtype: str, operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, matrix = operands
    return (
        product("rto,oi->rti", cotangent, matrix, dtype).astype(x.dtype),
        product("rto,rti->oi", cotangent, x, dtype).astype(matrix.dtype),
    )


project.defvjp(_project_forward, _project_backward)


def rotate(x: Array, rotation: tuple[Array, Array]) -> Array:
    """RoPE on `x` [row, token, head, dim], given cosines and sines [row, token, 1, pair]. Later dims are unchanged."""
    cos, sin = rotation
    pairs = cos.shape[-1]
    first, second, *rest = jnp.split(x, 2 if 2 * pairs == x.shape[-1] else [pairs, 2 * pairs], axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin, *rest], axis=-1)
