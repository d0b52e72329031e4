"""A run's folder: its settings, logs, results, evaluated episodes and checkpoints."""

import json
import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from toolrla_jax.config import Config, HostSettings
from toolrla_jax.episode import Json
from toolrla_jax.errors import UserError, unknown
from toolrla_jax.support.display import Displayable
from toolrla_jax.support.fingerprints import digest
from toolrla_jax.support.output_folder import FolderInUse, own_folder
from toolrla_jax.support.storage import link_folder, write_text

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = 1
STAGES = ("sft", "grpo", "dpo")
_COPYING_SECONDS = 5  # Files that were copied or checked out together can differ this much in their dates.
# Options that say how or where the work is done. They may change when a run resumes.
_INCIDENTAL = (
    "output_dir",
    "wandb.",
    "hosts.",
    "compute.checkpoint_seconds",
    "compute.row_tokens",
    "compute.parallelism",
    "judge.concurrency",
    "judge.timeout_seconds",
    "user.timeout_seconds",
)


@dataclass(frozen=True)
class Run(Displayable):
    """A run's folder. `train` returns one, and `Run.open` opens an earlier one."""

    folder: Path

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        run = cls(Path(folder).expanduser())
        if not run.exists:
            raise UserError(f"{folder} is not a run's folder: it has no run.json")
        if run.facts.get("format") not in range(1, FORMAT + 1):
            raise UserError(f"{folder} was written by a newer toolrla_jax, or by another program; upgrade to open it")
        return run

    @property
    def exists(self) -> bool:
        return (self.folder / "run.json").is_file()

    @property
    def config(self) -> Config:
        from toolrla_jax.options import read_config

        return read_config(self.folder / "config.yaml")

    @property
    def algorithm(self) -> str:
        """What trains the stage `grpo`."""
        config = self.config
        return "PPO" if config.algorithm == "ppo" else "adaptive GRPO" if config.grpo.adaptive else "plain GRPO"

    @property
    def facts(self) -> dict[str, Json]:
        """The contents of run.json, which docs/runs.md describes."""
        return self._read("run.json")

    @property
    def results(self) -> dict[str, dict[str, Json]]:
        """The metrics of `untrained` and of each stage so far."""
        from toolrla_jax.runs.results import checked

        return checked(self._read(file.name), file) if (file := self.folder / "results.json").exists() else {}

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def base(self) -> Path:
        """Where a run that continues another keeps the model that it started from."""
        return self.folder / "base"

    @property
    def own_stages(self) -> Path:
        """Where stages that depend on the user's code are trained, in place of the cache, until the run finishes."""
        return self.folder / "stages"

    @property
    def trained_stages(self) -> list[str]:
        """The stages whose weights the folder holds."""
        return [name for name in STAGES if (self.folder / "checkpoints" / name).is_dir()]

    def predates(self, file: Path) -> bool:
        """Whether `file` was modified after the run last wrote its run.json."""
        return file.stat().st_mtime > (self.folder / "run.json").stat().st_mtime + _COPYING_SECONDS

    @property
    def earlier_steps(self) -> dict[str, int]:
        """The step that each stage kept, where that is not its last. Step 0 is the weights that it started from."""
        kept, config = self.facts.get("kept_steps", {}), self.config
        return {stage: step for stage, step in kept.items() if step != getattr(config, stage).steps}

    def kept_steps(self) -> Iterator[str]:
        """A phrase for each of `earlier_steps`."""
        for stage, step in self.earlier_steps.items():
            if step:
                yield f"{stage} is step {step} of {getattr(self.config, stage).steps}, which validated best"
            else:
                yield f"{stage} is the weights that it started from, which validated best"

    def checkpoint(self, stage: str | None = None) -> Path:
        """The weights after `stage`, by default the last."""
        if not (kept := self.trained_stages):
            raise UserError(f"{self.folder} has no weights: it has not finished a stage, or it is a sweep's trial")
        if stage and stage not in kept:
            raise unknown("stage", stage, kept)
        return self.folder / "checkpoints" / (stage or kept[-1])

    def episodes(self, stage: str, split: str) -> Path:
        """The file of a stage's episodes on a split such as `validation` or `test`, or of GRPO's `groups`."""
        return self.folder / "episodes" / f"{stage}-{split}.jsonl"

    def logged(self) -> list[dict[str, Json]]:
        """The metrics of each step. An incomplete last line is ignored."""
        file = self.folder / "metrics.jsonl"
        lines = file.read_bytes().split(b"\n")[:-1] if file.exists() else []
        return [_parse(line, f"{file}:{number}") for number, line in enumerate(lines, 1) if line.strip()]

    def results_frame(self) -> "DataFrame":
        """A row for each stage, and a column for each metric."""
        from pandas import DataFrame

        frame = DataFrame.from_dict(self.results, orient="index").drop(columns="intervals", errors="ignore")
        return frame.astype(float).rename_axis("stage")

    def metrics_frame(self) -> "DataFrame":
        """A row for each step of each stage."""
        from pandas import DataFrame

        return DataFrame(rows) if (rows := self.logged()) else DataFrame(columns=["stage", "step"])

    def log(self, row: dict[str, Json]) -> None:
        with (self.folder / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def note(self, **facts: Json) -> None:
        self._write("run.json", self.facts | facts)

    def write_results(self, results: dict[str, dict[str, Json]]) -> None:
        self._write("results.json", results)

    def keep_checkpoint(self, stage: str, source: Path) -> None:
        """Hard-link the stage's weights into the run, so that they outlive the cache and take no more space."""
        link_folder(source, self.folder / "checkpoints" / stage)

    def reopen(self) -> list[str]:
        """Return the stages up to the last that has both results and weights. Drop later results and logged steps."""
        results = self.results
        names, whole = list(results), ("untrained", *self.trained_stages)
        while names and names[-1] not in whole:
            names.pop()
        if len(names) < len(results):
            self.write_results({name: results[name] for name in names})
        rows = (row for row in self.logged() if row["stage"] in names)
        write_text(self.folder / "metrics.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        return names

    def _read(self, name: str) -> dict[str, Json]:
        return _parse((self.folder / name).read_bytes(), str(self.folder / name))

    def _write(self, name: str, values: dict[str, Json]) -> None:
        write_text(self.folder / name, json.dumps(values, indent=1) + "\n")


@contextmanager
def start_run(config: Config, inputs: str, facts: dict[str, Json], user_code: bool = False) -> Iterator[Run]:
    """Lock the run's folder: a new one, one that holds this same run, or one whose run failed before it trained.

    Args:
        config: the run's settings.
        inputs: a hash of its model, data and rules.
        facts: more entries for run.json. `code`, if given, is a hash of the library's source.
        user_code: whether results depend on code or servers of the user's, which may have changed unseen. A finished
            run is then never reopened, and an unfinished one resumes only if `config.output_dir` names it.
    """
    from toolrla_jax.options import as_tree

    reward = re.sub(r"\W", "", config.reward.rpartition(":")[2])
    name = f"{reward}-{digest(essential(config), inputs, facts.get('code'))[:8]}"
    folder = Path(config.output_dir or Path("runs", name)).expanduser()
    facts = {"format": FORMAT, "inputs": inputs, **facts}
    with ExitStack() as locks:
        if user_code and not config.output_dir:
            run = _lock_unused(folder, locks)
        else:
            locks.enter_context(own_folder(folder, "run.json"))
            run = Run(folder)
        if run.exists and (change := _change(Run.open(run.folder), config, facts)):
            if _has_own_work(run) or run.trained_stages:
                raise UserError(f"{run.folder} holds a run with another {change}; name a new --output_dir")
            for file in (run.folder / "results.json", *run.folder.glob("episodes/*.jsonl")):
                file.unlink(missing_ok=True)
            shutil.rmtree(run.base, ignore_errors=True)
        elif run.exists:
            if user_code and run.facts.get("finished"):
                raise UserError(
                    f"{run.folder} holds a finished run, scored with your tools and reward as they were then. To train "
                    "with them as they are now, name a new --output_dir or delete that folder"
                )
            facts = run.facts | facts
        run._write("run.json", facts)
        portable = replace(config, output_dir="", hosts=HostSettings())
        settings = yaml.safe_dump(as_tree(portable), sort_keys=False, allow_unicode=True)
        write_text(run.folder / "config.yaml", settings)
        try:
            yield run
        except KeyboardInterrupt:
            named = f" with --output_dir={run.folder}" if user_code and not config.output_dir else ""
            logging.getLogger(__name__).warning("to resume, run the same command again%s", named)
            raise
        run.note(finished=True)
        shutil.rmtree(run.own_stages, ignore_errors=True)


def _lock_unused(first: Path, locks: ExitStack) -> Run:
    """Lock the first of `first`, `first-2`, `first-3`... that holds no work that the user's code took part in."""
    for number in count(1):
        run = Run(first if number == 1 else first.with_name(f"{first.name}-{number}"))
        if not (run.exists and _has_own_work(run)):
            with suppress(FolderInUse):
                locks.enter_context(own_folder(run.folder, "run.json"))
                break
        elif not run.facts.get("finished"):
            message = "%s is unfinished. If your tools and reward have not changed, --output_dir=%s resumes it"
            logging.getLogger(__name__).warning(message, run.folder, run.folder)
    return run


def _has_own_work(run: Run) -> bool:
    """Whether the run is finished, or has a checkpoint that is not in the cache."""
    return bool(run.facts.get("finished")) or any(run.own_stages.glob("*/*/"))


def essential(config: Config) -> dict[str, Json]:
    """The options that affect a run's results."""
    from toolrla_jax.options import as_tree, flatten

    return {name: value for name, value in flatten(as_tree(config)).items() if not name.startswith(_INCIDENTAL)}


def differences(configs: list[Config]) -> list[str]:
    """The essential options on which `configs` do not all agree."""
    first, *others = map(essential, configs)
    return [name for name, value in first.items() if any(other[name] != value for other in others)]


def _change(run: Run, config: Config, facts: dict[str, Json]) -> str:
    """How the stored run differs from the one that is starting. Empty if they are the same run."""
    if (run.folder / "config.yaml").exists() and (options := differences([run.config, config])):
        return ", ".join(options)
    causes = {"inputs": "model, data, tools or rules", "code": "version of toolrla_jax"}
    return next((cause for name, cause in causes.items() if run.facts.get(name) != facts.get(name)), "")


def _parse(text: bytes, place: str) -> dict[str, Json]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{place}: {error}") from None
    if not isinstance(value, dict):
        raise UserError(f"{place}: expected a JSON object")
    return value
