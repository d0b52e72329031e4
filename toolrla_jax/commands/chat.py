"""`toolrla chat`: talk to an agent in the terminal."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from toolrla_jax.commands.agent_options import add_agent_options, open_agent
from toolrla_jax.episode import Json, Stop, Turn

if TYPE_CHECKING:
    from toolrla_jax.agent.agent import Agent

_LONGEST_RESULT = 1000  # Characters shown.
_UNFINISHED = {
    Stop.TURN_TOKENS: "the turn ran past limits.turn_tokens",
    Stop.CONTEXT: "the context is full; /new starts afresh",
    Stop.ROUNDS: "no answer within limits.rounds, or it kept repeating a call that cannot succeed",
}


def main(argv: list[str]) -> None:
    description = "Talk to an agent, and see each call and result. /new starts afresh; /exit or Ctrl-D ends."
    parser = argparse.ArgumentParser(prog="toolrla chat", description=description)
    add_agent_options(parser)
    parser.add_argument("--thoughts", action="store_true", help="show the agent's thoughts too")
    fields = 'a JSON object for the environment\'s reset, such as \'{"user": "u1"}\''
    parser.add_argument("--fields", type=_json_object, default={}, metavar="JSON", help=fields)
    options = parser.parse_args(argv)
    with open_agent(options) as agent:
        talk(agent, options.thoughts, **options.fields)


def _json_object(text: str) -> dict[str, Json]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a JSON object")


def talk(agent: "Agent", thoughts: bool, /, **fields: Json) -> None:
    rules, dialogue = agent.rules, agent.dialogue(**fields)
    _show("tools", ", ".join(tool.name for tool in agent.tools) or "none")
    for text in _questions():
        if text == "/new":
            dialogue = agent.dialogue(**fields)
            continue
        episode = dialogue.ask(text, partial(_show_turn, thoughts=thoughts))
        for name in dict.fromkeys(name for turn in episode.agent_turns for name in rules.broken(turn.content)):
            _show("warning", f"that breaks the rule {name}, so `toolrla serve` would not send it")
        if episode.stop != Stop.ANSWER:
            _show("stopped", episode.fault or _UNFINISHED[episode.stop])


def _questions() -> Iterator[str]:
    typed = sys.stdin.isatty()
    if typed:
        with suppress(ImportError):  # Importing it gives `input` line editing and history. Windows has its own.
            import readline  # noqa: F401
    with suppress(EOFError):
        while (line := input("you> " if typed else "").strip().lstrip("\ufeff")) != "/exit":
            if line:
                if not typed:
                    _show("you", line)
                yield line


def _show_turn(turn: Turn, thoughts: bool) -> None:
    if turn.role == "tool":
        more = len(turn.content) - _LONGEST_RESULT
        _show("result", turn.content[:_LONGEST_RESULT] + (f" [and {more:,} characters more]" if more > 0 else ""))
        return
    if thoughts and turn.thought:
        _show("thought", turn.thought)
    if turn.content:
        _show("agent", turn.content)
    for call in turn.calls:
        _show("call", f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}")


def _show(label: str, text: str) -> None:
    """Control characters are spelt out and further lines indented, so no text drives the terminal or fakes a label."""
    lines = ("".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in line) for line in text.split("\n"))
    print(f"{label}> " + "\n    ".join(lines), flush=True)
