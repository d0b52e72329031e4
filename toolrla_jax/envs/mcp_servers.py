"""The tools of MCP servers. Training explores, so only tools that are read-only, or allowed by name, ever run."""

import asyncio
import os
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec

from toolrla_jax.envs.execution import Functions, ToolError
from toolrla_jax.episode import Json, Tool
from toolrla_jax.errors import UserError, unknown

START_SECONDS = 60.0


@contextmanager
def connect(servers: Sequence[str], allow: Collection[str] = ()) -> Iterator[tuple[tuple[Tool, ...], Functions]]:
    """Yield all tools of the servers, each a URL or a command line, and the functions of those that may run."""
    tools: list[Tool] = []
    functions: dict[str, Callable[..., Json]] = {}
    with ExitStack() as stack:
        for server in servers:
            listed, call = _open(server, stack)
            for tool in listed:
                tools.append(Tool(tool.name, tool.description or "", tool.input_schema))
                if tool.name in allow or (tool.annotations and tool.annotations.read_only_hint):
                    functions[tool.name] = partial(call, tool.name)
        for name in allow:
            if name not in functions:
                raise unknown("MCP tool in data.allow:", name, (tool.name for tool in tools))
        yield tuple(tools), functions


def _open(server: str, stack: ExitStack) -> tuple[list[Json], Callable[..., Json]]:
    """A session lives on a loop of its own, because those of episodes come and go, in several threads."""
    if find_spec("mcp") is None:
        raise UserError('MCP servers need an extra: run pip install ".[mcp]" in the clone')
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters

    # Errors name only the host or the program, since the rest may hold a key.
    remote = server.startswith(("http://", "https://"))
    label = server.split("/")[2].rpartition("@")[2] if remote else server.strip().partition(" ")[0]
    portal = stack.enter_context(start_blocking_portal())
    try:
        words = [] if remote else shlex.split(server)
        target = server if remote else StdioServerParameters(command=words[0], args=words[1:], env=dict(os.environ))
        session = portal.wrap_async_context_manager(Client(target, read_timeout_seconds=START_SECONDS))
        client = session.__enter__()
        stack.callback(session.__exit__, None, None, None)  # Given the caller's error, it would wrap it in a group.
        listed = portal.call(_list_tools, client)
    except Exception as error:
        raise UserError(f"cannot use the MCP server {label}: {_cause(error).replace(server, str(label))}") from error

    async def call(name: str, /, **arguments: Json) -> Json:
        request = partial(client.call_tool, name, arguments, read_timeout_seconds=float("inf"))  # The caller's applies.
        return _result(await asyncio.wrap_future(portal.start_task_soon(request)))

    return listed, call


async def _list_tools(client: Json) -> list[Json]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _result(result: Json) -> Json:
    """The structured result if there is one, which is shorter than the indented text beside it."""
    text = "\n".join(block.text if block.type == "text" else f"[{block.type}]" for block in result.content)
    if result.is_error:
        raise ToolError("tool_failed", text)
    match result.structured_content:
        case None:
            return text
        case {"result": value, **others} if not others:  # How servers wrap a value that is not an object.
            return value
    return result.structured_content


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    return " ".join(f"{type(error).__name__}: {error}".split())
