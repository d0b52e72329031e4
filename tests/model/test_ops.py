import jax
import numpy as np
import pytest

from toolrla_jax.model.ops import narrow, project


def test_narrowing_gives_a_nearest_bfloat16_and_keeps_what_is_not_finite():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=100_000) * 10.0 ** rng.integers(-30, 30, 100_000)).astype(np.float32)
    found, cast = np.float32(narrow(x, "bfloat16")), np.float32(x.astype("bfloat16"))
    np.testing.assert_array_equal(np.abs(found - x), np.abs(cast - x))
    special = np.float32([0, np.inf, -np.inf, np.nan, -np.nan])
    np.testing.assert_array_equal(np.float32(narrow(special, "bfloat16")), special)


@pytest.mark.parametrize("sizes", [(1, 1, 8, 12), (1, 24, 96, 40), (2, 70, 4, 96)])
def test_a_bfloat16_projection_and_its_gradients_are_exact_on_small_integers(sizes):
    (rows, tokens, inputs, outputs), rng = sizes, np.random.default_rng(0)
    shapes = (rows, tokens, inputs), (outputs, inputs), (rows, tokens, outputs)
    x, matrix, cotangent = (rng.integers(-8, 9, shape).astype(np.float32) for shape in shapes)

    @jax.jit
    def ours(x, matrix):
        y, backward = jax.vjp(lambda *operands: project(*operands, "bfloat16"), x, matrix)
        return y, *backward(cotangent)

    expected = x @ matrix.T, cotangent @ matrix, np.einsum("rto,rti->oi", cotangent, x)
    for found, wanted in zip(ours(x, matrix), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)
