"""A small update must survive a server that loads the export in bfloat16."""

import json

import jax
import ml_dtypes
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from tests.model.logits import load
from tests.model.test_convert import save_theirs
from toolrla_jax.model.convert import load_params, save_model
from toolrla_jax.model.rounding import round_stochastically


@pytest.mark.parametrize(("dtype", "step"), [(ml_dtypes.bfloat16, 2**-7), (np.float16, 2**-10)])
@pytest.mark.parametrize("sign", [1, -1])
def test_stochastic_rounding_is_unbiased_and_keeps_exact_values(dtype, step, sign):
    values = sign * np.repeat(np.float32([[1], [1 + step / 8]]), 20_000, axis=1)
    exact, between = sign * round_stochastically(values, dtype, np.random.default_rng(0)).astype(np.float64)
    assert set(exact) == {1} and set(between) == {1, 1 + step}
    assert (between.mean() - 1) / step == pytest.approx(1 / 8, abs=0.01)


@pytest.mark.parametrize(
    ("size", "bits", "dtype", "kept"),
    [(5e-5, None, "bfloat16", (0.8, 1.2)), (5e-5, 32, "float32", (0, 0.4)), (1e-2, None, "float32", (0.95, 1.05))],
)
def test_the_default_export_keeps_an_update_in_bfloat16(tmp_path, size, bits, dtype, kept):
    before = save_theirs(tmp_path / "base", "qwen2", torch.bfloat16).model.layers[0].mlp.down_proj.weight.detach()
    model, weights = load(tmp_path / "base")
    down = weights["params"]["layers"]["down"]
    update = size * np.random.default_rng(0).choice([-1, 1], down["kernel"].shape)
    down["kernel"] += update
    save_model(tmp_path, model, weights, tmp_path / "base", bits)
    assert json.loads((tmp_path / "config.json").read_text())["dtype"] == dtype
    after = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16).model.layers[0].mlp.down_proj.weight
    moved = (after.detach().double() - before.double()).numpy()
    assert kept[0] < np.vdot(moved, update[0]) / np.vdot(update[0], update[0]) < kept[1]


def test_a_base_that_is_frozen_in_bfloat16_keeps_a_small_update_of_its_float32_files(tmp_path):
    save_theirs(tmp_path / "base", "qwen2", torch.bfloat16)
    model, weights = load(tmp_path / "base")
    down = weights["params"]["layers"]["down"]
    before, update = np.array(down["kernel"]), 5e-5 * np.random.default_rng(0).choice([-1, 1], down["kernel"].shape)
    down["kernel"] += update
    save_model(tmp_path, model, weights, tmp_path / "base")
    like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, "bfloat16", sharding=x.sharding), weights["params"])
    moved = np.float32(load_params(tmp_path, model, like)["layers"]["down"]["kernel"]) - before
    assert 0.8 < np.vdot(moved, update) / np.vdot(update, update) < 1.2
