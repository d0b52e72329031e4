"""GGUF exports in real llama.cpp and Ollama servers, which are the oracles. A test skips if its server is absent."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import openai
import pytest
from scipy.special import log_softmax

from tests.chat.models import CALL, DEFINITIONS, FAMILIES, HISTORY, SCHEMAS, TWO_QUESTIONS, make_chat
from tests.model.families import CONFIGS, weights_of
from tests.model.logits import logits
from tests.model_servers import llama_server, ollama_server
from tests.tiny_tokenizer import write_tokenizer
from toolrla_jax.agent.export import export
from toolrla_jax.agent.profile import Profile
from toolrla_jax.chat.openai_format import to_message, to_tool, to_tool_call
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.chat.settings import ChatSettings
from toolrla_jax.episode import Call, Task, Tool, Turn
from toolrla_jax.errors import UserError
from toolrla_jax.model import families
from toolrla_jax.model.architecture import read_architecture
from toolrla_jax.model.convert import save_model
from toolrla_jax.model.decoder import Model

IN_GGUF = [name for name, config in CONFIGS.items() if families.FAMILIES[config["model_type"]].gguf]


def write_agent(folder, family="llama3", chat_family="plain-as-hermes", **shape):
    chat = make_chat(folder, *FAMILIES[chat_family])
    config = CONFIGS[family] | {"vocab_size": 520, "max_position_embeddings": 4096, "attention_bias": False} | shape
    (folder / "config.json").write_text(json.dumps(config))
    model = Model(read_architecture(config), chat.vocab_size)
    weights = weights_of(model)
    (folder / "generation_config.json").unlink()
    save_model(folder, model, weights, folder)
    chat.save(folder)
    return chat, model, weights


def as_sent(turns):
    """Messages as an OpenAI client sends them."""
    numbered = [turn.numbered(position) for position, turn in enumerate(turns)]
    calls = [[to_tool_call(call, as_text=True) for call in turn.calls] for turn in numbered]
    return [to_message(turn) | ({"tool_calls": c} if c else {}) for turn, c in zip(numbered, calls, strict=True)]


@pytest.mark.parametrize(
    ("family", "bits", "tolerance"), [*((family, 16, 0.02) for family in IN_GGUF), ("llama3", 8, 0.25)]
)
def test_llama_cpp_gives_our_log_probs(tmp_path, family, bits, tolerance):
    _, model, weights = write_agent(tmp_path / "hf", family)
    export(tmp_path / "hf", tmp_path / "out", format="gguf", bits=bits)
    ids = np.random.default_rng(0).integers(3, model.vocab, 100).tolist()
    with llama_server(tmp_path / "out/model.gguf") as server:
        reply = server.post(
            "/completion", json={"prompt": ids, "n_predict": 1, "n_probs": 20, "grammar": 'root ::= "a"'}
        )
    top = reply.json()["completion_probabilities"][0]["top_logprobs"]
    ours = log_softmax(logits(model, weights, ids)[-1])
    assert len(top) == 20 and max(abs(entry["logprob"] - ours[entry["id"]]) for entry in top) < tolerance


@pytest.mark.parametrize("chat_family", ["plain", "plain-as-hermes", "thinking", "tools-last", "llama", "moves-system"])
def test_llama_cpp_builds_the_prompt_that_training_saw(tmp_path, chat_family):
    chat, _, _ = write_agent(tmp_path / "hf", chat_family=chat_family)
    export(tmp_path / "hf", tmp_path / "out", format="gguf")
    # llama.cpp itself rejects untyped schemas, and escapes in references.
    fields = {f"x{i}": schema for i, (schema, shown) in enumerate(SCHEMAS) if ":" in shown and "~" not in str(schema)}
    rich = Tool("rich", " Many\n\t types ", {"type": "object", "properties": fields, "$defs": DEFINITIONS})
    with llama_server(tmp_path / "out/model.gguf") as server:
        for tools in ((HISTORY, rich), (HISTORY,), ()):
            task = replace(TWO_QUESTIONS, messages=TWO_QUESTIONS.messages[:-1], tools=tools)
            request = {"messages": as_sent(task.messages), "tools": list(map(to_tool, tools))}
            rendered = server.post("/apply-template", json=request).json()
            assert rendered.get("prompt") == chat.text(task.messages, tools), rendered
            ids = server.post("/tokenize", json={"content": rendered["prompt"], "add_special": True}).json()
            assert ids["tokens"] == chat.prompt(task)


def write_caller(folder, task, call):
    """A hermes agent that answers `task` with `call`. Its layers add nothing, so each token fixes the next."""
    episode = task.continued((Turn("assistant", calls=(call,)),))
    write_tokenizer(folder)
    text = Chat.load(folder, ChatSettings("hermes")).text(episode.messages, task.tools, header=False)
    body = text.rpartition("<tool_call>")[2].partition("</tool_call>")[0]
    size = write_tokenizer(folder, added=("<tool_call>", body, "</tool_call>"))
    chat = Chat.load(folder, ChatSettings("hermes"))
    config = CONFIGS["qwen3"] | {"vocab_size": size, "max_position_embeddings": 4096, "attention_bias": False}
    (folder / "config.json").write_text(json.dumps(config))
    model = Model(read_architecture(config), size)
    params = weights_of(model)["params"]
    for silenced in (params["layers"]["out"]["kernel"], params["layers"]["down"]["kernel"], params["head"]):
        silenced[...] = 0
    for before, after in pairwise(chat.render(episode)[0].ids[len(chat.prompt(task)) - 1 :]):
        params["head"][after] = 10 * params["embedding"][before]
    save_model(folder, model, {"params": params}, folder)
    chat.save(folder)


@pytest.mark.parametrize("server", [lambda out: llama_server(out / "model.gguf"), ollama_server], ids=["cpp", "ollama"])
def test_the_openai_client_gets_tool_calls(tmp_path, server):
    task = Task("t", (Turn("user", "Go"),), (HISTORY,))
    write_caller(tmp_path / "hf", task, CALL)
    export(tmp_path / "hf", tmp_path / "out", format="gguf")
    with server(tmp_path / "out") as client:
        reply = openai.OpenAI(base_url=f"{client.base_url}/v1", api_key="none").chat.completions.create(
            model="agent", messages=as_sent(task.messages), tools=[to_tool(HISTORY)], temperature=0, max_tokens=20
        )
    [choice] = reply.choices
    assert choice.finish_reason == "tool_calls" and not choice.message.content, reply
    assert [Call(x.function.name, json.loads(x.function.arguments)) for x in choice.message.tool_calls] == [CALL]


@pytest.mark.parametrize("chat_family", ["plain-as-hermes", "thinking", "tools-last"])
def test_ollama_builds_the_prompt_that_training_saw(tmp_path, chat_family):
    chat, _, _ = write_agent(tmp_path / "hf", chat_family=chat_family)
    tools, system = (replace(HISTORY, description='Say """ or {{ .System }} \\'),), 'Be "brief".'
    Profile(tools=tools, system=system).save(tmp_path / "hf")
    export(tmp_path / "hf", tmp_path / "out", format="gguf")
    # Ollama sorts a call's arguments by name.
    first, *rest = (
        replace(turn, calls=tuple(Call(call.name, dict(sorted(call.arguments.items()))) for call in turn.calls))
        for turn in TWO_QUESTIONS.messages
    )
    cases = [((first, *rest[:end]), tools) for end in (1, 4, 8)] + [(rest[:1], tools), ((first, rest[0]), ())]
    cases.append(((first, *rest[:4], rest[0]), tools))
    with ollama_server(tmp_path / "out") as server:
        for turns, offered in cases:
            messages = [to_message(turn) | {"thinking": turn.thought} for turn in turns]
            request = {"model": "agent", "messages": messages, "tools": list(map(to_tool, offered))}
            reply = server.post("/api/chat", json=request | {"stream": False, "_debug_render_only": True}).json()
            expected = turns if turns[0].role == "system" else (Turn("system", system), *turns)
            assert reply["_debug_info"]["rendered_template"] == chat.text(expected, offered)
        other = request | {"tools": [to_tool(Tool("another"))], "stream": False, "_debug_render_only": True}
        text = server.post("/api/chat", json=other | {"messages": messages[:2]}).json()["_debug_info"]
        assert "another" in text["rendered_template"] and HISTORY.name not in text["rendered_template"]


def test_a_tokenizer_that_llama_cpp_would_split_differently_is_refused(tmp_path):
    write_agent(tmp_path / "hf")
    file = tmp_path / "hf/tokenizer.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"pre_tokenizer": {"type": "Whitespace"}}))
    with pytest.raises(UserError, match="convert_hf_to_gguf"):
        export(tmp_path / "hf", tmp_path / "out", format="gguf")
    assert [path.name for path in tmp_path.iterdir()] == ["hf"]
