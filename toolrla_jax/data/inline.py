"""Turn what other formats write inside a message's text (thoughts, calls, results, tools) into fields."""

import json
import re
from dataclasses import replace

from toolrla_jax.chat.parser import parse
from toolrla_jax.data.fields import parsed
from toolrla_jax.episode import Json, Turn

Turns = tuple[Turn, ...]

_CALL = re.compile(r"<tool_call>\s*\{")
_CATALOGUE = re.compile(r"^(?:# Tools$|.*?<tools>)", re.M)


def unfolded(messages: Turns) -> Turns:
    """The messages with inline `<think>`, `<tool_call>` and `<tool_response>` blocks read."""
    turns: list[Turn] = []
    for turn in messages:
        if turn.role == "assistant":
            turns.append(_assistant(turn))
        elif turns and (turns[-1].calls or turns[-1].error or turns[-1].role == "tool"):
            turns += _results(turn)
        else:
            turns.append(turn)
    return tuple(turns)


def linked(messages: Turns) -> Turns:
    """The messages with an id for each call and result that has none. Such results answer calls in order."""
    turns: list[Turn] = []
    waiting: dict[str, None] = {}
    for index, turn in enumerate(messages):
        if turn.role != "tool":
            turn = turn.numbered(len(turns))
            waiting = dict.fromkeys(call.id for call in turn.calls)
            turns.append(turn)
            continue
        alone = not any(later.role == "tool" for later in messages[index + 1 : index + 2])
        for result in _one_for_each(turn, len(waiting)) if alone and not turn.call_id else [turn]:
            turns.append(result if result.call_id else replace(result, call_id=next(iter(waiting), "")))
            waiting.pop(turns[-1].call_id, None)
    return tuple(turns)


def without_catalogue(messages: Turns) -> Turns:
    """Cut a system message where it starts to list the tools, since the prompt lists them in the model's own format."""
    if not messages or messages[0].role != "system" or "</tools>" not in messages[0].content:
        return messages
    text = _CATALOGUE.split(messages[0].content, maxsplit=1)[0].rstrip()
    return (Turn("system", text), *messages[1:]) if text else messages[1:]


def with_thought(turn: Turn) -> Turn:
    """The turn with a leading `<think>` block as its thought."""
    thought, closed, rest = turn.content.lstrip().partition("</think>")
    if turn.thought or not (closed and thought.startswith("<think>")):
        return turn
    return replace(turn, thought=thought.removeprefix("<think>").strip(), content=rest.strip())


def _assistant(turn: Turn) -> Turn:
    if turn.calls or turn.error or not _CALL.search(turn.content):
        return with_thought(turn)
    read = parse(turn.content, "hermes")
    return replace(read, thought=turn.thought or read.thought, weight=turn.weight)


def _results(turn: Turn) -> list[Turn]:
    text = turn.content.strip()
    if not (text.startswith("<tool_response>") and text.endswith("</tool_response>")):
        return [turn]
    blocks = [block.strip().removeprefix("<tool_response>").strip() for block in text.split("</tool_response>")[:-1]]
    return [Turn("tool", _unwrapped(block), call_id=turn.call_id if len(blocks) == 1 else "") for block in blocks]


def _unwrapped(block: str) -> str:
    match parsed(block):
        case {"name": str(), "content": content, **others} if not others:
            return _as_text(content)
    return block


def _one_for_each(turn: Turn, calls: int) -> list[Turn]:
    """ShareGPT answers parallel calls with one message that lists their results."""
    if calls > 1 and isinstance(results := parsed(turn.content), list) and len(results) == calls:
        return [Turn("tool", _as_text(result)) for result in results]
    return [turn]


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
