"""Turns a demonstration into a plan, by replacing each value with a key that names its source.

Keys are `symbol#1` for the request's second symbol, `0.trades.2` for a field of the first tool result, and `period?`
for a value that is chosen by a classifier. A value from earlier in the conversation has the key that it would have in
the request, so that a follow-up shares its plan with the same question asked outright. Only a demonstration's messages
and tools are read, as in SFT.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise, takewhile
from typing import NamedTuple

from toolrla_jax.data.fields import parsed
from toolrla_jax.episode import Call, Episode, Json, Turn, with_results
from toolrla_jax.rewards.values import dates

Memory = Mapping[str, Json]

_KEY = re.compile("\0(.*?)\0")


class Step(NamedTuple):
    """A turn without its values: calls as JSON, or an answer with each key between two NUL characters."""

    calls: str = "[]"
    answer: str = ""

    @property
    def gist(self) -> str:
        """A label that is equal for answers that report the same fields in different words."""
        return self.calls + (" ".join(sorted(_KEY.findall(self.answer))) or self.answer)

    def turn(self, memory: Memory) -> Turn:
        """Fill in the values from `memory`. Raises `KeyError` if one is missing."""
        calls = tuple(Call(name, _map(memory.__getitem__, keys)) for name, keys in json.loads(self.calls))
        return Turn("assistant", _KEY.sub(lambda key: _spoken(memory[key[1]]), self.answer), calls=calls)


class Mention(NamedTuple):
    start: int
    end: int
    slot: str


@dataclass
class Lesson:
    """The training examples from one request. `observed[i]` holds the tools' results before `steps[i]`."""

    request: str
    previous: "Lesson | None"  # That of the request before it in the conversation.
    failed: bool  # Whether a call failed, and did not work later.
    glosses: tuple[str, str]  # Paraphrases of the request: the thoughts, and the descriptions of the tools called.
    mentions: dict[Mention, Json] = field(default_factory=dict)
    choices: dict[str, Json] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    observed: list[Memory] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, bool]:
        """The number of questions, judged by the parallel calls, and whether they all go to one tool."""
        names = max(([name for name, _ in json.loads(step.calls)] for step in self.steps), key=len)
        return max(1, len(names)), len(names) > 1 and len(set(names)) == 1

    @property
    def continues(self) -> bool:
        """Whether the request only gives a value for the one before: in reply to a question, or to repeat its plan."""
        if not (before := self.previous):
            return False
        return before.failed or before.steps[-1].answer.endswith("?") or before.steps[0].calls == self.steps[0].calls


def lessons(demonstrations: Sequence[Episode]) -> list[Lesson]:
    slots = _slots_of_lists([call for one in demonstrations for turn, _ in _rounds(one) for call in turn.calls])
    found: list[Lesson] = []
    for episode in demonstrations:
        previous = None
        for exchange in episode.by_exchange():
            lesson = _lesson(exchange, previous, slots)
            if lesson.steps and lesson.request.strip():
                found.append(previous := lesson)
    return found


def retried_errors(demonstrations: Sequence[Episode]) -> set[str]:
    """The error codes after which the demonstrations make the same call again."""
    return {
        result.error
        for episode in demonstrations
        for (call, result), (later, _) in pairwise(with_results(episode.last_exchange))
        if result and result.error and call == later
    }


def request_of(messages: Sequence[Turn]) -> str:
    """The user's last message, with its dates in ISO format."""
    text = next((turn.content for turn in reversed(messages) if turn.role == "user"), "")
    for start, end, readings, year in reversed(list(dates(text))):
        month, day = min(readings, key=lambda reading: reading[0] > 12)
        text = f"{text[:start]}{year}-{month:02}-{day:02}{text[end:]}" if year else text
    return text


def observations(results: Sequence[Turn]) -> dict[str, Json]:
    """Every value and list in the tools' results, by key."""
    return dict(item for number, turn in enumerate(results) for item in _fields(str(number), parsed(turn.content)))


def numbered(slots: Sequence[str]) -> list[str]:
    """The key of each of a request's mentions, from their slots."""
    return [f"{slot}#{slots[:i].count(slot)}" for i, slot in enumerate(slots)]


def _lesson(episode: Episode, previous: Lesson | None, slots: Mapping[str, str]) -> Lesson:
    rounds, results = list(_rounds(episode)), list[Turn]()
    schemas = {tool.name: tool.parameters.get("properties", {}) for tool in episode.tools}
    described = {tool.name: f"{tool.name.replace('_', ' ')} {tool.description}" for tool in episode.tools}
    called = " ".join(described.get(call.name, "") for turn, _ in rounds for call in turn.calls)
    latest = {
        repr(call.arguments) + call.name: x for call, x in with_results(x for x in episode.last_exchange if x.weight)
    }
    failed = any(result and result.error for result in latest.values())
    lesson = Lesson(request_of(episode.messages), previous, failed, (" ".join(x.thought for x, _ in rounds), called))
    given: dict[str, Json] = {}  # The arguments so far, by key.

    def source(tool: str, name: str, value: Json) -> str:
        if "enum" not in schemas.get(tool, {}).get(name, {}):
            if found := re.search(_whole(value), lesson.request, re.IGNORECASE):
                lesson.mentions[mention := Mention(*found.span(), slots.get(name, name))] = value
                return numbered([one.slot for one in lesson.mentions])[list(lesson.mentions).index(mention)]
            if keys := [key for key, seen in lesson.observed[-1].items() if seen == value]:
                return keys[-1]
            if previous:
                return f"{slots.get(name, name)}#0"
        lesson.choices[f"{name}?"] = value
        return f"{name}?"

    def key_of(tool: str, name: str, value: Json) -> str:
        given[key := source(tool, name, value)] = value
        return key

    def keys_of(call: Call) -> dict[str, Json]:
        return {name: _map(partial(key_of, call.name, name), value) for name, value in call.arguments.items()}

    for turn, replies in rounds:
        lesson.observed.append(observations(results))
        if turn.calls:
            lesson.steps.append(Step(json.dumps([(call.name, keys_of(call)) for call in turn.calls])))
        else:
            lesson.steps.append(Step(answer=_template(turn.content, {**given, **lesson.observed[-1]})))
        results += replies
    return lesson


def _rounds(episode: Episode) -> Iterator[tuple[Turn, list[Turn]]]:
    """The agent's turns that had no error, each with its tool results."""
    own = {id(turn) for turn in episode.agent_turns}
    for position, turn in enumerate(episode.messages):
        results = list(takewhile(lambda later: later.role == "tool", episode.messages[position + 1 :]))
        if id(turn) in own and not any(one.error for one in (turn, *results)):
            yield turn, results


def _slots_of_lists(calls: Sequence[Call]) -> dict[str, str]:
    """Map each list argument, such as `funds`, to the scalar argument that shares most values with it: `fund`."""
    alone, listed = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for name, value in (argument for call in calls for argument in call.arguments.items()):
        if isinstance(value, list):
            listed[name].update(map(repr, value))
        else:
            alone[name].add(repr(value))
    shared = {name: +Counter({slot: len(items & alone[slot]) for slot in alone}) for name, items in listed.items()}
    return {name: slot for name, counts in shared.items() for slot, _ in counts.most_common(1)}


def _template(answer: str, observed: Memory) -> str:
    """Replace the observed values in `answer` with keys, preferring a list to its items, and the latest field."""
    fields = sorted(observed.items(), key=lambda item: isinstance(item[1], list))
    keys = {_spoken(value): key for key, value in fields}
    pattern = "|".join(_whole(text) for text in sorted(keys, key=len, reverse=True)) or _whole("")
    return re.sub(pattern, lambda found: f"\0{keys[found[0]]}\0", answer.replace("\0", ""))


def _whole(value: Json) -> str:
    """A pattern for the value where it is not part of a longer word or number. Nothing matches an empty one."""
    return rf"(?<![\w.-]){re.escape(str(value))}(?!\w|[.-]\d)" if value != "" else "(?!)"


def _spoken(value: Json) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _fields(key: str, value: Json) -> Iterator[tuple[str, Json]]:
    if not isinstance(value, dict):
        yield key, value
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _fields(f"{key}.{name}", item)


def _map(function: Callable[[Json], Json], value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _map(function, item) for name, item in value.items()}
    return [_map(function, item) for item in value] if isinstance(value, list) else function(value)
