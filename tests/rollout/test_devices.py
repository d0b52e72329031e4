"""Sampling on four CPU devices. Their number is fixed when JAX starts, so this file is also run as a program."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

from tests.rollout import sharp_model
from toolrla_jax.rollout import local
from toolrla_jax.rollout.engine import forward
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.local import LocalActor
from toolrla_jax.training.parallel.devices import Devices

LAYOUTS = {"one": (1, False), "copies": (4, False), "shards": (4, True), "two shards": (2, True)}


def sample(base):
    actor, compiled = (
        LocalActor(base.model, base.chat, sharp_model.weights_of(base)),
        forward._layers._cache_size(),
    )
    groups = actor.sample(sharp_model.TASKS, None, Limits(turn_tokens=10), 3, 1.0, [0])
    rollouts = [rollout for group in groups for rollout in group]

    def parts(array):
        return [[shard.device.id, shard.data.size / array.size] for shard in array.addressable_shards]

    used = [sampler._forward for sampler in actor._samplers if sampler.computed_tokens]
    return {
        "ids": [rollout.tokens.ids for rollout in rollouts],
        "log_probs": [log_prob for rollout in rollouts for log_prob in rollout.log_probs],
        "kernel": [part for one in used for part in parts(one._layers[0]["params"]["qkv"]["kernel"])],
        "head": [part for one in used for part in parts(one._head)],
        "pool": [part for one in used for part in parts(one._pools[0][0])],
        "compiled": forward._layers._cache_size() - compiled,
    }


def main(folder):
    local.CPU = replace(sharp_model.SMALL, draft_tokens=0)
    base = sharp_model.load(sharp_model.write(folder), rank=4)
    bases = {name: Devices(tuple(jax.devices()[:count]), sharded) for name, (count, sharded) in LAYOUTS.items()}
    results = {name: sample(replace(base, devices=devices)) for name, devices in bases.items()}
    local.CPU = replace(sharp_model.IN_BLOCKS, layers_per_call=1)
    print(json.dumps(results | {"two shards, in blocks": sample(replace(base, devices=bases["two shards"]))}))


@pytest.fixture(scope="module")
def results(tmp_path_factory, pytestconfig):
    command = [sys.executable, "-m", "tests.rollout.test_devices", tmp_path_factory.mktemp("sharp")]
    env = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    return json.loads(subprocess.check_output(command, env=env, cwd=pytestconfig.rootpath, timeout=600))


def test_copies_and_shards_give_the_rollouts_of_one_device(results):
    assert len(set(map(tuple, results["one"]["ids"]))) == 12
    for name, result in results.items():
        assert result["ids"] == results["one"]["ids"], name
        np.testing.assert_allclose(result["log_probs"], results["one"]["log_probs"], atol=1e-4, err_msg=name)


def test_every_device_holds_its_share_and_samples(results):
    # The model's two key heads divide between two devices, and not between four.
    for name, weight_share, pool_share in [("shards", 1 / 4, 1), ("two shards", 1 / 2, 1 / 2), ("copies", 1, 1)]:
        result, (count, sharded) = results[name], LAYOUTS[name]
        assert result["kernel"] == result["head"] == [[device, weight_share] for device in range(count)], name
        assert result["pool"] == [[device, pool_share] for device in range(count)], name
        assert result["compiled"] <= (1 if sharded else count), name


if __name__ == "__main__":
    main(Path(sys.argv[1]))
