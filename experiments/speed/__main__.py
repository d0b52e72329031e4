"""Time this library and its peers on the same work, one process after another."""

import argparse
import json
import sys
from pathlib import Path

from toolrla_jax.commands import cli
from toolrla_jax.errors import UserError, unknown

_MAX_STEPS = 1000
_TUNINGS = ("lora", "full")


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m experiments.speed", description=__doc__, allow_abbrev=False)
    add, source = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add(
        "--workload",
        action="append",
        metavar="NAME",
        help="catalogue, personal, conversation, finance, toolrl, dpo, unshared, latency, catalogue_gpu, rows or "
        "long_catalogue; may be repeated (default: all)",
    )
    add("--peers", default="trl,tunix", metavar="NAMES", help="of trl, trl_compiled, tunix, or none (%(default)s)")
    add("--tuning", choices=_TUNINGS, help="train LoRA, or every weight (default: a row for each)")
    add("--steps", type=int, default=3, metavar="N", help="timed steps after the first (default: 3)")
    add("--peer_steps", type=int, metavar="N", help="fewer for peers; with 0, TRL's first step is its timing")
    add("--json", action="store_true", help="print one line of JSON for each row")
    source("--model", help="a Hugging Face model's name or folder (default: the default recipe's)")
    source("--shape", help="random weights, with no network: smollm2, qwen2.5-1.5b, qwen3.5-0.8b or qwen3.5-short")
    add("--agent", metavar="RUN_OR_FOLDER", help="the SFT model for finance and latency (default: train it)")
    add("--peer_dtype", choices=("auto", "float32", "bfloat16"), default="auto", help="default: the faster")
    add("--trl_python", metavar="PATH", help="the Python for TRL's environment (default: this one)")
    add("--tunix_python", metavar="PATH", help="the Python for Tunix's environment (default: python3.12)")
    add("--in_process", action="store_true", help="run our side in this process, for a profiler")
    options = parser.parse_args(argv)

    from experiments.speed.benchmark import measure
    from experiments.speed.peers import PEERS
    from experiments.speed.results import NOT_TIMED, as_text
    from experiments.speed.shapes import SHAPES
    from experiments.speed.workloads import WORKLOADS
    from toolrla_jax.model.hub import model_folder

    names = list(dict.fromkeys(options.workload or WORKLOADS))
    options.peers = options.peers.split(",")
    shapes = [options.shape] if options.shape else []
    for kind, given, known in (
        ("workload", names, list(WORKLOADS)),
        ("peer", options.peers, [*PEERS, "none"]),
        ("shape", shapes, list(SHAPES)),
    ):
        if wrong := [name for name in given if name not in known]:
            raise unknown(kind, wrong[0], known)
    if not 1 <= options.steps <= _MAX_STEPS or not 0 <= (options.peer_steps or 0) <= options.steps:
        raise UserError(f"--steps must be from 1 to {_MAX_STEPS}, and --peer_steps from 0 to --steps")
    if options.in_process and (len(names) > 1 or options.peers != ["none"]):
        raise UserError("--in_process needs one --workload and --peers=none, since this process keeps its memory")
    if options.agent and not Path(options.agent).expanduser().is_dir():
        raise UserError(f"--agent={options.agent} is not a folder; name a run's folder or an exported model's")
    if options.model:
        model_folder(options.model)

    failed = False
    for name in names:
        tunings = [options.tuning] if options.tuning else _TUNINGS[: 1 if options.in_process else None]
        for tuning in ["none"] if WORKLOADS[name].kind == "latency" else tunings:
            row = measure(name, tuning, options)
            failed |= row["failed"]
            print(json.dumps(row) if options.json else as_text(WORKLOADS[name], row), flush=True)
    print(NOT_TIMED, file=sys.stderr if options.json else sys.stdout)
    return int(failed)


if __name__ == "__main__":
    sys.exit(cli.run(main, sys.argv[1:]))
