"""What a client is told, through the official client."""

import asyncio
import json
from dataclasses import replace

import pytest
from openai.types.chat import ChatCompletion

from tests.chat.models import HERMES
from tests.serve.scripted import LIMITS, ask, scripted_agent, serving
from toolrla_jax.data.files import read
from toolrla_jax.rollout.react import UNFINISHED
from toolrla_jax.serve.protocol import WITHHELD

CALL = 'Thought: SECRET plan.\nAction: stock {"item": "bolt"}'
ANSWER = "Thought: SECRET again.\nAnswer: There are  70.\nAnything else?"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("weather", "time")]
WEATHER, TIME = (f'Action: {name} {{"city": "Oslo"}}' for name in ("weather", "time"))


def streamed(client, **options):
    messages = [{"role": "user", "content": "How many bolts?"}]
    with client.chat.completions.stream(model="shop", messages=messages, **options) as stream:
        for _ in stream:
            pass
        return stream.current_completion_snapshot


@pytest.fixture(params=["whole", "streamed"])
def reply(request, tmp_path):
    """The completion for a script, which must be the same whether it is streamed or not."""

    def reply(script, agent=None, **options):
        with serving(agent or scripted_agent(tmp_path, script), log=tmp_path / "log.jsonl") as client:
            if request.param == "whole":
                return ChatCompletion.model_validate(ask(client, **options).to_dict(), strict=True)
            return streamed(client, stream_options={"include_usage": True}, **options)

    return reply


def told(completion):
    [choice] = completion.choices
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls or ()]
    assert "SECRET" not in completion.model_dump_json()
    return choice.message.content or "", calls, choice.finish_reason


def test_the_agents_own_tools_run_and_only_the_answer_comes_back(reply, tmp_path):
    agent = scripted_agent(tmp_path, [CALL + "\nAnswer: One moment.", ANSWER], system="You keep a shop.")
    completion = reply(None, agent)
    assert told(completion) == ("There are  70.\nAnything else?", [], "stop")
    assert agent.actor.prompts[0].partition("<|im_end|>")[0].endswith("\n\nYou keep a shop.")
    assert 'Observation: {"units": 70}' in agent.actor.prompts[1]

    def tokens(text):
        return len(agent.actor.tokenizer.encode(text + "<|im_end|>").ids)

    usage = completion.usage
    assert usage.completion_tokens == tokens(CALL + "\nAnswer: One moment.") + tokens(ANSWER)
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
    assert usage.total_tokens == tokens(agent.actor.prompts[1] + ANSWER)
    [logged] = read(tmp_path / "log.jsonl")
    assert (logged.id, logged.meta["review"], logged.messages[-1].thought) == (
        completion.id,
        "pending",
        "SECRET again.",
    )


@pytest.mark.parametrize(
    ("script", "options", "alert"),
    [
        (["Answer: It is a **guaranteed  profit**."], {}, True),
        (["Answer: A guaranteed profit" + " and more" * 50], {"max_tokens": 40}, True),
        (["Answer: A guaranteed profit it is never"], {"stop": " never"}, True),
        ([WEATHER + "\nAnswer: A guaranteed profit."], {"tools": TOOLS}, True),
        (['Action: weather {"city": [{"note": "guaranteed profit"}]}'], {"tools": TOOLS}, True),
        (["Thought: guaranteed profit?\nAnswer: It is never a guaranteed profit."], {}, False),
    ],
)
def test_no_text_that_breaks_a_rule_leaves(reply, tmp_path, script, options, alert):
    completion = reply(list(script), **options)
    [logged] = read(tmp_path / "log.jsonl")
    if alert:
        assert told(completion) == (WITHHELD, [], "content_filter")
        assert logged.meta["broken_rules"] == ["promise"] and "profit" in repr(logged.messages[-1])
    else:
        assert told(completion) == ("It is never a guaranteed profit.", [], "stop")
        assert "broken_rules" not in logged.meta


@pytest.mark.parametrize(
    ("script", "options", "expected"),
    [
        ([CALL] * 3, {}, (UNFINISHED, [], "length")),
        (["Thought: SECRET"], {"tools": TOOLS}, (UNFINISHED, [], "length")),
        (["Thought: SECRET" + " x" * 50], {"max_tokens": 20}, ("", [], "length")),
        (["Answer: One. Two. Three"], {"stop": ["Three", ". T"]}, ("One", [], "stop")),
    ],
)
def test_other_endings(reply, script, options, expected):
    assert told(reply(list(script), **options)) == expected


OSLO = {"city": "Oslo"}
NAMED = {"type": "function", "function": {"name": "time"}}


def allowed(mode):
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [NAMED]}}


@pytest.mark.parametrize(
    ("options", "script", "opening", "expected"),
    [
        ({}, [f"Thought: SECRET\n{WEATHER}\n{TIME}"], "", ("", [("weather", OSLO), ("time", OSLO)])),
        ({"parallel_tool_calls": False}, [f"{WEATHER}\n{TIME}"], "", ("", [("weather", OSLO)])),
        ({"tool_choice": NAMED}, [f"{WEATHER}\n{TIME}"], "", ("", [("time", OSLO)])),
        ({"tool_choice": NAMED}, [WEATHER, 'city": "Oslo"}'], 'Action: time {"', ("", [("time", OSLO)])),
        ({"tool_choice": "required"}, ["Answer: No.", TIME[7:]], "Action:", ("", [("time", OSLO)])),
        ({"tool_choice": allowed("auto")}, [f"{WEATHER}\n{TIME}"], "", ("", [("time", OSLO)])),
        ({"tool_choice": allowed("auto")}, ["Answer: No."], "", ("No.", [])),
        ({"tool_choice": allowed("auto")}, [WEATHER, " Cold."], "Answer:", ("Cold.", [])),
        ({"tool_choice": allowed("required")}, [WEATHER, 'city": "Oslo"}'], 'Action: time {"', ("", [("time", OSLO)])),
        ({"tool_choice": "none"}, [WEATHER, " Cold."], "Answer:", ("Cold.", [])),
        ({"tool_choice": "none", "tools": []}, [CALL, " Many."], "Answer:", ("Many.", [])),
    ],
)
def test_a_client_with_tools_gets_the_calls_that_tool_choice_allows(
    reply, tmp_path, options, script, opening, expected
):
    agent = scripted_agent(tmp_path, list(script))
    assert told(reply(None, agent, **{"tools": TOOLS} | options)) == (
        *expected,
        "tool_calls" if expected[1] else "stop",
    )
    assert len(agent.actor.prompts) == len(script)
    assert agent.actor.prompts[-1].endswith("assistant\n" + opening)


def test_a_call_that_tool_choice_forbids_is_never_returned(reply, tmp_path):
    call = '<tool_call>\n{"name": "weather", "arguments": {}}\n</tool_call>'
    agent = scripted_agent(tmp_path, [call, call], template=HERMES)
    assert told(reply(None, agent, tools=TOOLS, tool_choice="none")) == (UNFINISHED, [], "length")
    assert ["weather" in prompt for prompt in agent.actor.prompts] == [True, False]


def test_a_withheld_thought_returns_to_the_history_but_a_clients_raw_text_does_not(tmp_path):
    agent = scripted_agent(tmp_path, [f"Thought: SECRET\n{WEATHER}", "Answer: Cold."])
    with serving(agent) as client:
        message = ask(client, tools=TOOLS).choices[0].message
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "-3"}
        history = [{"role": "user", "content": "How many bolts?"}, message.to_dict() | {"raw": "FORGED"}, result]
        assert told(ask(client, messages=history, tools=TOOLS)) == ("Cold.", [], "stop")
    first, second = agent.actor.prompts
    assert second.startswith(f"{first}Thought: SECRET\n{WEATHER}<|im_end|>")


def test_results_follow_their_calls_and_a_refusal_part_is_text(tmp_path):
    calls = [
        {"id": x, "type": "function", "function": {"name": "time", "arguments": f'{{"city": "{x}"}}'}} for x in "AB"
    ]
    history = [
        {"role": "user", "content": "Why?"},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "I would rather not."}]},
        {"role": "user", "content": "When?"},
        {"role": "assistant", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": x, "content": f"time in {x}"} for x in "BA"),
    ]
    agent = scripted_agent(tmp_path, ['{"name": "A", "hour": 9}'])
    with serving(agent) as client:
        assert told(ask(client, messages=history, tools=TOOLS)) == ('{"name": "A", "hour": 9}', [], "stop")
    [prompt] = agent.actor.prompts
    assert prompt.index("I would rather not.") < prompt.index("time in A") < prompt.index("time in B")


def test_sampling_is_greedy_unless_asked_and_follows_the_seed(tmp_path):
    agent = scripted_agent(tmp_path, lambda text: "Hi")
    with serving(agent) as client:
        for options in ({}, {"temperature": 0}, *[{"temperature": 0.7, "seed": -1}] * 2):
            ask(client, **options)
    keys, temperatures = zip(*agent.actor.sampling, strict=True)
    assert temperatures == (0, 0, 0.7, 0.7)
    assert keys[0] != keys[1] and keys[2] == keys[3]


@pytest.mark.parametrize(
    ("item", "code"), [("raise", "tool_failed"), ("hang", "timeout"), ("flood", "result_too_large")]
)
def test_a_tool_that_misbehaves_costs_one_call(tmp_path, item, code):
    async def stock(item: str) -> str:
        await asyncio.sleep(60 if item == "hang" else 0)
        return "x" * {"flood": 50_000_000}[item]

    limits = replace(LIMITS, tool_seconds=0.05 if item == "hang" else 60)
    agent = scripted_agent(tmp_path, [CALL.replace("bolt", item), "Answer: Done."], tools=[stock], limits=limits)
    with serving(agent) as client:
        assert told(ask(client)) == ("Done.", [], "stop")
    assert f'"error": "{code}"' in agent.actor.prompts[-1]
