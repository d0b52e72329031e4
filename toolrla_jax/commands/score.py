"""`toolrla score`: print the reward of each record in a file, one JSON line each."""

import argparse
import sys
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import TypeVar

from pydantic_core import to_json

from toolrla_jax.data.fields import optional, typed, wrong
from toolrla_jax.data.files import read_rows
from toolrla_jax.data.shapes import from_row
from toolrla_jax.episode import Episode, Expected, Json, Turn
from toolrla_jax.errors import UserError
from toolrla_jax.rewards import Reward, RewardSettings, make_reward
from toolrla_jax.rewards.rules import bundled_rules, find_rules
from toolrla_jax.rewards.score import describe

# Compliance is a term of the paper's rewards, so they come with the rules of the paper's domain. No other reward does.
IMPLIED_RULES = dict.fromkeys(("multiplicative", "additive", "binary"), "finance")
_RUN = 32

T = TypeVar("T")


def main(argv: list[str]) -> None:
    options = _parser().parse_args(argv)
    implied = IMPLIED_RULES.get(options.reward, "none")

    @cache
    def reward(rules: str, variant: str) -> Reward:
        settings = RewardSettings(options.penalty, options.require_thought == "true", variant)
        return make_reward(options.reward, settings, find_rules(rules))

    reward(options.rules or "none", options.variant)  # Bad options are refused before any input is read.
    explain = implied != "none"
    for place, row, episode in _in_runs(_episodes(options.file)):
        try:
            named = options.rules or _recorded_rules(episode)
            variant = optional(row, "variant", str) or options.variant
            score = reward(named or implied, variant)(episode, _step(row, options.step))
        except Exception as error:
            raise UserError(f"{place}: {describe(error)}") from error
        if explain and not named and score.components["compliance"]:
            print(f"note: {place} breaks the {implied} rules; choose others with --rules=FILE|none", file=sys.stderr)
            explain = False
        sys.stdout.buffer.write(to_json({"total": score.total, **score.components}) + b"\n")
    sys.stdout.buffer.flush()


def _parser() -> argparse.ArgumentParser:
    defaults = RewardSettings()
    parser = argparse.ArgumentParser(prog="toolrla score", description="Print the reward of each record in a file.")
    add = parser.add_argument
    add("file", metavar="FILE", help="episode records, or rows of output and response for toolrl; - is standard input")
    add(
        "--reward",
        default="multiplicative",
        help="multiplicative, additive, binary, grounded, toolrl, FILE.py:function",
    )
    add("--rules", help="a YAML file, finance or none (default: the record's; else finance for the paper's rewards)")
    add("--penalty", type=float, default=defaults.penalty, help="the cost of breaking a rule (default: %(default)s)")
    add("--require_thought", type=str.lower, choices=("true", "false"), default=str(defaults.require_thought))
    add("--variant", default=defaults.variant, help="the toolrl variant, for rows that name none")
    add("--step", type=int, default=0, help="the training step, for rows that give none")
    return parser


def _in_runs(items: Iterator[T]) -> Iterator[T]:
    """The same items, made several at a time. Staying in one step keeps the CPU's caches warm, and saves a fifth."""
    while True:
        run: list[T] = []
        try:
            run += islice(items, _RUN)
        finally:
            yield from run  # Those before a bad row too.
        if len(run) < _RUN:
            return


def _episodes(file: str) -> Iterator[tuple[str, Json, Episode]]:
    place = ""
    for place, row in _in_runs(read_rows(file)):
        try:
            yield place, row, _episode(row)
        except UserError as error:
            raise UserError(f"{place}: {error}") from error
    if not place:
        raise UserError(f"{file} has no rows")


def _episode(row: Json) -> Episode:
    if isinstance(row, dict) and "response" in row and "messages" not in row:
        turn = Turn("assistant", typed(row["response"], str, "response"))
        return Episode("", (turn,), expected=Expected(output=typed(row.get("output"), str, "output")), verbatim=True)
    item = from_row(row, "")
    if not isinstance(item, Episode):
        raise UserError("only an episode has a reward, and this is a task or a preference pair")
    return item


def _recorded_rules(episode: Episode) -> str:
    """The rules of the run that wrote the record. A record may not name a file: data chooses nothing to be read."""
    name = optional(dict(episode.meta), "rules", str)
    if name and name != "none" and name not in bundled_rules():
        raise UserError(f"this episode's run had rules of its own ({name}); name their file with --rules")
    return name


def _step(row: Json, default: int) -> int:
    step = default if row.get("step") is None else row["step"]
    if type(step) is not int or step < 0:
        raise wrong("step", "a whole number from 0", step)
    return step
