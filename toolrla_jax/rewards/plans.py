"""Making real calls out of planned ones, which may hold matchers, and out of a tool's schema."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from toolrla_jax.episode import Call, Expected, Json, Tool

_BY_TYPE = {"integer": 1, "number": 1, "boolean": False, "array": [], "null": None}
_BY_FORMAT = {"date": "2030-01-07", "time": "10:00:00", "date-time": "2030-01-07T10:00:00"}


def planned_rounds(expected: Expected, tools: Sequence[Tool]) -> list[list[Call]]:
    """The shortest plan's calls, turn by turn."""
    plan = sorted(_shortest(expected), key=lambda call: call.round)
    return [[concrete(call, tools) for call in calls] for _, calls in groupby(plan, lambda call: call.round)]


def is_open(expected: Expected) -> bool:
    """Whether the shortest plan accepts any value for some argument, so that `planned_rounds` makes one up."""
    return "'$any'" in repr([call.arguments for call in _shortest(expected)])


def concrete(planned: Call, tools: Sequence[Tool]) -> Call:
    """A call that `planned` accepts."""
    schema = next((tool.parameters for tool in tools if tool.name == planned.name), {})
    return Call(planned.name, _accepted(dict(planned.arguments), schema))


def example_call(tool: Tool, known: Mapping[str, Json]) -> Call:
    """A call with the tool's required arguments, taken from `known` where it has them."""
    return Call(tool.name, {key: known.get(key, value) for key, value in _required(tool.parameters).items()})


def _shortest(expected: Expected) -> tuple[Call, ...]:
    return min((expected.calls, *expected.alternatives), key=len)


def _accepted(value: Json, schema: Json) -> Json:
    match value:
        case {"$any": _}:
            return _example(schema)
        case {"$one_of": [first, *_]} | {"$unordered": first} | {"$near": first}:
            return _accepted(first, schema)
        case dict():
            return {key: _accepted(item, _part(_part(schema, "properties"), key)) for key, item in value.items()}
        case list():
            return [_accepted(item, _part(schema, "items")) for item in value]
    return value


def _example(schema: Json) -> Json:
    match schema:
        case {"default": value} | {"const": value} | {"enum": [value, *_]} | {"minimum": value}:
            return value
        case {"anyOf": [first, *_]}:
            return _example(first)
        case {"type": [first, *_]}:
            return _example({**schema, "type": first})
        case {"type": "object"}:
            return _required(schema)
        case {"type": str(kind)} if kind in _BY_TYPE:
            return _BY_TYPE[kind]
    return _BY_FORMAT.get(str(_part(schema, "format")), "any")


def _required(schema: Json) -> dict[str, Json]:
    keys = _part(schema, "required")
    return {key: _example(_part(_part(schema, "properties"), key)) for key in keys} if isinstance(keys, list) else {}


def _part(schema: Json, key: str) -> Json:
    return schema.get(key) if isinstance(schema, Mapping) else None
