"""The workloads, and the job that each gives to every side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from experiments.speed import data
from experiments.speed.job import Batch, Job, Kind, completed
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.episode import Episode, Pair, Task, Tokens


@dataclass(frozen=True)
class Workload:
    summary: str
    target: str
    kind: Kind
    draw: Callable[[Path, Chat, int, int], Sequence[Sequence[Any]]]
    size: int  # Tasks, demonstrations or pairs in a step.
    samples: int = 1
    sampled: int | None = None
    turns: int = 1
    peers: tuple[str, ...] = ("trl", "trl_compiled")
    even: bool = True  # All steps have the same token counts, so any step may be compared with any other.
    agent: bool = False  # Whether it needs the SFT model.
    gpu: bool = False
    laps: int = 1  # Timed steps for each of `--steps`. With 0, it runs a single step with no warm-up.
    scale: int = 1  # If above 1, it runs a second time with a batch this many times larger.

    def job(self, folder: Path, chat: Chat, steps: int, scale: int = 1) -> Job:
        numbers = range(steps * self.laps + 1) if self.laps else range(1, 2)
        drawn = zip(numbers, self.draw(folder, chat, self.size * scale, len(numbers)), strict=True)
        batches = [Batch(number, items, [x for item in items for x in _tokens(chat, item)]) for number, items in drawn]
        return Job(self.kind, folder, batches, self.samples, self.sampled, self.turns, self.gpu)


def _tokens(chat: Chat, item: Task | Pair) -> list[Tokens]:
    if isinstance(item, Pair):
        return [x for side in (item.chosen, item.rejected) for x in chat.render(item.task.continued(side))]
    return chat.render(item) if isinstance(item, Episode) else [completed(chat.prompt(item), ())]


WORKLOADS = {
    "catalogue": Workload(
        "GRPO, 2 prompts x 8 samples; 1,024 shared, 32 own and 96 sampled tokens",
        "7x, in less memory than TRL",
        "grpo",
        data.catalogue,
        size=2,
        samples=8,
        sampled=96,
        peers=("trl", "trl_compiled", "tunix"),
    ),
    "personal": Workload(
        "the catalogue workload with 16 tools as its catalogue, and a system message of its own for each prompt",
        "6x",
        "grpo",
        data.personal,
        size=2,
        samples=8,
        sampled=96,
    ),
    "conversation": Workload(
        "GRPO, 1 conversation x 4 samples; 1,024 shared tokens, then 10 turns of 24 sampled tokens",
        "10x",
        "grpo",
        partial(data.conversation, turns=10),
        size=1,
        samples=4,
        sampled=24,
        turns=10,
    ),
    "finance": Workload(
        "multi-turn GRPO in the finance sandbox, 4 tasks x 8 samples",
        "8x",
        "grpo",
        data.finance_tasks,
        size=4,
        samples=8,
        even=False,
        agent=True,
    ),
    "toolrl": Workload(
        "GRPO, 4 of ToolRL's prompts x 4 samples of 96 tokens",
        "3x",
        "grpo",
        data.toolrl,
        size=4,
        samples=4,
        sampled=96,
        even=False,
    ),
    "dpo": Workload("DPO on 8 finance pairs, reference included", "6x", "dpo", data.finance_pairs, size=8, even=False),
    "unshared": Workload("SFT on 8 unrelated sequences of 1,024 tokens", "1.5x", "sft", data.unshared, size=8),
    "latency": Workload(
        "one greedy finance episode, against transformers' generate",
        "4x",
        "latency",
        data.finance_tasks,
        size=1,
        even=False,
        peers=("trl",),
        agent=True,
        laps=4,
    ),
    "catalogue_gpu": Workload(
        "the catalogue workload with 16 prompts, on one GPU",
        "1.1 s on an H100, with sampling under 0.5 s",
        "grpo",
        data.catalogue,
        size=16,
        samples=8,
        sampled=96,
        gpu=True,
    ),
    "rows": Workload(
        "SFT on 2 unrelated sequences of 512 tokens, and on 20",
        "at most 11 times the time and 1.5 times the memory",
        "sft",
        partial(data.unshared, tokens=512),
        size=2,
        peers=(),
        scale=10,
    ),
    "long_catalogue": Workload(
        "one SFT step on 8 episodes that share a catalogue of 16,000 tokens",
        "at most 16 GB",
        "sft",
        data.long_catalogue,
        size=8,
        peers=(),
        laps=0,
    ),
}
