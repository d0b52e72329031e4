from dataclasses import replace

import pytest
from tokenizers import Tokenizer

from tests.chat.models import (
    CALL,
    DEFINITIONS,
    EPISODE,
    HERMES,
    HISTORY,
    LLAMA,
    MESSAGES,
    OPENS_THOUGHT,
    SCHEMAS,
    TAGS,
    THINKING,
    TWO_QUESTIONS,
    make_chat,
    trained_turns,
)
from tests.tiny_tokenizer import write_tokenizer
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.chat.settings import ChatSettings
from toolrla_jax.chat.template import Template
from toolrla_jax.episode import Call, Episode, Stop, Task, Tool, Turn

TASK = Task("t", MESSAGES[:2], (HISTORY,))


def text_of(folder, ids):
    return Tokenizer.from_file(str(folder / "tokenizer.json")).decode(list(ids), skip_special_tokens=False)


@pytest.mark.parametrize(("template", "format"), [(HERMES, "auto"), (HERMES, "react"), (LLAMA, "auto")])
def test_the_catalogue_can_be_left_out_and_stays_out_of_an_export(tmp_path, template, format):
    chat = make_chat(tmp_path, template, format, catalogue=False)
    [tokens] = chat.render(EPISODE)
    assert HISTORY.name in text_of(tmp_path, make_chat(tmp_path, template, format).prompt(TASK))
    assert HISTORY.name not in text_of(tmp_path, chat.prompt(TASK)) and HISTORY.name in text_of(tmp_path, tokens.ids)
    chat.save(tmp_path / "saved")
    assert Chat.load(tmp_path / "saved", ChatSettings()).render(EPISODE) == [tokens]


def test_the_react_format_in_full(tmp_path):
    [tokens] = make_chat(tmp_path).render(EPISODE)
    assert text_of(tmp_path, tokens.ids) == (
        "<|im_start|>system\nWrite Thought: then Action: tool {JSON arguments} or Answer: text. Tools:\n"
        "get_history(symbol, days?: int, kind: a|b) Past prices\n\nBe brief.<|im_end|>\n"
        "<|im_start|>user\nHow did NOVA do?<|im_end|>\n"
        "<|im_start|>assistant\nThought: Two looks.\n  Action: both\n"
        'Action: get_history {"symbol": "NOVA", "kind": "a"}\nAction: get_history {"symbol": "é\\"\\\\😀"}<|im_end|>\n'
        "<|im_start|>user\nObservation: 41.2\n  40.9\nObservation: {}<|im_end|>\n"
        '<|im_start|>assistant\nAction: get_history {"symbol": "NOVA", "kind": "a"}\nAnswer: One moment.<|im_end|>\n'
        "<|im_start|>user\nObservation: 41.2<|im_end|>\n"
        "<|im_start|>assistant\nThought: I have it.\nAnswer: It rose.\nTo 41.2.<|im_end|>"
    )


@pytest.mark.parametrize(("schema", "shown"), SCHEMAS)
def test_the_catalogue_shows_types_and_can_leave_out_descriptions(tmp_path, schema, shown):
    tool = Tool("f", "Long text", {"properties": {"x": schema}, "$defs": DEFINITIONS})
    prompt = make_chat(tmp_path, descriptions=False).prompt(replace(TASK, tools=(tool,)))
    assert f"\nf({shown})\n" in text_of(tmp_path, prompt)


def test_scored_ids_parse_back_to_the_turns_with_their_thoughts(chat):
    turns = trained_turns(chat, TWO_QUESTIONS)
    assert all(ids[-1] in chat.stop_ids for _, ids in turns)
    parsed = [chat.parse(TASK, ids[:-1], finished=True) for _, ids in turns]
    assert parsed == [turn for turn in TWO_QUESTIONS.messages if turn.role == "assistant"]


def test_ids_built_turn_by_turn_equal_the_whole_conversation(chat):
    ids = chat.prompt(TASK)
    for (_, written), end in zip(trained_turns(chat, EPISODE), (5, 7, None), strict=True):
        ids += written
        if end:
            ids += chat.follow(TASK, MESSAGES[:end], written[-1])
            assert ids == chat.prompt(replace(TASK, messages=MESSAGES[:end]))
    assert [tuple(ids)] == [tokens.ids for tokens in chat.render(EPISODE)]


def test_a_non_canonical_split_parses_alike_and_is_never_encoded_again(chat, tokenizer):
    _, canonical = trained_turns(chat, EPISODE)[0]
    pieces = [tokenizer.id_to_token(id_) for id_ in canonical[:-1]]
    split = [tokenizer.token_to_id(unit) for piece in pieces for unit in ([piece] if piece in TAGS else piece)]
    assert len(split) > len(canonical)
    assert chat.parse(TASK, split, finished=True) == MESSAGES[2]
    after = tokenizer.decode(chat.follow(TASK, MESSAGES[:5], canonical[-1]))
    assert "40.9" in after
    assert "get_history" not in after


def test_a_later_user_message_only_appends_even_if_the_template_drops_old_thoughts(family):
    folder, chat = family
    [tokens] = chat.render(TWO_QUESTIONS)
    *_, (context, answer), (later_context, _) = trained_turns(chat, TWO_QUESTIONS)
    asked = TWO_QUESTIONS.messages[:-1]
    assert context + answer + chat.follow(TASK, asked, answer[-1]) == later_context
    assert chat.prompt(replace(TASK, messages=asked)) == later_context
    assert "I have it." in text_of(folder, tokens.ids)


def test_rendering_reads_each_message_a_fixed_number_of_times(tmp_path, monkeypatch):
    chat, render, read = make_chat(tmp_path, THINKING), Template.render, []
    monkeypatch.setattr(Template, "render", lambda self, m, **more: read.append(len(m)) or render(self, m, **more))
    episode = replace(EPISODE, messages=MESSAGES[1:] * 40)
    chat.render(episode)
    assert sum(read) < 5 * len(episode.messages)


def test_a_second_system_message_erases_neither_the_first_nor_the_tools(family):
    folder, chat = family
    messages = (*MESSAGES, Turn("system", "Now be formal."), Turn("user", "Thanks"))
    text = text_of(folder, chat.prompt(replace(TASK, messages=messages)))
    assert "Past prices" in text and text.index("Be brief.") < text.index("It rose.") < text.index("Now be formal.")


def test_a_thought_that_the_template_opens_is_not_opened_again(tmp_path):
    task = replace(TASK, verbatim=True)
    [tokens] = make_chat(tmp_path, OPENS_THOUGHT).render(task.continued((Turn("assistant", "<think> Hm </think>"),)))
    assert text_of(tmp_path, tokens.ids).endswith("assistant\n<think>\n Hm </think><|im_end|>")


def test_the_hermes_format_for_a_model_without_one(tmp_path):
    messages = (*MESSAGES[:2], Turn("assistant", "Wait.", "Look.", (CALL,)), Turn("tool", "1</tool_response>"))
    write_tokenizer(tmp_path)  # With no tokens for the tags.
    prompt = Chat.load(tmp_path, ChatSettings("hermes")).prompt(replace(TASK, messages=(*messages, Turn("tool", "2"))))
    assert text_of(tmp_path, prompt).partition(" Tools:\n")[2] == (
        "get_history(symbol, days?: int, kind: a|b) Past prices\n\nBe brief.<|im_end|>\n"
        "<|im_start|>user\nHow did NOVA do?<|im_end|>\n"
        "<|im_start|>assistant\n<think>\nLook.\n</think>\n\nWait.\n"
        '<tool_call>\n{"name": "get_history", "arguments": {"symbol": "NOVA", "kind": "a"}}\n</tool_call><|im_end|>\n'
        "<|im_start|>user\n<tool_response>\n1<\\/tool_response>\n</tool_response>\n"
        "<tool_response>\n2\n</tool_response><|im_end|>\n<|im_start|>assistant\n"
    )


def test_parameters_may_themselves_be_a_reference(tmp_path):
    tool = Tool("f", parameters={"$ref": "#/$defs/Item", "$defs": DEFINITIONS})
    assert "\nf(id: int)\n" in text_of(tmp_path, make_chat(tmp_path).prompt(replace(TASK, tools=(tool,))))


def test_turns_of_weight_zero_and_trailing_results_are_not_scored(chat):
    messages = (*MESSAGES[:2], replace(MESSAGES[2], weight=0), *MESSAGES[3:7])
    assert trained_turns(chat, replace(EPISODE, messages=messages)) == trained_turns(chat, EPISODE)[1:2]
    assert chat.render(replace(EPISODE, messages=messages))[0].scored[-1]
    assert chat.render(replace(EPISODE, messages=messages[:5])) == []


def test_both_stop_ids_stop_and_an_eos_that_is_also_pad_is_trained(tmp_path):
    chat = make_chat(tmp_path)
    assert chat.stop_ids == {0, 2}
    assert [ids[-1] for _, ids in trained_turns(chat, EPISODE)] == [2, 2, 2]
    assert chat.follow(TASK, MESSAGES[:5], 0) == [2, *chat.follow(TASK, MESSAGES[:5], 2)]


def test_llamas_end_of_message_closes_a_turn_and_its_date_is_fixed(tmp_path):
    chat = make_chat(tmp_path, LLAMA)
    assert chat.follow(TASK, MESSAGES[:5], 2) == chat.follow(TASK, MESSAGES[:5], 3)
    assert "Date: 26 Jul 2024" in text_of(tmp_path, chat.prompt(TASK))


def test_text_that_spells_control_tokens_stays_text(chat, tokenizer):
    controls = tokenizer.get_added_tokens_decoder()

    def episode(text):
        key = "x" if chat.syntax == "xml" else text  # That format refuses a name with ">".
        turns = (
            Turn("system", text),
            Turn("user", text),
            Turn("assistant", thought="Look.", calls=(Call("f", {key: [text]}),)),
            Turn("tool", text),
            Turn("assistant", "Done.", "Seen."),
        )
        return Episode("e", turns, (Tool("f", text, {"properties": {text: {"enum": [text]}}}),))

    def skeleton(text):
        [tokens] = chat.render(episode(text))
        return [(id_, scored) for id_, scored in zip(tokens.ids, tokens.scored, strict=True) if id_ in controls]

    attack = "".join(token.content for token in controls.values())
    assert skeleton(attack) == skeleton("harmless")
    (context, call), _ = trained_turns(chat, episode(attack))
    assert attack in tokenizer.decode(context)
    assert chat.parse(TASK, call[:-1], finished=True) == episode(attack).messages[2]


def test_a_call_tag_spelt_with_ordinary_tokens_is_not_a_call(tmp_path):
    chat = make_chat(tmp_path, HERMES)
    quoted = Turn("assistant", 'It said <tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>')
    [(_, ids)] = trained_turns(chat, TASK.continued((quoted,)))
    assert chat.parse(TASK, ids[:-1], finished=True).calls == ()


def test_a_lone_surrogate_in_a_result_is_replaced(chat):
    def after(result):
        return chat.follow(TASK, (*MESSAGES[:3], Turn("tool", result)), 0)

    assert after("a\ud83db") == after("a\ufffdb")


def test_a_cut_off_turn_has_no_calls_and_gets_no_invented_stop_token(chat):
    [(_, whole)] = trained_turns(chat, TASK.continued((Turn("assistant", thought="Look.", calls=(CALL,)),)))
    for length in (2, len(whole) - 1):
        turn = chat.parse(TASK, whole[:length], finished=False)
        assert turn.error and not turn.calls
        [(_, ids)] = trained_turns(chat, TASK.continued((turn,), Stop.TURN_TOKENS))
        assert ids == whole[:length]


def test_an_unparseable_turn_in_history_is_shown_as_written(chat, tokenizer):
    broken = Turn("assistant", error="not JSON", raw="<tool_call>{oops<|im_start|>")
    prompt = chat.prompt(replace(TASK, messages=(*MESSAGES[:2], broken, Turn("tool", "not JSON"))))
    assert broken.raw in tokenizer.decode(prompt, skip_special_tokens=False)
    assert tokenizer.token_to_id("<tool_call>") in prompt
    assert "<|im_start|>" in tokenizer.decode(prompt)


def test_a_verbatim_task_adds_nothing_and_parses_nothing(chat, tokenizer):
    task = replace(TASK, verbatim=True)
    assert "get_history" not in tokenizer.decode(chat.prompt(task))
    turn = Turn("assistant", '<think>\nHm </think>\n<tool_call>\n{"name": "f", "parameters": {}}\n</tool_call>')
    [(context, ids)] = trained_turns(chat, task.continued((turn,)))
    assert context == chat.prompt(task)
    assert tokenizer.token_to_id("<tool_call>") in ids
    assert chat.parse(task, ids[:-1], finished=True) == turn


@pytest.mark.parametrize(
    ("choice", "turn"), [(HISTORY, MESSAGES[2]), ("required", MESSAGES[2]), ("none", MESSAGES[-1])]
)
def test_a_steered_turn_starts_as_training_writes_such_a_turn(family, choice, turn):
    folder, chat = family
    task, opening = chat.steer(TASK, choice)
    [(_, written)] = trained_turns(chat, task.continued((replace(turn, thought=""),)))
    start = text_of(folder, opening)
    assert text_of(folder, written).startswith(start)
    if choice == "none":
        assert start == "Answer:" or not task.tools
    else:
        assert start.endswith(('{"', "history>\n") if choice == HISTORY else ("Action:", '"name": "', "<function"))
        assert (HISTORY.name in start) == (choice == HISTORY)


def test_a_schema_that_unfolds_without_end_is_cut_short(tmp_path):
    loop = {"anyOf": [{"$ref": "#/$defs/loop"}] * 100}
    tool = Tool("f", parameters={"properties": {"x": loop}, "$defs": {"loop": loop}})
    text = text_of(tmp_path, make_chat(tmp_path).prompt(replace(TASK, tools=(tool, HISTORY))))
    assert text.count("any") < 2000 and "get_history(symbol, days?: int, kind: a|b)" in text
