"""Runs' results, side by side in the terminal."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolrla_jax.evaluation.changes import what_changed
from toolrla_jax.evaluation.intervals import Metric
from toolrla_jax.evaluation.labels import COMPARED, LABELS, Label, breakdowns, components
from toolrla_jax.evaluation.results import by_split, splits_of, subsets
from toolrla_jax.rewards import BUILT_IN
from toolrla_jax.runs.run import Run, differences, essential

_ByStage = dict[str, dict[str, Metric]]


def show_results(runs: Sequence[Run]) -> None:
    """A table for each test split, or else for validation, and then what each stage changed.

    Each metric has a line for each run, named by the settings that set it apart.
    """
    results, labels = [run.results for run in runs], arm_labels(runs)
    tested = all("reward" in entry for result in results for entry in result.values())
    own_reward = any(run.config.reward not in BUILT_IN for run in runs)
    arms = [f"{label}: " if len(runs) > 1 else "" for label in labels]
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    for split in (split for split in splits_of(*results) if (split != "validation") == tested):
        stages = [{stage: by_split(entry).get(split, {}) for stage, entry in result.items()} for result in results]
        console.print(_table(split, stages, labels, own_reward))
        for arm, own in zip(arms, stages, strict=True):
            for stage, metrics in own.items():
                if sentence := what_changed(metrics):
                    console.print(f"{arm}{stage} {sentence}")
        console.print()
    for arm, run, result in zip(arms, runs, results, strict=True):
        for note in subsets(result):
            console.print(f"* {arm}{note}")
        if "grpo" in result:
            console.print(f"{arm}grpo was trained by {run.algorithm}")
        for note in run.kept_steps():
            console.print(arm + note)


def arm_labels(runs: Sequence[Run]) -> list[str]:
    """Name each run by its reward and the settings in which the runs differ. Its folder breaks a tie."""
    configs = [run.config for run in runs]
    varying = [name for name in differences(configs) if name != "reward"]
    labels = [" ".join([x["reward"], *(f"{name}={x[name]}" for name in varying)]) for x in map(essential, configs)]
    return [x if labels.count(x) == 1 else f"{x} ({run.folder.name})" for x, run in zip(labels, runs, strict=True)]


def _table(split: str, runs: Sequence[_ByStage], arms: Sequence[str], own_reward: bool) -> Table:
    stages = list(dict.fromkeys(stage for run in runs for stage in run))
    names = dict.fromkeys(name for run in runs for metrics in run.values() for name in metrics)
    marked = (stage + "*" * any("subset_of" in run.get(stage, {}) for run in runs) for stage in stages)
    title = f"{split.capitalize()} split: value [95% interval] count"
    table = Table("", *(["arm"] if len(runs) > 1 else []), *marked, title=title, box=box.SIMPLE_HEAD)

    def add(name: str, label: Label, signed: bool = False) -> None:
        heading = f"{'  ' * label.detail}{_printable(label.short)} {label.unit}".rstrip()
        for i, (arm, run) in enumerate(zip(arms, runs, strict=True) if name in names else ()):
            cells = (_cell(run.get(stage, {}).get(name), label, signed) for stage in stages)
            table.add_row("" if i else heading, *([arm] if len(runs) > 1 else []), *cells)

    for name, label in _rows(list(names), own_reward):
        add(name, label)
    if any(f"{name}_change" in names for name in COMPARED):
        table.add_row()
        table.add_row("Change by stage", style="bold")
    for name, text in COMPARED.items():
        add(f"{name}_change", LABELS[name]._replace(short=text, detail=True), signed=True)
    return table


def _rows(names: Sequence[str], own_reward: bool) -> Iterator[tuple[str, Label]]:
    """The components of a built-in reward are left to the report."""
    for name, label in LABELS.items():
        yield name, label
        if name == "reward" and own_reward:
            yield from components(names).items()
        yield from breakdowns(names, name).items()


def _cell(metric: Metric | None, label: Label, signed: bool) -> Text:
    if not metric:
        return Text()
    value, low, high = ("-" if x is None else label.text(x, signed) for x in (metric.value, metric.low, metric.high))
    return Text.assemble(value, (f" [{low}, {high}] {metric.count}", "dim"))


def _printable(text: str) -> str:
    """A label from the user's data may be long, or hold a terminal's control codes."""
    shown = "".join(character if character.isprintable() else " " for character in text)
    return shown if len(shown) <= 48 else f"{shown[:47]}…"
