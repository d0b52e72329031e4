"""Run the trials that the claims need and that have no result yet, and write the tables."""

import argparse
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from experiments.study.arms import ARMS, Recipe, Trial
from experiments.study.claims import CLAIMS, Claim
from toolrla_jax import cli
from toolrla_jax.errors import UserError, unknown

if TYPE_CHECKING:
    from experiments.study.results import Results
    from toolrla_jax.config import Config


def main(argv: list[str]) -> None:
    options = _parser().parse_args(argv)
    for name in options.claim:
        if name not in CLAIMS:
            raise unknown("claim", name, CLAIMS)
    for name in ("seeds", "limit"):
        if (value := getattr(options, name)) is not None and value < 1:
            raise UserError(f"--{name} must be at least 1, not {value}")
    if not (find_spec("matplotlib") and find_spec("sklearn")):
        raise UserError('the study needs an extra: run pip install ".[study]" in the clone')

    from experiments.study.page import publish
    from experiments.study.results import Results

    claims = {name: replace(claim, seeds=options.seeds or claim.seeds) for name, claim in CLAIMS.items()}
    results = Results(options.results or options.output_dir / "results")
    page = options.page or results.folder / "README.md"
    tables = publish(claims.values(), results, page)
    if not options.tables_only:
        from experiments.study.trials import Study

        trials = in_order([claims[name] for name in options.claim or claims])
        study = Study(_recipes(options, trials, results), results, options.output_dir, options.limit)
        for trial in [trial for trial in trials if not results.read(trial)]:
            study.result(trial)
            tables = publish(claims.values(), results, page)
    print(tables)


def in_order(claims: list[Claim]) -> list[Trial]:
    """Claim by claim and seed by seed, so that a study that is stopped has whole pairs."""
    pairs = (x.trials(seed) for claim in claims for seed in range(claim.seeds) for x in claim.comparisons)
    return list(dict.fromkeys(trial for pair in pairs for trial in pair))


def _recipes(options: argparse.Namespace, trials: list[Trial], results: "Results") -> "dict[Recipe, Config]":
    """The recipes that `trials` need, checked against those of the results that are there."""
    from toolrla_jax.options import read_config

    recipes = {}
    for name in {ARMS[trial.arm].recipe for trial in trials}:
        config = recipes[name] = read_config(file := getattr(options, name))
        if config.environment != name or config.data.train or config.data.pairs:
            raise UserError(f"--{name}={file} must have environment: {name}, and no data.train or data.pairs")
        if not (config.grpo.steps and (name == "toolrl" or (config.sft.steps and config.dpo.steps))):
            raise UserError(f"--{name}={file} skips a stage that the study compares")
        arms = (arm for arm in ARMS if ARMS[arm].recipe == name)
        results.hold_to(name, config, finished=any(any(results.folder.glob(f"{arm}-*.json")) for arm in arms))
    for trial in trials:
        if trial.split != "test" and (result := results.read(trial)) and result.limit != options.limit:
            raise UserError(f"{results.folder} holds results with another --limit; name a new --results")
    return recipes


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m experiments.study", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--claim", action="append", default=[], help=f"may be repeated (default: all): {', '.join(CLAIMS)}")
    add("--seeds", type=int, help="in place of each claim's own number")
    add("--finance", default="configs/cpu.yaml", metavar="FILE", help="ToolRLA's recipe (default: %(default)s)")
    add("--toolrl", default="configs/toolrl.yaml", metavar="FILE", help="ToolRL's recipe (default: %(default)s)")
    add("--limit", type=int, help="score only this many rows of API-Bank and of BFCL")
    add("--output_dir", type=Path, default=Path("runs/study"), help="for the runs (default: %(default)s)")
    add("--results", type=Path, help="for the result files (default: OUTPUT_DIR/results)")
    add("--page", type=Path, help="the Markdown file that gets the tables (default: RESULTS/README.md)")
    add("--tables_only", action="store_true", help="train nothing")
    return parser


if __name__ == "__main__":
    sys.exit(cli.run(main, sys.argv[1:]))
