"""Everything that the training stages need from one domain: its data, tools and rules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from toolrla_jax.envs.execution import Toolbox
from toolrla_jax.episode import Episode, Pair, Task, Tool
from toolrla_jax.rewards.rules import Rules


@dataclass(frozen=True)
class Domain:
    """The data of each stage, the tools behind it, and its rules.

    With no `toolbox`, an episode ends at the agent's first turn. `judge` is read by evaluation and by no reward.
    `extra_tests` holds further test splits by name, such as a harder one. Each is scored apart from `test`.
    """

    demonstrations: Sequence[Episode]
    tasks: Sequence[Task]
    pairs: Sequence[Pair]
    validation: Sequence[Task]
    test: Sequence[Task]
    rules: Rules
    toolbox: Toolbox | None = None
    judge: Rules | None = None
    extra_tests: Mapping[str, Sequence[Task]] = field(default_factory=dict)

    @property
    def splits(self) -> dict[str, Sequence[Task]]:
        """Every held-out split by name, including those with no tasks."""
        return {"validation": self.validation, "test": self.test, **self.extra_tests}

    @property
    def held_out(self) -> list[Task]:
        """The tasks of all `splits`, which nothing may be trained on."""
        return [task for tasks in self.splits.values() for task in tasks]


@dataclass(frozen=True)
class Bundled:
    """An environment that ships with the package. Its settings are the section of `Config` that has its name."""

    title: str
    # Takes the settings, and the names of the `Domain` fields that are needed: all of them if there are none.
    load: Callable[..., Domain]
    rules: str = "none"  # As `find_rules` takes it.
    # For a sandbox, whose tools run: its settings for a seed, and its catalogue.
    seeded: Callable[[int], Any] | None = None
    catalogue: Callable[[], tuple[Tool, ...]] = tuple
    default_for: tuple[str, ...] = ()  # The rewards that `toolrla score` applies these rules to, unless told otherwise.

    def at_seed(self, seed: int, *lists: str) -> Domain:
        """A sandbox at its full size."""
        assert self.seeded
        return self.load(self.seeded(seed), *lists)

    def toolbox(self, seed: int) -> Toolbox:
        toolbox = self.at_seed(seed, "toolbox").toolbox
        assert toolbox
        return toolbox
