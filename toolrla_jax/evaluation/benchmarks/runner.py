"""Run a benchmark: save each episode as it ends, resume from what is saved, and score by category."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from toolrla_jax.data import journal
from toolrla_jax.data.files import write
from toolrla_jax.envs.execution import Toolbox
from toolrla_jax.episode import Episode, Stop, Task
from toolrla_jax.evaluation.benchmarks.benchmark import TOOLRL_LIMITS, Benchmark
from toolrla_jax.evaluation.benchmarks.judge import Rubric, answer_of
from toolrla_jax.evaluation.intervals import Metric, rate, ratio
from toolrla_jax.rollout.actor import Actor
from toolrla_jax.rollout.endpoint import Endpoint
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.support.progress import progress
from toolrla_jax.support.storage import write_text

T = TypeVar("T", bound=Task)

RESULTS = "results.json"


@dataclass(frozen=True)
class Results:
    """Metrics for each category and for `all`. Rows in `failed`, where a server or a tool failed, are not scored."""

    title: str
    rows: int
    failed: list[str]
    scores: dict[str, dict[str, Metric]]


def run(
    benchmark: Benchmark, actor: Actor, folder: Path, limit: int | None = None, judge: Endpoint | None = None
) -> Results:
    """Score `actor`. Episodes already saved in `folder` are reused, so they must be this agent's."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / RESULTS).unlink(missing_ok=True)  # So that an interrupted run never looks finished.
    # Sort so that prompts with a common prefix run together, and the local sampler prefills that prefix once.
    tasks = sorted(spread(benchmark.tasks, limit), key=_prompt)
    actor = benchmark.adapt(actor) if benchmark.adapt else actor
    episodes = _play(actor, tasks, benchmark.toolbox, benchmark.limits, folder / "episodes.jsonl", _ran_to_an_end)
    rubric = benchmark.rubric if judge else None
    grades = _grades(judge, rubric, episodes, folder) if judge and rubric else {}
    episodes = [episode for episode in episodes if not rubric or episode.id in grades]

    def summarise(group: Sequence[Episode]) -> dict[str, Metric]:
        judged = {rubric.metric: _mean_grade([grades[episode.id] for episode in group])} if rubric else {}
        cut_off = rate(episode.stop in (Stop.TURN_TOKENS, Stop.CONTEXT) for episode in group)
        return {**judged, **benchmark.summarise(group), "cut_off": cut_off}

    groups = {**dict(sorted(_by_category(episodes).items())), "all": episodes}
    failed = sorted({task.id for task in tasks} - {episode.id for episode in episodes})
    results = Results(benchmark.title, len(tasks), failed, {name: summarise(group) for name, group in groups.items()})
    rows = ({"id": one.id} | {name: metric.value for name, metric in summarise([one]).items()} for one in episodes)
    write_text(folder / "scores.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    write_text(folder / RESULTS, json.dumps(asdict(results), indent=2) + "\n")
    return results


def finished(benchmark: Benchmark, folder: Path, limit: int | None, judge: Endpoint | None) -> bool:
    """Whether `folder` already holds all that `run` would produce with these arguments."""
    try:
        saved = json.loads((folder / RESULTS).read_bytes())
        complete = not saved["failed"] and saved["rows"] >= len(benchmark.tasks[:limit])
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return complete and (not judge or _verdicts_file(folder, judge).exists())


def spread(tasks: Sequence[Task], limit: int | None) -> list[Task]:
    """A fixed stratified sample: one task per category, then more in proportion. A larger limit only adds tasks."""
    shuffled = sorted(tasks, key=lambda task: hashlib.sha256(task.id.encode()).digest())
    ranked = [(rank / len(group), task) for group in _by_category(shuffled).values() for rank, task in enumerate(group)]
    return [task for _, task in sorted(ranked, key=lambda entry: entry[0])[:limit]]


def _play(
    actor: Actor,
    tasks: Sequence[Task],
    toolbox: Toolbox | None,
    limits: Limits,
    path: Path,
    usable: Callable[[Episode], bool],
) -> list[Episode]:
    """Return the tasks' usable episodes. Only the tasks that have none saved in `path` are run."""
    saved = journal.saved(path)
    limits = replace(limits, stop_repeats=False)  # The official scorers read all that a model writes within the limits.

    def episode_of(task: Task) -> Episode | None:
        old, length = saved.get(task.id), len(task.messages)
        if old is None or _prompt(old)[: length + 1] != _prompt(task) or not usable(old):
            return None
        episode = task.continued(old.messages[length:], old.stop, old.seconds)
        return replace(episode, exchanges=old.exchanges, check=old.check)

    if missing := [task for task in tasks if episode_of(task) is None]:
        again = {task.id for task in missing}
        write(path, (episode for episode in saved.values() if episode.id not in again))
        with journal.appending(path) as save, progress(path.stem, len(tasks), len(tasks) - len(missing)) as advance:

            def done(episode: Episode) -> None:
                saved[episode.id] = episode
                save(episode)
                advance()

            actor.run(missing, toolbox, limits, done)
    return [episode for episode in map(episode_of, tasks) if episode]


def _grades(judge: Endpoint, rubric: Rubric, episodes: Sequence[Episode], folder: Path) -> Mapping[str, int]:
    """Each episode's grade. One with no final answer gets 0. One whose verdict is missing or unreadable is left out."""
    path = _verdicts_file(folder, judge)
    questions = [rubric.question(episode) for episode in episodes if answer_of(episode)]
    replies = _play(judge, questions, None, TOOLRL_LIMITS, path, lambda reply: rubric.grade(reply) is not None)
    unanswered = {episode.id: 0 for episode in episodes if not answer_of(episode)}
    return unanswered | {reply.id: rubric.grade(reply) or 0 for reply in replies}


def _verdicts_file(folder: Path, judge: Endpoint) -> Path:
    return folder / f"judged_by_{quote(judge.model, safe='')}.jsonl"


def _mean_grade(halves: Sequence[int]) -> Metric:
    return replace(ratio((grade, 2) for grade in halves), count=len(halves))


def _ran_to_an_end(episode: Episode) -> bool:
    return episode.stop != Stop.FAILED


def _prompt(task: Task) -> list[str]:
    tools = "" if task.verbatim else repr(task.tools)
    return [tools, *(turn.content for turn in task.messages)]


def _by_category(tasks: Iterable[T]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for task in tasks:
        groups[task.meta["category"]].append(task)
    return groups
