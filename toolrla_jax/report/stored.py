"""Reading a run's stored episodes. No tool or reward that the run names is imported."""

from collections.abc import Iterator
from itertools import groupby

from toolrla_jax.data.files import read
from toolrla_jax.episode import Episode
from toolrla_jax.errors import UserError
from toolrla_jax.rewards.rules import Rules, bundled_rules, load_rules
from toolrla_jax.runs.run import Run


def episodes(run: Run, stage: str, split: str) -> Iterator[Episode]:
    path = run.episodes(stage, split)
    for item in read(path) if path.is_file() else ():
        if not isinstance(item, Episode):
            raise UserError(f"{path}: holds a task or a preference pair, where a run writes only episodes")
        yield item


def groups(run: Run) -> Iterator[list[Episode]]:
    """GRPO's stored groups, in the order they were sampled."""
    rollouts = episodes(run, "grpo", "groups")
    for _, group in groupby(rollouts, lambda episode: (episode.meta.get("step"), episode.meta.get("group"))):
        yield list(group)


def bundled_judge(rules: str) -> Rules | None:
    """The stricter rules that evaluation uses beside a bundled domain's `rules`, if it has any."""
    bundled = bundled_rules().get(rules)
    return load_rules(judge) if bundled and (judge := bundled.with_name("judge.yaml")).is_file() else None
