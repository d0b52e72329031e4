"""Small tokenizers whose templates behave as the supported families' do, and a conversation to render with them."""

import json

from tests.tiny_tokenizer import CHATML, SPECIALS, write_tokenizer
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.chat.settings import ChatSettings
from toolrla_jax.episode import Call, Episode, Tool, Turn

TAGS = ("<tool_call>", "</tool_call>", "<think>", "</think>", "<tool_response>", "</tool_response>")

# Ignores `reasoning_content` and quotes string arguments a second time.
HERMES = r"""
{%- if tools %}{{ '<|im_start|>system\nFunctions: ' ~ tools | tojson ~ '<|im_end|>\n' }}{% endif %}
{%- for m in messages %}
  {%- if m.role == 'tool' %}
    {{- '<|im_start|>user\n<tool_response>' ~ m.content ~ '</tool_response><|im_end|>\n' }}
  {%- else %}
    {{- '<|im_start|>' ~ m.role ~ '\n' }}{# thought #}{{ m.content or '' }}
    {%- for c in m.tool_calls or [] %}
      {{- '\n' if m.content or not loop.first }}
      {{- '<tool_call>\n' ~ {'name': c.function.name, 'arguments': c.function.arguments} | tojson ~ '\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
  {%- endif %}
{%- endfor %}
{{- '<|im_start|>assistant\n' if add_generation_prompt }}
"""
# As Granite and Qwen2.5 do, lists the tools in the first system message, after its own text.
TOOLS_LAST = HERMES.replace("{%- if tools %}", "{%- if tools and messages[0].role != 'system' %}").replace(
    "{{ m.content or '' }}",
    r"{{ m.content or '' }}{{ '\n\nFunctions: ' ~ tools | tojson if tools and loop.first and m.role == 'system' }}",
)
# Keeps thoughts only since the last user message, and gives the last turn one even if it is empty.
THINKING = HERMES.replace(
    "{# thought #}",
    r"""{% set latest = 'user' not in messages[loop.index0:] | map(attribute='role') | list %}
    {%- if m.role == 'assistant' and latest and (m.reasoning_content or loop.last) %}
      {{- '<think>\n' ~ (m.reasoning_content or '') | trim ~ '\n</think>\n\n' }}
    {%- endif %}""",
)
OPENS_THOUGHT = THINKING.replace(r"assistant\n' if", r"assistant\n<think>\n' if")
# Writes calls as XML. As in the small Qwen3.5 models, the generation prompt closes an empty thought.
XML = THINKING.replace(
    r"""'<tool_call>\n' ~ {'name': c.function.name, 'arguments': c.function.arguments} | tojson ~ '\n</tool_call>'""",
    r"""'<tool_call>\n<function=' ~ c.function.name ~ '>\n' }}
      {%- for key, value in c.function.arguments.items() %}
        {{- '<parameter=' ~ key ~ '>\n' ~ value ~ '\n</parameter>\n' }}
      {%- endfor %}
      {{- '</function>\n</tool_call>' """,
).replace(r"assistant\n' if", r"assistant\n<think>\n\n</think>\n\n' if")
# Prints today's date, trims text, drops text beside a call and refuses parallel calls.
LLAMA = r"""
{{- '<|role|>system\n\nDate: ' ~ strftime_now('%d %b %Y') }}
{{- tools | tojson if tools is not none }}<|eot_id|>
{%- for m in messages %}
  {{- '<|role|>' ~ m.role ~ '\n\n' }}
  {%- if 'tool_calls' in m %}
    {{- raise_exception('one call at a time') if m.tool_calls | length != 1 }}
    {{- {'name': m.tool_calls[0].function.name, 'parameters': m.tool_calls[0].function.arguments} | tojson }}
  {%- else %}
    {{- m.content | trim }}
  {%- endif %}
  {{- '<|eot_id|>' }}
{%- endfor %}
{{- '<|role|>assistant\n\n' if add_generation_prompt }}
"""
# Keeps only the last system message, cuts thoughts out of earlier turns, and opens the next one.
DISTILLED = r"""
{{- (messages | selectattr('role', 'equalto', 'system') | list or [{'content': ''}])[-1].content }}
{%- for m in messages if m.role != 'system' %}
  {{- '<|im_start|>' ~ m.role ~ '\n' ~ (m.content or '').split('</think>')[-1] ~ '<|im_end|>' }}
{%- endfor %}
{{- '<|im_start|>assistant\n<think>\n' if add_generation_prompt }}
"""
# Moves the system message into the last user message.
MOVES_SYSTEM = r"""
{%- for m in messages if m.role != 'system' %}
  {%- set system = messages[0].content ~ '\n' if loop.last and messages[0].role == 'system' else '' %}
  {{- '<|im_start|>' ~ system ~ m.content ~ '<|endoftext|>' if m.role == 'user' else m.content ~ '<|im_end|>' }}
{%- endfor %}
"""
# Describes the hermes format and renders no calls. The system message changes the header of every assistant's turn.
DESCRIBES_CALLS = r"""
{%- set header = '<|im_start|>assistant\n' ~ ('Brief:\n' if 'brief' in messages[0].content else '') %}
{%- if tools %}
  {{- tools | tojson ~ '<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>' }}
{%- endif %}
{%- for m in messages %}
  {{- (header if m.role == 'assistant' else '<|im_start|>' ~ m.role ~ '\n') ~ m.content ~ '<|im_end|>' }}
{%- endfor %}
{{- header if add_generation_prompt }}
"""
TOOL_USE = "{% for tool in tools %}{% endfor %}" + HERMES  # It fails without tools.
# As Hermes 3's `tool_use` template does, spaces a result differently once a message follows it.
RESPACES_RESULTS = TOOL_USE.replace(
    "'</tool_response><|im_end|>", r"('</tool_response>' if loop.last else '</tool_response>\n') ~ '<|im_end|>"
)
LLAMA_SPECIALS = ("<|endoftext|>", "<|role|>", "<|eom_id|>", "<|eot_id|>")

FAMILIES = {
    "tool-use": ([{"name": "default", "template": CHATML}, {"name": "tool_use", "template": TOOL_USE}], "auto"),
    "plain": (CHATML, "auto"),
    "hermes": (HERMES, "auto"),
    "tools-last": (TOOLS_LAST, "auto"),
    "thinking": (THINKING, "auto"),
    "opens-thought": (OPENS_THOUGHT, "auto"),
    "llama": (LLAMA, "auto"),
    "xml": (XML, "auto"),
    "xml-as-hermes": (XML, "hermes"),
    "thinking-as-react": (THINKING, "react"),
    "opens-thought-as-react": (OPENS_THOUGHT, "react"),
    "plain-as-hermes": (CHATML, "hermes"),
    "llama-as-hermes": (LLAMA, "hermes"),
    "distilled-as-hermes": (DISTILLED, "hermes"),
    "describes-calls": (DESCRIBES_CALLS, "auto"),
    "moves-system": (MOVES_SYSTEM, "auto"),
}

HISTORY = Tool(
    "get_history",
    "Past prices",
    {
        "type": "object",
        "properties": {"symbol": {"type": "string"}, "days": {"type": "integer"}, "kind": {"enum": ["a", "b"]}},
        "required": ["symbol", "kind"],
    },
)
CALL = Call("get_history", {"symbol": "NOVA", "kind": "a"})
MESSAGES = (
    Turn("system", "Be brief."),
    Turn("user", "How did NOVA do?"),
    Turn("assistant", thought="Two looks.\nAction: both", calls=(CALL, Call("get_history", {"symbol": 'é"\\😀'}))),
    Turn("tool", "41.2\n40.9"),
    Turn("tool", "{}"),
    Turn("assistant", "One moment.", calls=(CALL,)),
    Turn("tool", "41.2"),
    Turn("assistant", "It rose.\nTo 41.2.", "I have it."),
)
EPISODE = Episode("e", MESSAGES, (HISTORY,))
TWO_QUESTIONS = Episode("e", (*MESSAGES, Turn("user", "Thanks"), Turn("assistant", "Welcome.", "Done.")), (HISTORY,))

DEFINITIONS = {
    "Side": {"enum": ["buy", "sell"]},
    "Loop": {"$ref": "#/$defs/Loop"},
    "a/b": {"anyOf": [{"type": "integer"}, {"type": "boolean"}]},
    "Item": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
    "Line": {"allOf": [{"$ref": "#/$defs/Item"}, {"properties": {"of": {"$ref": "#/$defs/Item"}, "id": {}}}]},
    "Order": {"properties": {"lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}}}},
    "Tree": {"properties": {"size": {"type": "integer"}, "left": {"$ref": "#/$defs/Tree"}}},
}
# A parameter's schema, and how the catalogue shows it.
SCHEMAS = [
    ({"type": "string", "format": "date"}, "x?: date"),
    ({"type": "array", "items": {"type": "number"}}, "x?: [number]"),
    ({"type": ["boolean", "null"]}, "x?: bool"),
    ({"anyOf": [{"type": "integer"}, {"type": "string"}, {"type": "null"}]}, "x?: int|str"),
    ({"type": "object", "properties": {"items": {"const": 1}}, "required": ["items"]}, "x?: {items: 1}"),
    (True, "x?"),
    ({"$ref": "#/$defs/Side"}, "x?: buy|sell"),
    ({"$ref": "#/$defs/Loop"}, "x?"),
    ({"$ref": "#/$defs/Missing/type"}, "x?"),
    ({"$ref": "other.json#/$defs/Side"}, "x?"),
    ({"$ref": "#/$defs/Item/properties/id"}, "x?: int"),
    ({"$ref": "#/$defs/a~1b/anyOf/1"}, "x?: bool"),
    ({"allOf": [{"$ref": "#/$defs/Side"}], "description": "Which"}, "x?: buy|sell"),
    ({"allOf": [{"format": "date"}, {"type": "string"}]}, "x?: date"),
    ({"$ref": "#/$defs/Order"}, "x?: {lines?: [{id: int, of?: {id: int}}]}"),
    ({"$ref": "#/$defs/Tree"}, "x?: {size?: int, left?}"),
]


def named(**templates):
    return [{"name": name, "template": template} for name, template in templates.items()]


def make_chat(folder, template=CHATML, format="auto", **settings):
    """A chat whose pad is its EOS and whose generation config names a second stop token, id 0."""
    specials = LLAMA_SPECIALS if template == LLAMA else SPECIALS
    write_tokenizer(folder, [turn.content for turn in MESSAGES], template=template, specials=specials, added=TAGS)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [0]}))
    return Chat.load(folder, ChatSettings(format, **settings))


def scored_runs(tokens):
    """Each scored turn of a sequence, as the ids before it and its own ids."""
    edges = [
        i
        for i, pair in enumerate(zip((False, *tokens.scored), (*tokens.scored, False), strict=True))
        if pair[0] != pair[1]
    ]
    return [
        (list(tokens.ids[:start]), list(tokens.ids[start:end]))
        for start, end in zip(edges[::2], edges[1::2], strict=True)
    ]


def trained_turns(chat, episode):
    return [run for tokens in chat.render(episode) for run in scored_runs(tokens)]
