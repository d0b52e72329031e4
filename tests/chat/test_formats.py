"""Which format and which of a model's templates `chat.format` resolves to."""

from dataclasses import replace
from os.path import commonprefix

import pytest
from transformers import PreTrainedTokenizerFast

from tests.chat import models
from tests.chat.models import CHATML, EPISODE, HERMES, TOOL_USE, TWO_QUESTIONS, make_chat, named, trained_turns
from toolrla_jax.chat.openai_format import to_message, to_tool
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.chat.settings import ChatSettings
from toolrla_jax.chat.template import ResolvedFormat, resolve_as_released
from toolrla_jax.episode import Task, Turn


@pytest.mark.parametrize("in_files", [False, True])
@pytest.mark.parametrize("tools", [EPISODE.tools, ()])
def test_the_tool_use_template_is_chosen_when_transformers_chooses_it(tmp_path, in_files, tools):
    make_chat(tmp_path, named(default=CHATML, tool_use=TOOL_USE))
    tokenizer = PreTrainedTokenizerFast.from_pretrained(tmp_path)
    if in_files:
        tokenizer.save_pretrained(tmp_path)
        assert (tmp_path / "additional_chat_templates/tool_use.jinja").exists()
    chat, turns = Chat.load(tmp_path, ChatSettings()), EPISODE.messages[:2]
    assert chat.resolved == ResolvedFormat("hermes", "tool_use", tools_first=True)
    assert chat.text(turns, tools) == tokenizer.apply_chat_template(
        [*map(to_message, turns)], [*map(to_tool, tools)] or None, add_generation_prompt=True, tokenize=False
    )


@pytest.mark.parametrize(
    ("tool_use", "format", "syntax"),
    [
        (models.RESPACES_RESULTS, "auto", "hermes"),
        (HERMES.replace("im_end", "endoftext"), "auto", "hermes"),
        (HERMES.replace("in messages", "in messages if m.role != 'system'"), "auto", "hermes"),
        (HERMES, "react", "react"),
        (models.XML, "hermes", "hermes"),
        ("{% if %}", "react", "react"),
    ],
    ids=["rewrites", "other-stop", "drops-system", "react", "other-format", "broken"],
)
def test_the_default_template_replaces_a_tool_use_template_that_does_not_fit(tmp_path, tool_use, format, syntax):
    chat = make_chat(tmp_path / "both", named(default=CHATML, tool_use=tool_use), format)
    assert chat.render(EPISODE) == make_chat(tmp_path / "one", CHATML, syntax).render(EPISODE)


@pytest.mark.parametrize(
    ("template", "syntax"),
    [
        (HERMES, "hermes"),
        (models.LLAMA, "llama"),
        (models.XML, "react"),
        (models.DESCRIBES_CALLS, "react"),
        (named(default=CHATML, tool_use=TOOL_USE), "react"),
    ],
    ids=["hermes", "llama", "xml", "described", "tool-use"],
)
def test_the_formats_that_the_first_release_chose(tmp_path, template, syntax):
    assert resolve_as_released(make_chat(tmp_path, template).files, ChatSettings()) == ResolvedFormat(syntax)


def test_a_template_that_rewrites_history_trains_each_exchange_on_its_own_prompt(tmp_path):
    chat = make_chat(tmp_path, "{{ messages | length }}" + CHATML)
    assert len(chat.render(TWO_QUESTIONS)) == 2
    assert trained_turns(chat, TWO_QUESTIONS)[:-1] == trained_turns(chat, EPISODE)
    prompt = chat.prompt(replace(TWO_QUESTIONS, messages=TWO_QUESTIONS.messages[:-1]))
    assert trained_turns(chat, TWO_QUESTIONS)[-1][0] == prompt


def test_tasks_with_different_system_messages_share_their_tools(chat, tokenizer):
    systems = [Turn("system", f"{name} is here.\n\n</think>") for name in ("Ann", "Bo")]
    prompts = [chat.prompt(Task("t", (system, Turn("user", "Hi")), EPISODE.tools)) for system in systems]
    assert "Past prices" in tokenizer.decode(commonprefix(prompts))  # noqa: RUF071
    assert "Ann is here." in tokenizer.decode(prompts[0])


def test_a_native_format_only_swaps_its_system_message_and_its_tools(tmp_path):
    chat, turns = make_chat(tmp_path, models.TOOLS_LAST), (*EPISODE.messages[:2], *EPISODE.messages[:2])
    own = PreTrainedTokenizerFast.from_pretrained(tmp_path).apply_chat_template(
        [*map(to_message, turns)], [*map(to_tool, EPISODE.tools)], add_generation_prompt=True, tokenize=False
    )
    assert make_chat(tmp_path, models.TOOLS_LAST, tools_first=False).text(turns, EPISODE.tools) == own
    swapped = own.replace("Be brief.\n\n", "", 1).replace("<|im_end|>", "\n\nBe brief.<|im_end|>", 1)
    assert chat.text(turns, EPISODE.tools) == swapped != own


@pytest.mark.parametrize("template", [CHATML, models.TOOLS_LAST], ids=["plain", "native"])
def test_a_run_or_an_export_that_records_no_order_keeps_its_system_message_first(tmp_path, template):
    new = make_chat(tmp_path, template)
    run = Chat(new.files, ChatSettings(), ResolvedFormat(new.syntax))
    run.save(tmp_path / "export")
    file = tmp_path / "export/chat_template.jinja"
    file.write_text(file.read_text().replace("{%- set tools_first = False -%}\n", ""))
    for chat in (run, Chat.load(tmp_path / "export", ChatSettings())):
        text = chat.text(EPISODE.messages, EPISODE.tools)
        assert text.index("Be brief.") < text.index("Past prices")
