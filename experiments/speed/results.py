"""Summarises the sides' timings as one row of results for a workload, and formats that row as text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from statistics import median

from experiments.speed.job import Step, Timing
from experiments.speed.workloads import Workload
from toolrla_jax.episode import Json

OURS, SCALED = "toolrla", "scaled"
NOT_TIMED = "Peers that need vLLM on a GPU (verl, ART, TRL's asynchronous trainer) were not timed."

_TRAINED_COST = 3  # A forward and a backward pass together cost about three forward passes.
_COLUMNS = "  {:<12} {:<9} {:>24} {:>19} {:>9} {:>20} {:>7} {:>7} {:>7} {:>17}"
_HEADER = _COLUMNS.format(
    "side",
    "dtype",
    "seconds a step (min-max)",
    "sampling + training",
    "compiling",
    "first step (launch)",
    "peak GB",
    "naive",
    "scored",
    "forward + trained",
)


def summarise(name: str, workload: Workload, timings: Mapping[str, Timing], notes: Sequence[str]) -> dict[str, Json]:
    """`ratio` is the fastest peer's median step over ours, or None if no peer was timed."""
    sides = {side: _side(timing) for side, timing in timings.items()}
    row: dict[str, Json] = {"workload": name, "ratio": None, "target": workload.target}
    peers = [side for side in timings if side in workload.peers]
    comparisons = [{"peer": peer} | _compare(timings[OURS], timings[peer], workload.even) for peer in peers]
    row |= min(comparisons, key=lambda comparison: comparison["ratio"], default={})
    if OURS in timings and (needed := [step for step in _timed(timings[OURS]) if step.needed_flops]):
        peak = timings[OURS].peak_flops
        row["peak_gflops"], row["limit_seconds"] = peak / 1e9, median(step.needed_flops / peak for step in needed)
        row["share_of_limit"] = median(step.needed_flops / peak / step.seconds for step in needed)
    if SCALED in sides:
        row["time_growth"] = sides[SCALED]["seconds"] / sides[OURS]["seconds"]
        row["memory_growth"] = sides[SCALED]["peak_gb"] / sides[OURS]["peak_gb"]
    return row | {"notes": [*notes, *_caveats(workload, timings)], "sides": sides}


def as_text(workload: Workload, row: Mapping[str, Json]) -> str:
    sides = row["sides"]
    tuning = {"lora": ", LoRA", "full": ", every weight"}.get(row.get("tuning", ""), "")
    lines = [f"{row['workload']}{tuning}: {workload.summary}", *([_HEADER] if sides else [])]
    lines += [_line(name, side) for name, side in sides.items()]
    if row["ratio"]:
        lines.append(
            f"  ratio {row['ratio']:.2f}x {row['peer']} = {row['from_fewer_tokens']:.2f}x from fewer tokens"
            f" * {row['from_faster_tokens']:.2f}x for each token;"
            f" {row['ratio_without_compiling']:.2f}x without compiling"
        )
        if len(row["compared_steps"]) < sides[OURS]["timed_steps"]:
            lines.append(f"  steps differ in cost, so the ratio is over those that both timed: {row['compared_steps']}")
    elif "time_growth" in row:
        growth = f"{row['time_growth']:.2f} times the time, {row['memory_growth']:.2f} times the memory"
        lines.append(f"  {workload.scale} times the rows: {growth}")
    elif workload.peers:
        lines.append("  no ratio")
    if "share_of_limit" in row:
        limit = "  {share_of_limit:.0%} of the arithmetic limit: {limit_seconds:.2f} s at {peak_gflops:,.0f} GFLOP/s"
        lines.append(limit.format_map(row))
    lines.append(f"  target: {workload.target}")
    for name, side in sides.items():
        if probe := ", ".join(f"{1000 * x:.1f} ms in {dtype}" for dtype, x in side["probe_seconds"].items()):
            lines.append(f"  {name}: one matrix product took {probe}")
    return "\n".join(lines + [f"  {note}" for note in row["notes"]]) + "\n"


def _caveats(workload: Workload, timings: Mapping[str, Timing]) -> Iterator[str]:
    for side, timing in timings.items():
        if timing.steps[0].number:
            yield f"{side}: its first step is its timing, with no warm-up"
        if workload.kind == "grpo" and (idle := [step.number for step in _timed(timing) if not step.trained_tokens]):
            yield f"{side}: every group was flat in steps {idle}, so they made no update"


def _timed(timing: Timing) -> list[Step]:
    return [step for step in timing.steps if step.number]


def _side(timing: Timing) -> dict[str, Json]:
    steps = _timed(timing)
    medians = {name: median(getattr(step, name) for step in steps) for name in asdict(steps[0]) if name != "number"}
    return medians | {
        "training_seconds": median(step.seconds - step.forward_seconds for step in steps),
        "least_seconds": min(step.seconds for step in steps),
        "most_seconds": max(step.seconds for step in steps),
        "first_step_seconds": timing.steps[0].seconds,
        "launch_seconds": timing.launch_seconds,
        "peak_gb": timing.peak_bytes / 1e9,
        "dtype": timing.dtype,
        "probe_seconds": timing.probe_seconds,
        "timed_steps": len(steps),
        "steps": [asdict(step) for step in timing.steps],
    }


def _compare(ours: Timing, peer: Timing, even: bool) -> dict[str, Json]:
    theirs = _timed(peer)
    mine = [step for step in _timed(ours) if even or step.number in {other.number for other in theirs}]

    def ratio(measure: Callable[[Step], float]) -> float:
        return median(map(measure, theirs)) / median(map(measure, mine))

    seconds = ratio(lambda step: step.seconds)
    tokens = ratio(lambda step: step.forward_tokens + _TRAINED_COST * step.trained_tokens)
    return {
        "ratio": seconds,
        "from_fewer_tokens": tokens,
        "from_faster_tokens": seconds / tokens,
        "ratio_without_compiling": ratio(lambda step: step.seconds - step.compile_seconds),
        "compared_steps": [step.number for step in mine],
    }


def _line(name: str, side: Mapping[str, Json]) -> str:
    cells = (
        "{seconds:.2f} ({least_seconds:.2f}-{most_seconds:.2f})",
        "{forward_seconds:.2f} + {training_seconds:.2f}",
        "{compile_seconds:.2f}",
        "{first_step_seconds:.1f} ({launch_seconds:.1f})",
        "{peak_gb:.2f}",
        "{naive_tokens:,.0f}",
        "{scored_tokens:,.0f}",
        "{forward_tokens:,.0f} + {trained_tokens:,.0f}",
    )
    return _COLUMNS.format(name, side["dtype"], *(cell.format_map(side) for cell in cells))
