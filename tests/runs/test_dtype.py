"""What `compute.dtype=auto` chooses."""

import jax
import pytest

from tests.small_runs import shop
from tests.small_runs import workspace as workspace
from toolrla_jax import configure, train
from toolrla_jax.runs.models import load_model, load_trained
from toolrla_jax.training import loaded_model


@pytest.mark.parametrize(
    ("native", "least_width", "setting", "expected"),
    [
        (True, 64, "auto", "bfloat16"),
        (True, 65, "auto", "float32"),
        (False, 64, "auto", "float32"),
        (True, 64, "float32", "float32"),
    ],
)
def test_auto_needs_the_instructions_and_a_wide_model(tiny_model, monkeypatch, native, least_width, setting, expected):
    monkeypatch.setattr(loaded_model, "cpu_has_bfloat16", lambda: native)
    monkeypatch.setattr(loaded_model, "_LEAST_BFLOAT16_WIDTH", least_width)
    assert load_model(configure({"model": str(tiny_model), "compute.dtype": setting})).model.dtype == expected


def test_a_run_keeps_its_dtype_on_a_machine_that_would_choose_another(tiny_model, tmp_path, monkeypatch):
    sizes = {"sft.steps": 1, "grpo.steps": 0, "dpo.steps": 0, "lora.rank": 2, "limits.turn_tokens": 4}
    config = shop(tiny_model, tmp_path, sizes, {"output_dir": "first"})
    train(config)
    monkeypatch.setattr(loaded_model, "cpu_has_bfloat16", lambda: True)
    monkeypatch.setattr(loaded_model, "_LEAST_BFLOAT16_WIDTH", 0)
    assert load_model(configure(config, output_dir="second")).model.dtype == "bfloat16"
    run = train(config)
    assert run.facts["dtype"] == "float32"
    assert {str(x.dtype) for x in jax.tree.leaves(load_trained(run)[1])} == {"float32"}
