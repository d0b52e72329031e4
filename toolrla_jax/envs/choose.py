"""The domain that a configuration names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from toolrla_jax.cache import code_digest, file_digest
from toolrla_jax.config import Config
from toolrla_jax.data.settings import DataSettings
from toolrla_jax.envs import custom, replay
from toolrla_jax.envs.domain import Domain
from toolrla_jax.envs.finance import domain as finance
from toolrla_jax.envs.finance.tools import catalogue
from toolrla_jax.envs.functions import Source
from toolrla_jax.errors import UserError
from toolrla_jax.user_code import fingerprint


@dataclass(frozen=True)
class Chosen:
    domain: Domain
    rules_name: str  # As `toolrla score --rules` takes it.
    live: object  # What decides how the user's or the sandbox's tools answer when they run.
    code: str
    logs: tuple[str, ...] = ()

    @property
    def tools(self) -> object:
        """All that decides how calls are answered, for cache keys."""
        return self.live, self.logs


@contextmanager
def open_domain(config: Config, tools: Sequence[Source] = ()) -> Iterator[Chosen]:
    data = config.data
    if data.train or data.pairs:
        sources = custom.sources(data, tools)
        with custom.load(replace(data, tools=""), sources) as domain:
            # The files' logged results answer the calls that no live tool does.
            names = (*data.train, *data.cases, data.validation, data.test)
            logs = tuple(file_digest(Path(name)) if Path(name).is_file() else name for name in names)
            live = (fingerprint(sources), data.mcp, data.allow)
            yield Chosen(domain, data.rules or "none", live, code_digest(custom), logs)
    elif tools or replace(data, demonstrations=[], cases=[], cases_share=DataSettings.cases_share) != DataSettings():
        raise UserError("tools and data settings need conversations to train on: name a file in data.train")
    elif config.environment == "toolrl":
        yield Chosen(custom.with_additions(replay.load(config.toolrl), data), "none", None, "")
    else:
        domain, known = custom.with_additions(finance.load(config.finance), data), {x.name for x in catalogue()}
        if foreign := [(task.id, x.name) for task in domain.tasks for x in task.tools if x.name not in known]:
            raise UserError("data.cases: {} has the tool {}, which the finance sandbox lacks".format(*foreign[0]))
        yield Chosen(domain, "finance", config.finance.seed, code_digest(finance.Brokerage))
