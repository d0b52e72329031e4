"""The report: one HTML page on one or more runs, which needs no other file and no network."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from toolrla_jax.evaluation.table import arm_labels
from toolrla_jax.report.curves import curves
from toolrla_jax.report.html import asset, macros
from toolrla_jax.report.results import splits
from toolrla_jax.report.viewer import Arm, Viewer
from toolrla_jax.runs.run import Run
from toolrla_jax.support.storage import write_text


def write_report(runs: Sequence[Run], path: Path) -> None:
    """Write the page at `path`, replacing any file there. Only its owner can read it, as it holds the data's text."""
    viewer = Viewer()
    arms = [Arm(number, run, viewer) for number, run in enumerate(runs)]
    for arm in arms:
        arm.add()
    script, rewards = asset("page.js"), [run.config.reward for run in runs]
    page = macros("page").page(
        arms=arms,
        names=_short_names(runs),
        labels=arm_labels(runs),
        same_tasks=len({run.facts.get("tasks") for run in runs}) == 1,
        splits=splits([run.results for run in runs], rewards),
        curves=curves([run.logged() for run in runs], rewards),
        kept=[run.earlier_steps for run in runs],
        viewer=viewer,
        style=asset("parts.css") + asset("page.css"),
        script=script,
        # The Content-Security-Policy allows only this script, in case some text were ever left unescaped.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(path, str(page))


def _short_names(runs: Sequence[Run]) -> list[str]:
    """The name of each run's folder, with its parent's if two runs would otherwise have the same."""
    folders = [run.folder.resolve() for run in runs]
    names = [folder.name for folder in folders]
    return [x.name if names.count(x.name) == 1 else f"{x.parent.name}/{x.name}" for x in folders]
