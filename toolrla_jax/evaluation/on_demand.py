"""`evaluate`: a run or a model on a split or on the user's own file, from Python."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from toolrla_jax.agent.agent import Agent, load_agent
from toolrla_jax.agent.tools import require_trust
from toolrla_jax.config import Config
from toolrla_jax.data.files import read
from toolrla_jax.data.sources import local_files
from toolrla_jax.envs.bundled import BUNDLED
from toolrla_jax.envs.choose import LoadedDomain, open_domain, with_user
from toolrla_jax.envs.custom import load_test
from toolrla_jax.envs.functions import Source
from toolrla_jax.envs.user_tools import marked, with_environment
from toolrla_jax.episode import Episode, Task
from toolrla_jax.errors import UserError, unknown
from toolrla_jax.evaluation.intervals import Metric
from toolrla_jax.evaluation.splits import Evaluator
from toolrla_jax.options import Layer, configure
from toolrla_jax.rewards import UserReward, make_reward
from toolrla_jax.runs.run import Run, differences
from toolrla_jax.support.allocator import tune_allocator
from toolrla_jax.support.resource_errors import explaining_memory

if TYPE_CHECKING:
    from pandas import DataFrame

_SPLITS = ("validation", "test")
_READ = ("environment", *(f"{name}." for name in BUNDLED), "limits.", "rewards.", "judge.", "user.")


@dataclass(frozen=True, repr=False)
class Evaluation:
    metrics: dict[str, Metric]
    episodes: list[Episode]

    def frame(self) -> "DataFrame":
        """A row for each metric that is defined: its value, count and 95% interval."""
        from pandas import DataFrame

        rows = {name: asdict(metric) for name, metric in self.metrics.items() if metric.count}
        return DataFrame.from_dict(rows, orient="index").rename_axis("metric")

    def __repr__(self) -> str:
        return repr(self.frame())

    def _repr_html_(self) -> str:
        return self.frame().to_html(float_format="{:.3f}".format)


def evaluate(
    run_or_model: str | Path | Run,
    on: str | Path = "test",
    *,
    stage: str | None = None,
    tools: Sequence[Source] = (),
    environment: Source | None = None,
    reward: str | UserReward | None = None,
    options: Layer | None = None,
    trust: bool = False,
) -> Evaluation:
    """Play one greedy episode for each task, and measure them. Nothing is written.

    Args:
        run_or_model: as for `load_agent`, like `stage`, `tools`, `environment` and `trust`.
        on: a split such as `validation` or `test`, of the run's data or else the default sandbox; or a file of tasks.
        reward: a reward's name or a function, whose mean is added to the metrics.
        options: changes to `environment`, its own section, `limits`, `rewards`, `judge` and `user`.
    """
    is_file = on not in _SPLITS and (str(on).startswith("hf:") or bool(local_files(on)))
    if not (is_file or str(on).isidentifier()):
        raise _unknown_split(on, _SPLITS)
    tune_allocator()
    tools = with_environment(environment, tools)
    run = run_or_model if isinstance(run_or_model, Run) else Run(Path(run_or_model).expanduser())
    if run.exists and Run.open(run.folder).facts.get("python_tools") and not tools:
        raise UserError(f"{run.folder} was trained with tools=[...] or environment=...; pass them again")
    if run.exists and not tools:
        require_trust(run, trust)
    with explaining_memory("the evaluation"), load_agent(run_or_model, stage, trust=trust) as agent:
        own = replace(run.config if run.exists else Config(), limits=agent.limits)
        config = configure(own, options or {})
        if unread := [name for name in differences([own, config]) if not name.startswith(_READ)]:
            raise UserError(f"option {unread[0]} does not apply to an evaluation")
        if tools and config.environment == own.environment not in BUNDLED:  # They take the place of the run's.
            config = replace(config, environment=Config.environment)
        data = replace(own.data, tools="", mcp=[]) if tools else own.data
        if tools and is_file:
            data = replace(data, reads=[], writes=[])  # They may name tools that are no longer there.
        is_live = tools or data.tools or data.mcp or config.environment not in BUNDLED
        if (is_live or data.train) and not (is_file or on in _SPLITS):  # Only a bundled environment has further splits.
            raise _unknown_split(on, _SPLITS)
        # With live tools a split's own file is read alone, since loading the training logs would run all their calls.
        file = str(on) if is_file else getattr(data, str(on)) if is_live else ""
        if file:
            opened = _open_file(file, replace(config, data=data), tools, agent, _needs_thoughts(run, agent))
        else:  # Cases are only trained on, and may be gone.
            rules = agent.profile.rules if data.train or data.pairs or data.rules else ""
            opened = open_domain(replace(config, data=replace(data, cases=[], rules=rules)), tools)
        with opened as chosen:
            if (tasks := chosen.domain.splits.get("test" if file else str(on))) is None:
                raise _unknown_split(on, chosen.domain.splits)
            if not tasks:
                raise UserError(f"there are no {on} tasks")
            scorer = make_reward(reward or "grounded", config.rewards, chosen.domain.rules, config.judge)
            evaluator = Evaluator(config, chosen, scorer)
            played = evaluator.play(Path(on).name, agent, tasks)
            episodes = evaluator.scored(played) if reward else list(map(evaluator.labelled, played))
    return Evaluation(evaluator.metrics(episodes) if reward else evaluator.summary(episodes), episodes)


def _unknown_split(name: str | Path, splits: Iterable[str]) -> UserError:
    return unknown("split", str(name), [*splits, "the path of a file"])


def _needs_thoughts(run: Run, agent: Agent) -> bool:
    """Whether the run's own evaluation required thoughts. Of other agents, only a sandbox's need them."""
    stored = (run.episodes(stage, split) for stage in (run.results if run.exists else ()) for split in _SPLITS)
    episodes = (episode for file in stored if file.is_file() for episode in read(file) if isinstance(episode, Episode))
    if first := next(episodes, None):
        return first.meta.get("thoughts") != "optional"
    return agent.profile.sandbox_seed is not None


@contextmanager
def _open_file(
    file: str, config: Config, tools: Sequence[Source], agent: Agent, needs_thoughts: bool
) -> Iterator[LoadedDomain]:
    """A domain whose test split is `file`. A task gets the agent's tools and system message unless it has its own."""
    profile, sources = agent.profile, with_environment(config.environment, tools)
    marks = {tool.name: tool.read_only for tool in profile.tools if tool.read_only is not None}

    def prepared(task: Task) -> Task:
        if task.verbatim:
            return task
        messages = profile.with_system(task.messages)
        meta = {name: value for name, value in task.meta.items() if name != "thoughts"}
        task = replace(task, messages=messages, tools=marked(task.tools, marks) or profile.tools, meta=meta)
        return task if needs_thoughts else task.with_meta(thoughts="optional")

    data = replace(config.data, rules=profile.rules)
    with load_test(file, data, sources, config.limits.tool_seconds, profile.tools) as domain:
        domain = with_user(replace(domain, test=list(map(prepared, domain.test))), config.user)
        if domain.toolbox and profile.sandbox_seed is not None and not sources:  # A sandbox's agent keeps its sandbox.
            domain = replace(domain, toolbox=agent.toolbox)
        yield LoadedDomain(domain, data.rules or "none", None, "", runs_user_code=True)  # Never cached.
