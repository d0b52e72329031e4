"""The chat template used in training, sampling and exports: the model's own, wrapped in Jinja of ours.

The wrapper, in `templates/`, rewrites OpenAI-style messages into plain ones that the model's template renders
faithfully. It also makes rendering append-only: a new message never changes the text of those before it. It uses only
the Jinja that both transformers and llama.cpp implement.
"""

import json
import os
import re
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal, cast

from jinja2 import TemplateSyntaxError

from toolrla_jax.chat.files import TokenizerFiles
from toolrla_jax.chat.parser import Syntax
from toolrla_jax.chat.settings import ChatSettings
from toolrla_jax.chat.vocabulary import MARK
from toolrla_jax.episode import Json
from toolrla_jax.errors import UserError

# A saved template is recognised by its first line, and the model's own template is found in it between these marks.
_FIRST_LINE = "{{%- set call_syntax, with_descriptions, writes_thoughts = '{}', {}, {} -%}}\n"
_NO_CATALOGUE = {True: "{%- set tools = none -%}\n", False: "{%- set catalogue = '' -%}\n"}  # By `native`.
_END_MARK = "{#+ +#}"  # It also shields the end of the model's template from the whitespace control after it.
_SAVED = re.compile(
    r"\{%- set call_syntax, [^=]*= '(?P<syntax>react|hermes|llama|xml)', (?P<descriptions>True|False), \w+ -%\}\n"
    r"(?P<no_catalogue>\{%- set (?:tools = none|catalogue = '') -%\}\n)?"
    r"(?P<tools_first>\{%- set tools_first = True -%\})?"
    r".*?(?:\{%- set tools_in_user_message = false -%\}\n|\{%- set conversation -%\}\n)+"
    rf"(?P<own>.*){re.escape(_END_MARK)}",
    re.S,
)
# How a template renders a sample call in each syntax.
_RENDERED_CALLS: dict[Syntax, str] = {
    "hermes": '<tool_call>\n{"name": "probe", "arguments": {"x": 1}}\n</tool_call>',
    "llama": '{"name": "probe", "parameters": {"x": 1}}',
    "xml": "<tool_call>\n<function=probe>\n<parameter=x>\n1\n</parameter>\n</function>\n</tool_call>",
}
# SmolLM3's template only describes the hermes syntax, and renders no call.
_DESCRIBED_CALL = '<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>'

_SCHEMA = {"type": "object", "properties": {"x": {"type": "integer", "description": "x"}}, "required": ["x"]}
_TOOLS = [{"type": "function", "function": {"name": "probe", "description": "PROBE TOOL", "parameters": _SCHEMA}}]
_CALL = {"type": "function", "function": {"name": "probe", "arguments": {"x": 1}}}
_CONVERSATION: list[Json] = [
    {"role": "user", "content": "PROBE QUESTION"},
    {"role": "assistant", "content": "", "reasoning_content": "PROBE THOUGHT", "tool_calls": [_CALL]},
    {"role": "tool", "content": "PROBE RESULT"},
    {"role": "assistant", "content": "PROBE ANSWER", "reasoning_content": "PROBE THOUGHT"},
    {"role": "user", "content": "?"},
]


@dataclass(frozen=True)
class ResolvedFormat:
    """What the settings mean for one model: the call syntax, and the model's template for prompts with tools.

    `tools_first` puts the tools ahead of the system message. A run that does not record it has them after.
    """

    format: Syntax
    template: Literal["default", "tool_use"] = "default"
    tools_first: bool = False


@dataclass(frozen=True)
class Template:
    source: str
    syntax: Syntax
    special_tokens: dict[str, str]
    catalogue_source: str  # Renders our list of tools alone. Empty if the model's own template lists them.

    def render(self, messages: list[Json], **variables: Json) -> str:
        return _render(self.source, messages, **self.special_tokens, **variables)

    def catalogue(self, tools: list[Json]) -> str:
        """Our list of `tools`. Pass it to `render` as `catalogue`, so that it is not rendered for every prompt."""
        return _render(self.catalogue_source, [], tools=tools) if self.catalogue_source else ""


def resolve(model: TokenizerFiles, settings: ChatSettings, fallback: Syntax = "react") -> ResolvedFormat:
    """Choose the format and the template for new training. A template that was saved from here keeps its format.

    `fallback` is what "auto" means for a model that has no call format of its own.
    """
    if saved := _SAVED.match(model.template):
        if settings.format not in ("auto", saved["syntax"]):
            raise UserError(f"this model was trained in the {saved['syntax']} format: set the chat format to auto")
        return ResolvedFormat(cast(Syntax, saved["syntax"]), tools_first=bool(saved["tools_first"]))
    for_tools = _Probe.of(model, "tool_use").syntaxes() if model.tool_use_template else []
    if for_tools and settings.format in ("auto", for_tools[0]):
        chosen = ResolvedFormat(for_tools[0], "tool_use", settings.tools_first)
        if _Probe(adapt(model, ChatSettings(), chosen).source, model.special_tokens).is_consistent():
            return chosen
    if settings.format != "auto":
        return ResolvedFormat(cast(Syntax, settings.format), tools_first=settings.tools_first)
    own = _Probe.of(model, "default").syntaxes()
    return ResolvedFormat(own[0] if own else "hermes" if for_tools else fallback, tools_first=settings.tools_first)


def resolve_as_released(model: TokenizerFiles, settings: ChatSettings) -> ResolvedFormat:
    """The format of a run from release 0.1.0, which recorded none. Its `auto` knew two rendered syntaxes, and react."""
    if settings.format != "auto" or _SAVED.match(model.template):
        return ResolvedFormat(resolve(model, settings).format)
    probe = _Probe.of(model, "default")
    known = [syntax for syntax in probe.syntaxes() if syntax != "xml" and _RENDERED_CALLS[syntax] in probe.tool_call()]
    return ResolvedFormat(known[0] if known else "react")


def adapt(model: TokenizerFiles, settings: ChatSettings, resolved: ResolvedFormat) -> Template:
    """Wrap a model's template. One that was saved from here is unwrapped first, and keeps its settings."""
    source, syntax, special_tokens = _source(model, resolved.template), resolved.format, model.special_tokens
    if saved := _SAVED.match(source):
        source = saved["own"]
        settings = ChatSettings(descriptions=saved["descriptions"] == "True", catalogue=not saved["no_catalogue"])

    probe = _Probe(_part("common") + source, special_tokens)
    native = syntax in probe.syntaxes()
    if not native and syntax not in ("hermes", "react"):
        raise UserError(f"the model's chat template no longer writes the {syntax} format that it was trained in")
    system_start, system_end = probe.around_system() if native else ("", "")
    flags = {
        "tools_first": resolved.tools_first,
        "system_start": json.dumps(system_start, ensure_ascii=False),
        "system_end": json.dumps(system_end, ensure_ascii=False),
        "native": native,
        "keeps_system": native or probe.keeps_order("system", "user", "assistant", "user"),
        "keeps_later_system": probe.keeps_order("system", "user", "assistant", "system", "user"),
    }
    head = _FIRST_LINE.format(syntax, settings.descriptions, "PROBE THOUGHT" in probe.tool_call())
    head += "" if settings.catalogue else _NO_CATALOGUE[native]
    head += "".join(f"{{%- set {name} = {value} -%}}\n" for name, value in flags.items())
    head += f"{{%- set disguised_tag = '</think{MARK}>' -%}}\n"  # Users' text cannot hold the mark.
    head += _part("common") + ("" if native else _part("catalogue"))
    parts = ["react"] if syntax == "react" else ["xml_calls" if syntax == "xml" else "json_calls", "tagged"]
    body = "".join(map(_part, [*parts, "conversation"]))
    whole = head + body.replace("MODEL_TEMPLATE", source + _END_MARK)
    return Template(whole, syntax, special_tokens, "" if native else head + "{{- catalogue -}}")


def _source(model: TokenizerFiles, name: str) -> str:
    """The model's default template. For "tool_use", one that renders that template when there are tools."""
    default = model.template.removesuffix("\n")  # Jinja drops one final newline, but would not once more text follows.
    if name == "default":
        return default
    with_tools = model.tool_use_template.removesuffix("\n")
    return "{% if tools %}\n" + with_tools + _END_MARK + "{% else %}\n" + default + _END_MARK + "{% endif %}"


@dataclass(frozen=True)
class _Probe:
    """Finds out what a template supports, by rendering sample conversations."""

    source: str
    special_tokens: dict[str, str]

    @classmethod
    def of(cls, model: TokenizerFiles, name: str) -> "_Probe":
        return cls(_part("common") + _source(model, name), model.special_tokens)

    def tool_call(self) -> str:
        """The rendering of a tool, a thought, a call and a result."""
        return self._text(_CONVERSATION[:3], _TOOLS)

    def syntaxes(self) -> list[Syntax]:
        """The call syntaxes that the template shows, if it also lists tools and renders their results."""
        text = self.tool_call()
        shown = [syntax for syntax, call in _RENDERED_CALLS.items() if call in text]
        if _DESCRIBED_CALL in text:
            shown.append("hermes")
        return shown if "PROBE TOOL" in text and "PROBE RESULT" in text else []

    def is_consistent(self) -> bool:
        """Whether it keeps the system message, only appends, and delimits turns alike with and without tools."""
        messages = [{"role": "system", "content": "PROBE SYSTEM"}, _CONVERSATION[0], *_CONVERSATION[3:]]
        with_tools, without = (self._text(messages, tools).partition("PROBE QUESTION") for tools in (_TOOLS, None))
        alike = "PROBE SYSTEM" in with_tools[0] and with_tools[2] == without[2]
        prompts = [self._text(_CONVERSATION[:count], _TOOLS) for count in (1, 3)]
        return alike and all(prompts) and all(map(self._text(_CONVERSATION, _TOOLS).startswith, prompts))

    def around_system(self) -> tuple[str, str]:
        """The text before the system message and the tag that ends it, if the tools come between. Otherwise blanks."""
        messages = [{"role": "system", "content": "PROBE SYSTEM"}, _CONVERSATION[0]]
        plain = re.match(r"(.*?)PROBE SYSTEM(<[^<>]+>)", self._text(messages, None), re.S)
        start, end = plain.groups() if plain else ("", "")
        system = self._text(messages, _TOOLS).partition(end)[0] if end else ""
        return (start, end) if system.startswith(f"{start}PROBE SYSTEM\n\n") and "PROBE TOOL" in system else ("", "")

    def keeps_order(self, *roles: str) -> bool:
        """Whether messages with these roles are all rendered, in order."""
        contents = [f"PROBE {index}" for index in range(len(roles))]
        messages = [{"role": role, "content": content} for role, content in zip(roles, contents, strict=True)]
        return re.findall(r"PROBE \d", self._text(messages, None)) == contents

    def _text(self, messages: list[Json], tools: list[Json] | None) -> str:
        try:
            return _render(self.source, messages, tools=tools, add_generation_prompt=True, **self.special_tokens)
        except UserError:
            return ""


def _render(source: str, messages: list[Json], **variables: Json) -> str:
    """Render in transformers' sandbox. It is imported here since that takes most of a second."""
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # Silences its advice to install PyTorch.
    from transformers.utils.chat_template_utils import render_jinja_template

    try:
        return render_jinja_template([messages], chat_template=source, **variables)[0][0]
    except TemplateSyntaxError as error:
        raise UserError(f"the model's chat template is not valid Jinja: {error}") from None
    except Exception as error:  # A template is a program, and can fail in any way.
        raise UserError(f"the chat template cannot render these messages and tools: {error}") from None


def _part(name: str) -> str:
    return (files("toolrla_jax.chat") / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
