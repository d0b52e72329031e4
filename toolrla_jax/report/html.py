"""Loading the Jinja templates. They escape every value, so text from users, tools and models never becomes HTML."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from toolrla_jax.episode import Json
from toolrla_jax.evaluation.changes import direction

FOLDER = Path(__file__).with_name("templates")
MAX_CHARACTERS = 10_000  # Shown of one message, or of one argument of a call.


def macros(name: str) -> Any:
    """The macros of a template, as functions that return HTML."""
    return _environment().get_template(f"{name}.html").module


@cache
def asset(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")


def number(value: float | None) -> str:
    """A reward as the whole page shows it."""
    return "\N{EN DASH}" if value is None else f"{round(value, 2) + 0:g}"  # Adding 0 turns -0.0 into 0.0.


def clip(text: str, limit: int = MAX_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"


def as_json(value: Json) -> str:
    return clip(json.dumps(value, ensure_ascii=False, default=str))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"number": number, "clip": clip, "as_json": as_json}
    environment.globals["direction"] = direction
    return environment
