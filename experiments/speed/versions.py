"""Time this library beside an older version of it, on the same agent, each from the launch of its process."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments import serving
from experiments.speed.launch import SOURCE, failure, log_file, toolrla_command
from experiments.speed.sandbox import finance
from toolrla_jax.commands import cli
from toolrla_jax.episode import Json
from toolrla_jax.errors import UserError

_CLIENTS = 32
_TEST_TASKS = 500
_EVALUATE = """
import sys, toolrla_jax
result = toolrla_jax.evaluate(sys.argv[1], options={"finance.test": int(sys.argv[2])})
print(len(result.episodes), result.metrics["tcr"].value)
"""

Figures = dict[str, float]  # The first is the one that is compared, and lower is better.


@dataclass(frozen=True)
class Version:
    source: Path
    scratch: Path  # An empty folder.
    log: Path
    variables: Mapping[str, str]

    def run(self, command: list[str]) -> tuple[float, str]:
        """The seconds that `command` takes, and the last line that it prints."""
        start = time.perf_counter()
        with self.log.open("wb") as log:
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=log, env=self.variables, text=True)
        if done.returncode:
            raise failure(done.returncode, self.log)
        return time.perf_counter() - start, done.stdout.strip().rpartition("\n")[2]


def _evaluate(version: Version, options: argparse.Namespace) -> Figures:
    seconds, line = version.run(
        [sys.executable, "-P", "-c", _EVALUATE, options.agent, str(options.limit or _TEST_TASKS)]
    )
    tasks, tcr = map(float, line.split())
    return {"seconds": seconds, "tasks": tasks, "tcr": tcr}


def _apibank(version: Version, options: argparse.Namespace) -> Figures:
    given = [f"--{name}={value}" for name in ("limit", "turn_tokens") if (value := getattr(options, name))]
    command = ["eval", "--benchmark=apibank", f"--model={options.agent}", f"--output_dir={version.scratch}", *given]
    seconds, _ = version.run([*toolrla_command(version.source), *command])
    results = json.loads((version.scratch / "results.json").read_bytes())
    scores = {name: results["scores"]["all"][name]["value"] for name in ("accuracy", "cut_off")}
    return {"seconds": seconds, "rows": results["rows"], **scores}


def _server(version: Version, options: argparse.Namespace) -> Figures:
    questions = cycle([task.messages[-1].content for task in finance(test=_TEST_TASKS).test])
    start = time.perf_counter()
    with serving.server([options.agent], version.source, version.variables) as (url, process):
        launch = time.perf_counter() - start
        first, rest = (
            serving.load(url, process, questions, _CLIENTS, x) for x in (options.seconds / 4, options.seconds)
        )
    if first["errors"] or rest["errors"]:
        raise UserError(f"requests failed: {first['outcomes']}, then {rest['outcomes']}")
    answered = first["requests"] + rest["requests"]
    return {
        "seconds_a_request_from_launch": (launch + first["seconds"] + rest["seconds"]) / answered,
        "launch_seconds": launch,
        **{name: rest[name] for name in ("requests_per_second", "tokens_per_second", "p95_seconds")},
    }


def _host(version: Version, options: argparse.Namespace) -> Figures:
    return json.loads(version.run([sys.executable, "-P", str(Path(__file__).with_name("host_time.py"))])[1])


WORKLOADS: dict[str, tuple[Callable[[Version, argparse.Namespace], Figures], str]] = {
    "host": (_host, "12x"),
    "evaluate": (_evaluate, "2x"),
    "apibank": (_apibank, "2x"),
    "server": (_server, "2x"),
}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m experiments.speed.versions", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("older", type=Path, help="the older version's source folder, which holds toolrla_jax/")
    add("--agent", help="a run's or an exported folder that both versions can load")
    add("--workload", action="append", choices=WORKLOADS, help="may be repeated (default: all)")
    add("--runs", type=int, default=1, metavar="N", help="the first has a cold compilation cache (default: 1)")
    add("--limit", type=int, metavar="N", help="fewer tasks or rows, in evaluate and apibank")
    add("--turn_tokens", type=int, metavar="N", help="a lower limit on a turn, in apibank")
    add("--seconds", type=float, default=60, help="of load on the server, after a quarter as many (default: 60)")
    add("--json", action="store_true", help="print one line of JSON for each row")
    options = parser.parse_args(argv)
    names = list(dict.fromkeys(options.workload or WORKLOADS))
    if not all(x is None or x > 0 for x in (options.runs, options.limit, options.turn_tokens, options.seconds)):
        raise UserError("--runs, --limit, --turn_tokens and --seconds must be above 0")
    if not (options.older / "toolrla_jax/__init__.py").is_file():
        raise UserError(f"{options.older} is not this library's source; `git worktree add` makes one for a commit")
    if names != ["host"] and not options.agent:
        raise UserError("name the agent with --agent")

    for name in names:
        with TemporaryDirectory() as folder:
            for run in range(options.runs):
                row = _row(name, run, Path(folder), options)
                print(json.dumps(row) if options.json else _as_text(row), flush=True)
    return 0


def _row(name: str, run: int, folder: Path, options: argparse.Namespace) -> dict[str, Json]:
    (measure, target), sides = WORKLOADS[name], {}
    for side, source in (("this", SOURCE), ("older", options.older.resolve())):
        variables = os.environ | {
            "PYTHONPATH": str(source),
            "JAX_COMPILATION_CACHE_DIR": str(folder / f"{side}-compiled"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",  # As both versions set it for a folder of their own.
        }
        sides[side] = measure(Version(source, folder / f"{side}-{run}", log_file(f"{name}-{side}"), variables), options)
    this, older = (next(iter(figures.values())) for figures in sides.values())
    return {
        "workload": name,
        "cache": "warm" if run else "cold",
        "ratio": older / this,
        "target": target,
        "sides": sides,
    }


def _as_text(row: dict[str, Json]) -> str:
    lines = ["{workload}, with a {cache} compilation cache: ratio {ratio:.2f}x, target {target}".format_map(row)]
    for side, figures in row["sides"].items():
        lines.append(f"  {side:<6}" + ", ".join(f"{name} {value:.4g}" for name, value in figures.items()))
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(cli.run(main, sys.argv[1:]))
