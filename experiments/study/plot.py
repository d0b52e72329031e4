"""The differences in rates, with their intervals, as one figure."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from experiments.study.arms import ARMS
from experiments.study.findings import Finding
from experiments.study.tables import metric_label

_COLOURS = {"supported": "#1b7837", "contradicted": "#b2182b", "inconclusive": "#444444", None: "#aaaaaa"}


def plot(findings: Sequence[Finding], file: Path) -> None:
    figure = Figure((9, 1 + 0.28 * len(findings)), layout="constrained")
    axes, labels = figure.subplots(), []
    for row, finding in enumerate(findings):
        comparison, colour = finding.comparison, _COLOURS[finding.verdict]
        axes.hlines(row, 100 * finding.low, 100 * finding.high, colour)
        axes.plot(100 * (finding.arm - finding.baseline), row, "o", color=colour)
        arm, baseline = ARMS[comparison.arm].label, ARMS[comparison.baseline].label
        labels.append(f"{metric_label(comparison)}: {arm} against {baseline}")
    axes.axvline(0, color="black", linewidth=0.5)
    axes.set_xscale("symlog", linthresh=10, linscale=2)
    axes.set_xticks(ticks := [-100, -30, -10, -5, 0, 5, 10, 30, 100], map(str, ticks))
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel="Difference in points, with its 95% interval")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):  # Text as text, and the same file each time.
        figure.savefig(file, metadata={"Date": None, "Creator": None})
