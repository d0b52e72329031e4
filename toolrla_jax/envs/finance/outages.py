"""Tools that fail for a while. A task's `fields` name the tool, under one of the keys of `BUSY_CALLS` or `OFFLINE`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from toolrla_jax.envs.execution import Functions, ToolError, run_call
from toolrla_jax.envs.world import World
from toolrla_jax.episode import Call, Json, Tool, Turn

BUSY, OFFLINE = "busy", "offline"
BUSY_CALLS = {"busy_once": 1, "busy_twice": 2}  # How often each distinct call fails before it works.


class _InOrder(World):
    """Runs a turn's calls one after another, so that it is never a race that decides which of them fails."""

    async def execute(self, calls: Sequence[Call], tools: Sequence[Tool], seconds: float) -> list[Turn]:
        return [run_call(call, tools, self) for call in calls]


def with_outages(functions: Functions, fields: Mapping[str, Json]) -> Functions:
    """One episode's tools. Each episode counts its own calls."""
    failing = {
        name: _failing(function, outage)
        for outage in (*BUSY_CALLS, OFFLINE)
        if outage in fields
        for name, function in functions.items()
        if name == fields[outage]
    }
    return _InOrder({**functions, **failing}, own=failing) if failing else functions


def _failing(function: Callable[..., Json], outage: str) -> Callable[..., Json]:
    attempts = Counter[str]()

    def call(**arguments: Json) -> Json:
        if outage == OFFLINE:
            raise ToolError(OFFLINE, "down for the day")
        attempts[key := repr(sorted(arguments.items()))] += 1
        if attempts[key] <= BUSY_CALLS[outage]:
            raise ToolError(BUSY, "try again")
        return function(**arguments)

    return call
