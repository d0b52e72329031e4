"""Each workload's tasks, demonstrations or pairs. Every function gives `steps` lists of `size` fresh items."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from random import Random
from typing import TypeVar

from experiments.speed.sandbox import finance
from toolrla_jax.chat.files import TokenizerFiles
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.chat.vocabulary import Vocabulary
from toolrla_jax.envs.toolrl import replay
from toolrla_jax.envs.toolrl.settings import POOLS
from toolrla_jax.episode import Episode, Pair, Task, Tool, Turn
from toolrla_jax.errors import UserError

T = TypeVar("T")

OWN_TOKENS = 32
_TOOLS = 16
_POOL = 400  # Finance items to sample from: enough to hold every kind of task many times.


class Writer:
    """Writes conversations of exact lengths, in random words that are one token each."""

    def __init__(self, folder: Path, chat: Chat) -> None:
        self._chat, self._random, self._ids = chat, Random(0), count()
        vocabulary = Vocabulary(TokenizerFiles.read(folder).tokenizer)
        texts = ((id_, vocabulary.decode([id_])) for id_ in range(vocabulary.size))
        self._words = [
            text for id_, text in texts if re.fullmatch(" [a-z]+", text) and vocabulary.encode(text) == [id_]
        ]
        if len(self._words) < 2:
            raise UserError(f"the tokenizer in {folder} has no words that are one token with their leading space")
        first, second = (self._task("", word) for word in self._words[:2])
        self._bare_shared = [a == b for a, b in zip(chat.prompt(first), chat.prompt(second), strict=True)].index(False)
        self._bare_own = len(chat.prompt(first)) - 1 - self._bare_shared
        self._bare_answer = sum(chat.render(self._answered(first, ""))[0].scored)

    def tasks(self, size: int, shared: int) -> list[Task]:
        """Prompts that share a fresh catalogue of `shared` tokens, and then have `OWN_TOKENS` each."""
        catalogue = self._text(shared - self._bare_shared)
        starts = self._random.sample(self._words, min(size, len(self._words)))
        own = OWN_TOKENS - self._bare_own - 1
        return [self._task(catalogue, starts[i % len(starts)] + self._text(own)) for i in range(size)]

    def episodes(self, size: int, shared: int, answer: int) -> list[Episode]:
        """Prompts as in `tasks`, each with an answer of `answer` scored tokens."""
        return [self._answered(task, self._text(answer - self._bare_answer)) for task in self.tasks(size, shared)]

    def personal(self, size: int, shared: int) -> list[Task]:
        """Prompts with fresh tools that take about `shared` tokens, and each its own system message and request."""
        schema = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
        bare = tuple(Tool(f"tool{self._text(1)}".replace(" ", "_"), "Finds", schema) for _ in range(_TOOLS))
        listed, unlisted = (len(self._chat.prompt(Task("", (Turn("user", "Hi"),), tools))) for tools in (bare, ()))
        words = max(0, shared - listed + unlisted) // _TOOLS
        tools = tuple(replace(tool, description=tool.description + self._text(words)) for tool in bare)

        def messages() -> tuple[Turn, Turn]:
            system = f"Today is{self._text(4)}. The user is{self._text(8)}."
            return Turn("system", system), Turn("user", f"Task{self._text(OWN_TOKENS // 2)}")

        return [Task(f"task-{next(self._ids)}", messages(), tools) for _ in range(size)]

    def conversations(self, size: int, shared: int, turns: int) -> list[Task]:
        """Prompts as in `tasks`, after which the user writes `turns - 1` more messages."""
        return [
            replace(task, follow_ups=tuple(Turn("user", f"Task{self._text(12)}") for _ in range(turns - 1)))
            for task in self.tasks(size, shared)
        ]

    def _text(self, tokens: int) -> str:
        return "".join(self._random.choices(self._words, k=tokens))

    def _task(self, catalogue: str, request: str) -> Task:
        messages = (Turn("system", f"Tools{catalogue}"), Turn("user", f"Task{request}"))
        return Task(f"task-{next(self._ids)}", messages, verbatim=True)

    def _answered(self, task: Task, answer: str) -> Episode:
        return task.continued((Turn("assistant", f"Answer{answer}"),))


def catalogue(folder: Path, chat: Chat, size: int, steps: int, shared: int = 1024) -> list[list[Task]]:
    writer = Writer(folder, chat)
    return [writer.tasks(size, shared) for _ in range(steps)]


def personal(folder: Path, chat: Chat, size: int, steps: int, shared: int = 1024) -> list[list[Task]]:
    writer = Writer(folder, chat)
    return [writer.personal(size, shared) for _ in range(steps)]


def conversation(folder: Path, chat: Chat, size: int, steps: int, turns: int, shared: int = 1024) -> list[list[Task]]:
    writer = Writer(folder, chat)
    return [writer.conversations(size, shared, turns) for _ in range(steps)]


def long_catalogue(folder: Path, chat: Chat, size: int, steps: int) -> list[list[Episode]]:
    writer = Writer(folder, chat)
    return [writer.episodes(size, 16_000, 96) for _ in range(steps)]


def unshared(folder: Path, chat: Chat, size: int, steps: int, tokens: int = 1024) -> list[list[Episode]]:
    """Episodes that share no prefix. The second half of each is scored."""
    writer, half = Writer(folder, chat), tokens // 2
    return [[writer.episodes(1, half - OWN_TOKENS, half)[0] for _ in range(size)] for _ in range(steps)]


def toolrl(folder: Path, chat: Chat, size: int, steps: int) -> list[list[Task]]:
    """A step takes one prompt from the middle of each of `size` bands of length, so all steps cost about the same."""
    tasks = sorted(replay.steps(POOLS["sft"]), key=lambda task: len(chat.prompt(task)))
    middles = [len(tasks) * (2 * band + 1) // (2 * size) for band in range(size)]
    return [
        [replace(tasks[(middle + step) % len(tasks)], id=f"{step}-{band}") for band, middle in enumerate(middles)]
        for step in range(steps)
    ]


def finance_tasks(folder: Path, chat: Chat, size: int, steps: int) -> list[list[Task]]:
    return _shuffled_batches(finance(tasks=max(_POOL, size * steps)).tasks, size, steps)


def finance_pairs(folder: Path, chat: Chat, size: int, steps: int) -> list[list[Pair]]:
    return _shuffled_batches(finance(pairs=max(_POOL, size * steps)).pairs, size, steps)


def _shuffled_batches(items: Sequence[T], size: int, steps: int) -> list[list[T]]:
    shuffled = Random(0).sample(items, len(items))
    return [shuffled[step * size : (step + 1) * size] for step in range(steps)]
