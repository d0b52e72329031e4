"""The domain that a configuration names."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Protocol

from toolrla_jax.data.settings import DataSettings
from toolrla_jax.data.sources import local_files
from toolrla_jax.envs import custom
from toolrla_jax.envs.bundled import BUNDLED
from toolrla_jax.envs.domain import Domain
from toolrla_jax.envs.functions import Source
from toolrla_jax.envs.logs.sampling import FEWEST_LOGS
from toolrla_jax.envs.simulated_user import UserSettings, with_simulated_user
from toolrla_jax.envs.user_tools import has_environment, with_environment
from toolrla_jax.errors import UserError
from toolrla_jax.support.fingerprints import code_digest, file_digest


class _Limits(Protocol):
    @property
    def tool_seconds(self) -> float: ...


class _Stage(Protocol):
    @property
    def steps(self) -> int: ...

    @property
    def batch(self) -> int: ...


class DomainSettings(Protocol):
    """The part of a `Config` that is read here, along with the section of a bundled `environment`."""

    @property
    def data(self) -> DataSettings: ...

    @property
    def environment(self) -> str: ...

    @property
    def user(self) -> UserSettings: ...

    @property
    def limits(self) -> _Limits: ...

    @property
    def sft(self) -> _Stage: ...

    @property
    def grpo(self) -> _Stage: ...


@dataclass(frozen=True)
class LoadedDomain:
    """A domain, with what identifies its rules and tools in records and cache keys."""

    domain: Domain
    rules_name: str  # As `toolrla score --rules` takes it.
    live: object  # What determines a sandbox's results, for cache keys. None for a user's tools.
    code: str
    logs: tuple[str, ...] = ()
    runs_user_code: bool = False  # Whether Python tools, an environment or MCP servers of the user's answer calls.
    bundled: bool = False

    @property
    def tools(self) -> object:
        """All that decides how calls are answered, for cache keys."""
        return self.live, self.logs


@contextmanager
def open_domain(
    config: DomainSettings, tools: Sequence[Source] = (), lists: Sequence[str] = (), every_log: bool = False
) -> Iterator[LoadedDomain]:
    """The user's own domain if `config` names files or an environment, or else a bundled one.

    `lists` names the fields of `Domain` that are needed, if not all are. Unless `every_log` is set, logs far beyond
    what the configured steps read are sampled.
    """
    data, tools = config.data, with_environment(config.environment, tools)
    if data.train or data.pairs or has_environment(tools):
        read = max(stage.steps * stage.batch for stage in (config.sft, config.grpo))
        # A power of two, so that runs with slightly different steps have the same data, and share their SFT.
        most_logs = math.inf if every_log else max(FEWEST_LOGS, 2 ** (2 * read).bit_length())
        with custom.load(data, tools, config.limits.tool_seconds, most_logs) as domain:
            # The files' logged results answer the calls that no live tool does.
            names = (*data.train, *data.demonstrations, *data.cases, data.validation, data.test)
            logs = tuple(" ".join(map(file_digest, local_files(name))) or name for name in names if name)
            rules, runs_user_code = data.rules or "none", bool(tools or data.tools or data.mcp)
            yield LoadedDomain(with_user(domain, config.user), rules, None, code_digest(custom), logs, runs_user_code)
    elif tools or replace(data, demonstrations=[], cases=[], cases_share=DataSettings.cases_share) != DataSettings():
        raise UserError("tools and data settings need conversations to train on: name a file in data.train")
    else:
        yield _bundled(config, lists)


def with_user(domain: Domain, settings: UserSettings) -> Domain:
    goal = next((task for task in chain(domain.tasks, domain.held_out) if task.goal), None)
    if not (goal and domain.toolbox):
        return domain
    if not (settings.endpoint and settings.model):
        raise UserError(f"the task {goal.id} has a goal for a simulated user: set user.endpoint and user.model")
    return replace(domain, toolbox=with_simulated_user(domain.toolbox, settings))


def _bundled(config: DomainSettings, lists: Sequence[str]) -> LoadedDomain:
    bundled, settings = BUNDLED[config.environment], getattr(config, config.environment)
    domain = custom.with_additions(bundled.load(settings, *lists), config.data)
    if not bundled.seeded:
        return LoadedDomain(domain, bundled.rules, None, "", bundled=True)
    known = {tool.name for tool in bundled.catalogue()}
    if foreign := [(task.id, x.name) for task in domain.tasks for x in task.tools if x.name not in known]:
        raise UserError("data.cases: {} has the tool {}, which the {} lacks".format(*foreign[0], bundled.title.lower()))
    return LoadedDomain(domain, bundled.rules, settings.seed, code_digest(type(domain.toolbox)), bundled=True)
