"""The chat template that training renders and the export carries: the model's own, behind a prelude of ours.

The prelude, in `templates/`, rewrites OpenAI-style messages into ones that the model's template renders faithfully.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import NoReturn, cast

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from toolrla_jax.chat.parser import Syntax
from toolrla_jax.chat.settings import ChatSettings
from toolrla_jax.episode import Json
from toolrla_jax.errors import UserError

_HEADER = "{{%- set call_syntax, with_descriptions, writes_thoughts = '{}', {}, {} -%}}\n"
_SAVED = re.compile(r"\{%- set call_syntax, [^=]*= '(react|hermes|llama)'")
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")
_NATIVE_CALLS: dict[Syntax, str] = {
    "hermes": '<tool_call>\n{"name": "probe", "arguments": {"x": 1}}\n</tool_call>',
    "llama": '{"name": "probe", "parameters": {"x": 1}}',
}


class Template:
    """A Jinja chat template, run in a sandbox with the options and filters that transformers gives it."""

    def __init__(self, source: str, special_tokens: dict[str, str]) -> None:
        self.source = source
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _tojson
        # `generation` blocks only mark spans for transformers' own masks.
        plain = _GENERATION_TAG.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true"), source)
        try:
            self._compiled = environment.from_string(plain, {"raise_exception": _refuse, **special_tokens})
        except TemplateError as error:
            raise UserError(f"the model's chat template is not valid Jinja: {error}") from None

    def render(self, **variables: Json) -> str:
        with _as_user_error():
            return self._compiled.render(variables)

    def catalogue(self, tools: list[Json]) -> str:
        """The project's list of `tools`. Passed back to `render` as `catalogue`, it is not written again."""
        with _as_user_error():
            module = self._compiled.make_module({"messages": [{"role": "user", "content": ""}], "tools": tools})
        return getattr(module, "catalogue", "")


def adapt(source: str, special_tokens: dict[str, str], settings: ChatSettings) -> tuple[Template, Syntax]:
    """The template to use for a model whose own is `source`, and the syntax of its calls."""
    if saved := _SAVED.match(source):
        if settings.format not in ("auto", saved[1]):
            raise UserError(f"this model was trained in the {saved[1]} format: set the chat format to auto")
        return Template(source, special_tokens), cast(Syntax, saved[1])
    # Jinja drops one newline at the end of a template, and must still do so when more follows.
    source = source.removesuffix("\n")
    probe = _probe(Template(_part("common") + source, special_tokens))
    native_wanted = settings.format == "auto" and "PROBE TOOL" in probe and "PROBE RESULT" in probe
    native = [syntax for syntax, call in _NATIVE_CALLS.items() if call in probe]
    syntax: Syntax = native[0] if native and native_wanted else "react"
    header = _HEADER.format(syntax, settings.descriptions, "PROBE THOUGHT" in probe)
    if not settings.catalogue:
        header += "{%- set catalogue = '' -%}\n" if syntax == "react" else "{%- set tools = none -%}\n"
    body = _part("catalogue") + _part("react") if syntax == "react" else _part("native")
    # The empty comment shields the end of the model's template from the whitespace control that follows it.
    adapted = header + _part("common") + body.replace("MODEL_TEMPLATE", source + "{#+ +#}")
    return Template(adapted, special_tokens), syntax


def _probe(template: Template) -> str:
    """What the model's own template makes of a tool, a thought, a call and a result; nothing if it refuses them."""
    schema = {"type": "object", "properties": {"x": {"type": "integer", "description": "x"}}, "required": ["x"]}
    tool = {"type": "function", "function": {"name": "probe", "description": "PROBE TOOL", "parameters": schema}}
    call = {"type": "function", "function": {"name": "probe", "arguments": {"x": 1}}}
    messages = [
        {"role": "user", "content": "?"},
        {"role": "assistant", "content": "", "reasoning_content": "PROBE THOUGHT", "tool_calls": [call]},
        {"role": "tool", "content": "PROBE RESULT"},
    ]
    try:
        return template.render(messages=messages, tools=[tool], add_generation_prompt=True)
    except UserError:
        return ""


@contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A template is a program, and can fail in any way.
        raise UserError(f"the chat template cannot render these messages and tools: {error}") from None


def _part(name: str) -> str:
    return (files("toolrla_jax.chat") / "templates" / f"{name}.jinja").read_text(encoding="utf-8")


def _tojson(value: Json, ensure_ascii: bool = False, **options: Json) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
