"""Time how long GRPO takes to reach a validation score: this library under default settings, and TRL with LoRA."""

import argparse
import json
import logging
import os
import subprocess
import sys
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments.speed.job import GRPO_ALONE, Curve, ScoreJob
from experiments.speed.launch import SOURCE, failure, run_peer, toolrla_command
from experiments.speed.peers import PEERS
from experiments.speed.results import OURS
from toolrla_jax.commands import cli
from toolrla_jax.config import TOOL_MODEL
from toolrla_jax.episode import Json
from toolrla_jax.errors import UserError
from toolrla_jax.model.hub import model_folder
from toolrla_jax.options import configure
from toolrla_jax.runs.run import Run
from toolrla_jax.support.storage import write_text

logger = logging.getLogger("toolrla_jax.speed")

_LOOPS = ("rollout_func", "environment_factory")
_POLL_SECONDS = 0.5
_CHECKS = 4  # TRL is scored at most this many times in the time that our side took.


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m experiments.speed.to_score", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("config", type=Path, help="a configuration file; the files that it names are looked for beside it")
    add("output", type=Path, help="a folder for the results; what it already holds is not run again")
    add("--score", type=float, default=75, help="the validation score to reach, in percent (%(default)s)")
    add("--multiple", type=float, default=10, help="stop TRL at this multiple of our time (%(default)s)")
    add("--rates", type=float, nargs="*", default=[7e-5, 2e-4, 2e-5], help="TRL's learning rates; none skips TRL")
    add("--trl_loop", choices=_LOOPS, default=_LOOPS[0], help="how TRL plays its episodes (%(default)s)")
    add("--trl_batch", type=int, metavar="N", help="tasks in each of TRL's steps (default: grpo.batch)")
    options = parser.parse_args(argv)
    batch = 1 if options.trl_batch is None else options.trl_batch
    if not (0 <= options.score <= 100 and all(x > 0 for x in (options.multiple, batch, *options.rates))):
        raise UserError("--score must be from 0 to 100, and --multiple, --rates and --trl_batch above 0")
    file, output, target = options.config.resolve(), options.output.resolve(), options.score / 100
    config = configure(file, GRPO_ALONE)
    output.mkdir(parents=True, exist_ok=True)
    results = _Results(output / "results.json", {"config": file.read_text(encoding="utf-8"), "score": options.score})

    with chdir(file.parent):
        model = model_folder(TOOL_MODEL if config.model == "auto" else config.model, config.revision).resolve()
        if OURS not in results.curves:
            results.add(OURS, _ours(file, model, target, output / f"{OURS}.log"))
        if not (ours := seconds_to(results.curves[OURS], target)):
            print(_line(OURS, results.curves[OURS], target))
            raise UserError(f"no time to compare with: this library did not reach {options.score:g}")
        config = replace(config, grpo=replace(config.grpo, batch=options.trl_batch or config.grpo.batch))
        scorer = [sys.executable, "-m", "experiments.speed.score_adapter", str(file)]
        variables = os.environ | {"PYTHONPATH": str(SOURCE)}
        peers: dict[str, Curve] = {}
        for rate in options.rates:
            name = f"trl-{options.trl_loop}-{config.grpo.batch}x{config.grpo.samples}-{rate:g}"
            # Only TRL's best rate counts, so a later one need not run for longer than an earlier one took.
            limit = min([options.multiple * ours, *filter(None, (seconds_to(x, target) for x in peers.values()))])
            if not (curve := results.curves.get(name)) or not (seconds_to(curve, target) or curve[-1][0] >= limit):
                how = (rate, options.trl_loop, target, limit, ours / _CHECKS, scorer, variables)
                results.add(name, run_peer(PEERS["trl"], "trl_to_score", ScoreJob(config, model, *how), name))
            peers[name] = results.curves[name]
    print(as_text(results.curves[OURS], peers, target))
    return 0


def seconds_to(curve: Curve, target: float) -> float | None:
    return next((seconds for seconds, _, score in curve if score >= target), None)


def as_text(ours: Curve, peers: dict[str, Curve], target: float) -> str:
    """A rate that did not reach `target` only shows that TRL would take longer than it ran for."""
    lines = [_line(name, curve, target) for name, curve in ({OURS: ours} | peers).items()]
    times = [(seconds_to(curve, target) or curve[-1][0], not seconds_to(curve, target)) for curve in peers.values()]
    if times and (own := seconds_to(ours, target)):
        seconds, stopped = min(times)
        lines.append(f"ratio {'more than ' if stopped else ''}{seconds / own:.1f}x")
    return "\n".join(lines)


def _line(name: str, curve: Curve, target: float) -> str:
    seconds = seconds_to(curve, target)
    verdict = f"reached {100 * target:g} after {seconds:.0f} s" if seconds else f"did not reach {100 * target:g}"
    points = ", ".join(f"{100 * score:.1f} at step {step} ({seconds:.0f} s)" for seconds, step, score in curve)
    return f"{name}: {verdict}; {points}"


class _Results:
    """Each finished side's curve, kept in a file along with the inputs that all sides had."""

    def __init__(self, file: Path, inputs: dict[str, Json]) -> None:
        self._file, self._inputs = file, inputs
        saved = json.loads(file.read_bytes()) if file.exists() else {"inputs": inputs, "curves": {}}
        if saved.get("inputs") != inputs:
            raise UserError(f"{file} is for another configuration or --score; name a new folder")
        self.curves: dict[str, Curve] = saved["curves"]

    def add(self, name: str, curve: Curve) -> None:
        self.curves[name] = curve
        write_text(self._file, json.dumps({"inputs": self._inputs, "curves": self.curves}) + "\n", private=False)


def _ours(config: Path, model: Path, target: float, log: Path) -> Curve:
    """Run `toolrla train` in a new folder, and watch its log until a validation reaches `target`."""
    logger.info("running %s; its output goes to %s", OURS, log)
    curve: Curve = []
    with TemporaryDirectory() as folder, log.open("wb") as output:
        command = [*toolrla_command(), "train", f"--config_path={config}", f"--model={model}"]
        command += [f"--{name}={value}" for name, value in GRPO_ALONE.items()]
        run, start = Run(Path(folder, "run")), time.perf_counter()
        command.append(f"--output_dir={run.folder}")
        variables = os.environ | {"TOOLRLA_CACHE": str(Path(folder, "cache"))}  # So that no earlier work is reused.
        with subprocess.Popen(command, stdout=output, stderr=output, env=variables) as process:
            try:
                status = None
                while status is None and not seconds_to(curve, target):
                    time.sleep(_POLL_SECONDS)
                    status, validated = process.poll(), [row for row in run.logged() if "validation" in row]
                    curve += [
                        (time.perf_counter() - start, x["step"], x["validation"]) for x in validated[len(curve) :]
                    ]
            finally:
                process.kill()
        write_text(log.with_suffix(".jsonl"), "".join(json.dumps(row) + "\n" for row in run.logged()), private=False)
    if status:
        raise failure(status, log)
    if not curve:
        raise UserError(f"{config} trains without validating: give it validation tasks")
    return curve


if __name__ == "__main__":
    sys.exit(cli.run(main, sys.argv[1:]))
