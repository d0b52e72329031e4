"""Conversations to token ids and back: prompts, loss masks, stop tokens and parsing."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from toolrla_jax.chat.files import TokenizerFiles
from toolrla_jax.chat.openai_format import to_message, to_tool
from toolrla_jax.chat.parser import parse
from toolrla_jax.chat.settings import ChatSettings
from toolrla_jax.chat.template import ResolvedFormat, adapt, resolve
from toolrla_jax.chat.vocabulary import Vocabulary, map_text, unshield
from toolrla_jax.episode import Call, Episode, Json, Stop, Task, Tokens, Tool, Turn
from toolrla_jax.errors import UserError

Choice = Literal["auto", "none", "required"] | Tool  # OpenAI's `tool_choice`.

# The control tokens that an assistant writes inside its own turn.
_TAGS = ("<think>", "</think>", "<tool_call>", "</tool_call>")
# Llama ends a turn that waits for a tool with a token of its own.
_END_OF_MESSAGE = "<|eom_id|>"
# A turn's text does not depend on earlier turns, so it is rendered after these placeholders, in constant time.
_ASK, _REPLY, _TOOL = Turn("user", "STAND-IN QUESTION"), Turn("assistant", "STAND-IN REPLY"), Tool("tool")


class Chat:
    """One model's tokenizer and chat template. A stored run passes the format that it was trained in as `resolved`."""

    def __init__(self, files: TokenizerFiles, settings: ChatSettings, resolved: ResolvedFormat | None = None) -> None:
        self.files = files
        self._vocabulary = Vocabulary(files.tokenizer)
        self.resolved = resolved or resolve(files, settings)
        self.template = adapt(files, settings, self.resolved)
        self.syntax = self.template.syntax
        self._encode_message = lru_cache(2048)(self._vocabulary.encode)
        self._tool_variables = lru_cache(16)(self._read_tools)
        self.vocab_size = self._vocabulary.size

        controls = self._vocabulary.controls
        closing = self.text((_ASK, _REPLY), (), header=False).rpartition(_REPLY.content)[2]
        ends = [id_ for id_ in self._vocabulary.encode(closing) if id_ in controls]
        if not ends:
            raise UserError("the model's chat template does not end an assistant's turn with a special token")
        self.end_id, self.end_token = ends[0], controls[ends[0]]
        self._before_end = re.compile(f"(?={re.escape(self.end_token)})")
        eos = [id_ for id_, token in controls.items() if token == files.special_tokens.get("eos_token")]
        self.stop_ids = frozenset([self.end_id, *eos, *files.eos_ids])
        # The text between the end of a user's message and the start of the reply. Some templates put `<think>` in it.
        self._header = self.text((_ASK,), ()).partition(_ASK.content)[2]
        self._opening = "<think>\n" if self._header.endswith("<think>\n") else ""
        answered = (_ASK, replace(_REPLY, thought="Hm."))
        earlier = self.text(answered, (_TOOL,), header=False).rpartition(self.end_token)[0]
        self.keeps_history = self.text((*answered, _ASK), (_TOOL,)).startswith(earlier)

    @classmethod
    def load(cls, folder: str | Path, settings: ChatSettings, resolved: ResolvedFormat | None = None) -> "Chat":
        """Read a local model folder. One that `save` wrote keeps the format it was saved with."""
        return cls(TokenizerFiles.read(Path(folder)), settings, resolved)

    def save(self, folder: Path) -> None:
        """Write the tokenizer, its stop ids and the template that training renders, for transformers to load."""
        self.files.write(folder, self.template.source, self.stop_ids)

    def prompt(self, task: Task) -> list[int]:
        """The task's token ids, ending with the generation prompt for the assistant's next turn."""
        return self._encode(self.text(task.messages, _listed(task), task.verbatim))

    def follow(self, task: Task, messages: Sequence[Turn], stop_id: int) -> list[int]:
        """The ids to append after the last assistant turn, which ended in `stop_id`: later messages and the header."""
        start = len(messages)
        while start and messages[start - 1].role != "assistant":
            start -= 1
        # After any other stop token, such as end-of-document, the template's end-of-turn token is still needed.
        closed = self._vocabulary.controls.get(stop_id) in (self.end_token, _END_OF_MESSAGE)
        return ([] if closed else [self.end_id]) + self._between(task, messages[start:])

    def steer(self, task: Task, choice: Choice) -> tuple[Task, list[int]]:
        """Enforce a `tool_choice`: the task to prompt with, and the ids to prefill the assistant's turn with."""
        if choice == "auto":
            return task, []
        if choice == "none" and self.syntax != "react":  # Only react has a marker that starts an answer.
            return replace(task, tools=()), []
        blank = _REPLY.content
        if isinstance(choice, Tool):
            text = self.turn_text(task, Turn("assistant", calls=(Call(choice.name, {blank: 0}),)))
            # Tokenizers join the brace to the quote after it, so the quote is written too if a key must follow.
            key = blank if choice.parameters.get("required") else f'"{blank}'
            text = text.rpartition(f"<parameter={blank}" if self.syntax == "xml" else key)[0]
        else:
            turn = _REPLY if choice == "none" else Turn("assistant", calls=(Call(blank),))
            text = self.turn_text(task, turn).rpartition(blank)[0].rstrip(" =")
        return task, self._encode_after_header(text)

    def begun(self, task: Task, turn: Turn) -> list[int]:
        """The ids to prefill the assistant's turn with, so that its answer goes on from `turn`'s."""
        return self._encode_after_header(self.turn_text(task, turn).rstrip())

    def render(self, episode: Episode) -> list[Tokens]:
        """The episode as training sequences: one, or none if there is nothing to train on.

        Assistant turns of weight 1 are scored. The ids are built as in a rollout, by appending turn after turn. If the
        template still rewrites earlier turns when the user speaks again, a new sequence starts there.
        """
        messages = episode.messages
        sequences = []
        ids: list[int] = []
        scored: list[bool] = []
        start = 0
        for index, turn in enumerate(messages):
            if turn.role != "assistant" or not turn.weight:
                continue
            cut = index == len(messages) - 1 and episode.stop in (Stop.TURN_TOKENS, Stop.CONTEXT)
            written = self._written(episode, turn) + ([] if cut else [self.end_id])
            if not written:
                break
            before = messages[start:index]
            if ids and (self.keeps_history or all(other.role == "tool" for other in before)):
                context = self._between(episode, before)
            else:
                sequences += [Tokens(tuple(ids), tuple(scored))] if ids else []
                ids, scored, context = [], [], self.prompt(replace(episode, messages=messages[:index]))
            ids += context + written
            scored += [False] * len(context) + [True] * len(written)
            start = index + 1
        return [*sequences, Tokens(tuple(ids), tuple(scored))] if ids else []

    def parse(self, task: Task, ids: Sequence[int], finished: bool) -> Turn:
        """Parse sampled `ids`, given without their stop token. `finished` is false if a token limit cut them short."""
        text = self._opening + self._vocabulary.decode(ids)
        if task.verbatim:
            return Turn("assistant", unshield(text))
        turn = parse(text, self.syntax, finished, {tool.name: tool.parameters for tool in task.tools})
        calls = tuple(Call(unshield(call.name), map_text(unshield, call.arguments)) for call in turn.calls)
        return replace(
            turn, content=unshield(turn.content), thought=unshield(turn.thought), raw=unshield(turn.raw), calls=calls
        )

    def _between(self, task: Task, turns: Sequence[Turn]) -> list[int]:
        """The ids of `turns`, from just after an assistant's end of turn through its next header."""
        # A system message can change every header, as SmolLM3's "/no_think" does.
        system = [turn.content.replace(_REPLY.content, "?") for turn in task.messages[:1] if turn.role == "system"]
        context = (*(Turn("system", content) for content in system), _ASK, _REPLY)
        text = self.text((*context, *turns), _placeholder_tools(task), task.verbatim)
        _, end, rest = text.partition(_REPLY.content)[2].partition(self.end_token)
        if not end:
            raise UserError("the model's chat template ends an assistant's last turn differently from earlier ones")
        return self._encode(end + rest)[1:]

    def _written(self, task: Task, turn: Turn) -> list[int]:
        """The ids that the model writes for `turn`, between the header and the stop token."""
        return self._encode_after_header(self.turn_text(task, turn))

    def turn_text(self, task: Task, turn: Turn) -> str:
        """The shielded text that the model writes for `turn`, between the header and the stop token."""
        if _as_written(turn, task.verbatim):
            text = self._vocabulary.shield(turn.raw or turn.content, _TAGS)
            return text.removeprefix("<think>").removeprefix("\n") if self._opening else text
        rendered = self.text((_ASK, turn), _placeholder_tools(task), header=False)
        _, header, rest = rendered.partition(_ASK.content + self._header)
        if not header:
            raise UserError(
                "the model's chat template starts an assistant's turn differently from its generation prompt"
            )
        return rest.partition(self.end_token)[0]

    def _encode_after_header(self, text: str) -> list[int]:
        """Some tokenizers put a space before the first word of a text, so a turn is encoded after its header."""
        before, ids = self._encode(self._header), self._encode(self._header + text)
        return ids[len(before) :] if ids[: len(before)] == before else self._encode(text)

    def text(self, turns: Sequence[Turn], tools: Sequence[Tool], verbatim: bool = False, header: bool = True) -> str:
        """The rendered conversation, still shielded. `header` adds the generation prompt."""
        return self.template.render(
            [self._message(turn, verbatim) for turn in turns],
            add_generation_prompt=header,
            **self._tool_variables(json.dumps([to_tool(tool) for tool in tools])),
        )

    def _read_tools(self, tools_json: str) -> dict[str, Json]:
        tools = map_text(self._vocabulary.shield, json.loads(tools_json))
        return {"tools": tools, "catalogue": self.template.catalogue(tools)}

    def _message(self, turn: Turn, verbatim: bool) -> dict[str, Json]:
        shield = self._vocabulary.shield
        message = map_text(shield, to_message(turn))
        # A verbatim task spells out its own format, in its system message and in the assistant's text.
        if verbatim and turn.role in ("system", "assistant"):
            message["content"] = shield(turn.content, _TAGS)
        if turn.role == "assistant" and _as_written(turn, verbatim):
            message["raw"] = shield(turn.raw or turn.content, _TAGS)
        return message

    def _encode(self, text: str) -> list[int]:
        """Encode message by message, so that a catalogue that many tasks share is encoded once."""
        ids = []
        for message in self._before_end.split(text):
            ids += self._encode_message(message)
        return ids


def _as_written(turn: Turn, verbatim: bool) -> bool:
    """Whether an assistant turn is kept as unparsed text, which is rendered unchanged."""
    return bool(turn.raw) or (verbatim and not turn.calls and not turn.thought)


def _listed(task: Task) -> tuple[Tool, ...]:
    return () if task.verbatim else task.tools


def _placeholder_tools(task: Task) -> tuple[Tool, ...]:
    return (_TOOL,) if _listed(task) else ()
