"""Estimate a training step's memory by compiling it for virtual devices, without running it."""

import argparse
import json
import math
import sys
from dataclasses import dataclass, replace
from typing import Any

from experiments.speed.shapes import SHAPES
from toolrla_jax.commands import cli

QWEN3_14B = {
    "model_type": "qwen3",
    "vocab_size": 151_936,
    "hidden_size": 5120,
    "intermediate_size": 17_408,
    "num_hidden_layers": 40,
    "num_attention_heads": 40,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 40_960,
    "tie_word_embeddings": False,
}
SMOLLM2_135M = SHAPES["smollm2"]


@dataclass(frozen=True)
class Case:
    """A GRPO update on `samples` completions of `answer` tokens, which share only a prompt of `prompt` tokens."""

    config: dict[str, Any]
    vocab: int  # The tokenizer's size.
    dtype: str
    prompt: int
    answer: int
    samples: int
    devices: int = 1
    lora_rank: int = 0


_PAPER = Case(QWEN3_14B, 151_669, "bfloat16", prompt=2048, answer=1024, samples=128)
_LAPTOP = Case(SMOLLM2_135M, 49_152, "float32", prompt=1024, answer=128, samples=64)
CASES = {
    "14b-fsdp": replace(_PAPER, devices=8),
    "14b-lora": replace(_PAPER, lora_rank=32),
    "135m": _LAPTOP,
    "135m-10x-rows": replace(_LAPTOP, samples=640),
    "135m-16k-catalogue": replace(_LAPTOP, prompt=16_000),
}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.memory", description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append", help="one case; may be repeated (default: all)")
    parser.add_argument("--json", action="store_true", help="print one line for each case, in bytes")
    options = parser.parse_args(argv)

    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", max(case.devices for case in CASES.values()))
    if not options.json:
        print("Compiler estimates from XLA's CPU backend, in GB on each device. Nothing was run.")
    for number, name in enumerate(options.case or CASES):
        sizes = estimate(CASES[name])
        if options.json:
            print(json.dumps({"case": name, **sizes}), flush=True)
            continue
        if number == 0:
            print(f"{'case':20}" + "".join(f"{part:>10}" for part in sizes))
        print(f"{name:20}" + "".join(f"{size / 1e9:10.2f}" for size in sizes.values()), flush=True)


def estimate(case: Case) -> dict[str, int]:
    """Bytes on each device: the resident state, the extra for the gradient step and for the update, and the peak."""
    import jax
    import numpy as np

    from toolrla_jax.config import ComputeSettings
    from toolrla_jax.episode import Tokens
    from toolrla_jax.model.architecture import read_architecture
    from toolrla_jax.model.decoder import Model, abstract_weights
    from toolrla_jax.packing import pack
    from toolrla_jax.training.objectives import Surrogate
    from toolrla_jax.training.parallel.devices import ACCELERATOR_STACK, Devices, sharded_step, sharded_update
    from toolrla_jax.training.step import Optimiser, State

    model = Model(read_architecture(case.config), case.vocab, case.dtype, case.lora_rank)
    devices, optimiser = Devices(tuple(jax.devices()[: case.devices]), sharded=case.devices > 1), Optimiser()

    # Compile quickly: buffer assignment does not depend on the optimisation level of the machine code.
    options: dict[str, Any] = {"xla_backend_optimization_level": 0}

    def placed(tree: Any, dtype: str) -> Any:
        return devices.abstract(jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, dtype), tree))

    def shard_bytes(tree: Any) -> int:
        return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in jax.tree.leaves(tree))

    def extra_bytes(program: Any, arguments: Any) -> int:
        """The bytes that `program` needs in addition to `arguments`, which are already counted."""
        used = program.compile(options).memory_analysis()
        fresh_outputs = used.output_size_in_bytes - used.alias_size_in_bytes
        return used.argument_size_in_bytes - shard_bytes(arguments) + fresh_outputs + used.temp_size_in_bytes

    weights = abstract_weights(model)
    frozen = placed({"params": weights.pop("params")}, case.dtype) if case.lora_rank else {}
    trained = placed(weights, "float32")
    state = State(trained, devices.abstract(jax.eval_shape(optimiser.at(0.0).init, trained)))
    # The sampler casts its copy's matrices to the compute dtype, but not the embedding or LoRA.
    sampler = frozen | trained
    params = sampler["params"]
    sampler["params"] = placed(params, case.dtype) | {"embedding": params["embedding"]}

    scored = (False,) * case.prompt + (True,) * (case.answer - 1)
    sequences = [Tokens((0,) * case.prompt + (i + 1,) * (case.answer - 1), scored) for i in range(case.samples)]
    given = dict.fromkeys(("advantage", "old", "sampled"), [0.0] * case.samples)
    stack = ACCELERATOR_STACK if case.dtype == "bfloat16" else 1
    (tree,) = pack(sequences, ComputeSettings().row_tokens, given, devices=case.devices, stack=stack)

    one = np.float32(1)
    step = sharded_step.lower(devices, model, Surrogate(), trained, trained, frozen, tree, one)
    update = sharded_update.lower(devices, optimiser, state, trained, one, one)
    resident = {
        "weights": shard_bytes((frozen, trained)),
        "adam": shard_bytes(state.moments),
        "gradient": shard_bytes(trained),
        "sampler": shard_bytes(sampler),
    }
    transient = {"step": extra_bytes(step, (trained, trained, frozen)), "update": extra_bytes(update, (state, trained))}
    return resident | transient | {"peak": sum(resident.values()) + max(transient.values())}


if __name__ == "__main__":
    sys.exit(cli.run(main, sys.argv[1:]))
