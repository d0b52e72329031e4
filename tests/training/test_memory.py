"""Memory as the compiler estimates it."""

import json
import subprocess
import sys

import pytest

from experiments.memory import CASES, Case, estimate
from tests.model.families import CONFIGS
from toolrla_jax.model.head import CPU_CHUNK


@pytest.fixture(scope="module")
def estimates(pytestconfig):
    command = [sys.executable, "-m", "experiments.memory", "--json"]
    lines = subprocess.check_output(command, cwd=pytestconfig.rootpath, timeout=900).splitlines()
    return {line["case"]: line for line in map(json.loads, lines)}


@pytest.mark.parametrize(("case", "limit"), [("14b-fsdp", 80e9), ("14b-lora", 80e9), ("135m-16k-catalogue", 16e9)])
def test_the_step_fits(estimates, case, limit):
    assert 0 < estimates[case]["step"] < estimates[case]["peak"] < limit


def test_fsdp_leaves_each_device_an_eighth_of_the_papers_model(estimates):
    assert estimates["14b-fsdp"]["weights"] == pytest.approx(4 * 14.77e9 / 8, rel=1e-3)


def test_ten_times_the_rows_need_little_more_memory(estimates):
    assert CASES["135m-10x-rows"].samples == 10 * CASES["135m"].samples
    assert estimates["135m"]["step"] < estimates["135m-10x-rows"]["step"] <= 1.5 * estimates["135m"]["step"]


def test_the_gradient_never_holds_all_logits_of_a_row():
    def step(vocab):
        case = Case(CONFIGS["qwen2"] | {"vocab_size": vocab}, vocab, "float32", prompt=1, answer=2047, samples=2)
        return estimate(case)["step"]

    # A row is 16 chunks. One chunk's logits, their softmax and their gradient may be held at once.
    assert 0 < step(400_000) - step(200_000) < 4 * (4 * 200_000 * CPU_CHUNK)
