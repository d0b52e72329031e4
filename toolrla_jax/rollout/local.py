"""An agent whose model runs here, on the batched sampler."""

import asyncio
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count

import jax

from toolrla_jax.chat.renderer import Chat, Choice
from toolrla_jax.envs.execution import Toolbox
from toolrla_jax.episode import Episode, Reply, Stop, Task, Tokens, Turn
from toolrla_jax.model.decoder import Model, Weights
from toolrla_jax.rollout.engine.budget import ACCELERATOR, CPU
from toolrla_jax.rollout.engine.drafts import Drafter
from toolrla_jax.rollout.engine.forward import Forward
from toolrla_jax.rollout.engine.sampler import Sampler, Stream
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.react import react
from toolrla_jax.rollout.repetition import is_token_loop, loop_checks
from toolrla_jax.support.concurrency import run_many, run_sync
from toolrla_jax.support.runtime import on_cpu


@dataclass(frozen=True)
class Rollout:
    """An episode with its sampled token ids, and the sampler's log-probability of each that the agent wrote."""

    episode: Episode
    tokens: Tokens
    log_probs: tuple[float, ...]


@dataclass
class Conversation:
    """The `Speaker` of one episode. Text is only ever appended to its ids, never encoded again."""

    chat: Chat
    sampler: Sampler
    stream: Stream
    task: Task
    turn_tokens: int
    context_tokens: int
    opening: list[int] = field(default_factory=list)  # A forced prefix for the first turn.
    checks: Sequence[int] = ()  # The lengths at which a turn is cut off if it is only repeating itself.

    @property
    def usage(self) -> tuple[int, int]:
        """The tokens that the model has read, and those that it has written."""
        written = sum(self.stream.scored)
        return len(self.stream.ids) - written, written

    async def __call__(self, messages: Sequence[Turn]) -> Reply:
        known = self.stream.ids
        if known:
            prompt = self.chat.follow(self.task, messages, known[-1])
        else:
            prompt = self.chat.prompt(replace(self.task, messages=tuple(messages)))
        opening = [] if known else self.opening
        room = self.context_tokens - len(known) - len(prompt) - len(opening)
        if room <= 0:
            return Reply(None, Stop.CONTEXT)
        ids = opening + await self._write(prompt + opening, min(room, self.turn_tokens))
        if ids[-1] in self.chat.stop_ids:
            return Reply(self.chat.parse(self.task, ids[:-1], finished=True))
        cut = Stop.CONTEXT if len(ids) - len(opening) == room < self.turn_tokens else Stop.TURN_TOKENS
        return Reply(self.chat.parse(self.task, ids, finished=False), cut)

    async def _write(self, prompt: list[int], most: int) -> list[int]:
        ids: list[int] = []
        for length in [*(check for check in self.checks if check < most), most]:
            ids += await self.sampler.generate(self.stream, [] if ids else prompt, length - len(ids))
            ended = ids[-1] in self.chat.stop_ids or length == most
            if ended or is_token_loop(ids, self.stream.ids[: -len(ids)], self.turn_tokens):
                break
        return ids


class LocalActor:
    """Each copy of the weights has a sampler, and tasks take them in turn."""

    def __init__(self, model: Model, chat: Chat, weights: Weights, drafter: Drafter | None = None) -> None:
        """Pass an earlier actor's `drafter` to keep its statistics for speculative decoding."""
        self.model, self.chat = model, chat
        budget = CPU if on_cpu() else ACCELERATOR
        self.drafter = drafter or Drafter()
        forwards = [Forward(model, copy, budget) for copy in _copies(weights)]
        self._samplers = [Sampler(forward, self.drafter, chat.stop_ids, budget) for forward in forwards]
        self._at_once = budget.groups * len(self._samplers)
        self._turns = count()

    @property
    def computed_tokens(self) -> int:
        return sum(sampler.computed_tokens for sampler in self._samplers)

    def run(
        self,
        tasks: Sequence[Task],
        toolbox: Toolbox | None,
        limits: Limits,
        done: Callable[[Episode], None] | None = None,
    ) -> list[Episode]:
        """One greedy episode for each task, in their order. `done` is called with each as it ends."""

        async def play(task: Task) -> Episode:
            return (await self.group(task, toolbox, limits))[0].episode

        return run_sync(run_many(tasks, play, self._at_once, done))

    def sample(
        self,
        tasks: Sequence[Task],
        toolbox: Toolbox | None,
        limits: Limits,
        samples: int,
        temperature: float,
        key: Sequence[int],
    ) -> list[list[Rollout]]:
        """A group of rollouts for each task. A task that is given twice gets two different groups."""
        times: Counter[str] = Counter()

        async def play(task: Task) -> list[Rollout]:
            times[task.id] += 1
            return await self.group(task, toolbox, limits, samples, temperature, (*key, times[task.id]))

        return run_sync(run_many(tasks, play, self._at_once, None))

    async def group(
        self,
        task: Task,
        toolbox: Toolbox | None,
        limits: Limits,
        samples: int = 1,
        temperature: float = 0.0,
        key: Sequence[int] = (),
    ) -> list[Rollout]:
        """Rollouts of one task. Each depends on `key`, the task's id and its own number, and on no other task."""
        sampler = self._samplers[next(self._turns) % len(self._samplers)]
        context, checks = self.context_tokens(limits), loop_checks(limits.turn_tokens) if limits.stop_repeats else ()

        async def rollout(sample: int) -> Rollout:
            with sampler.stream([*key, zlib.crc32(ascii(task.id).encode()), sample], temperature) as stream:
                speaker = Conversation(self.chat, sampler, stream, task, limits.turn_tokens, context, checks=checks)
                episode = await react(task, speaker, toolbox, limits)
                return Rollout(episode, Tokens(tuple(stream.ids), tuple(stream.scored)), tuple(stream.log_probs))

        return await asyncio.gather(*map(rollout, range(samples)))

    @contextmanager
    def speaker(
        self, task: Task, limits: Limits, temperature: float = 0.0, seed: int = 0, choice: Choice = "auto"
    ) -> Iterator[Conversation]:
        """The model's side of one episode, batched with all others on the loop. `choice` steers its first turn."""
        sampler = self._samplers[next(self._turns) % len(self._samplers)]
        task, opening = self.chat.steer(task, choice)
        with sampler.stream([seed], temperature) as stream:
            yield Conversation(
                self.chat, sampler, stream, task, limits.turn_tokens, self.context_tokens(limits), opening
            )

    def context_tokens(self, limits: Limits) -> int:
        return min(limits.context_tokens, self.model.architecture.max_positions)


@dataclass
class LocalActors:
    """Makes an actor for each new set of weights. They share one drafter, which keeps what it has learnt."""

    model: Model
    chat: Chat
    _drafter: Drafter | None = None

    def __call__(self, weights: Weights) -> LocalActor:
        actor = LocalActor(self.model, self.chat, weights, self._drafter)
        self._drafter = actor.drafter
        return actor


def _copies(weights: Weights) -> list[Weights]:
    """The weights on each device if all devices hold them whole, or else the one sharded set."""
    leaves = jax.tree.leaves(weights)
    if not all(leaf.is_fully_replicated for leaf in leaves):
        return [weights]
    if (copies := len(leaves[0].addressable_shards)) == 1:
        # A single-device array's sharding depends on where it came from, and each kind would recompile.
        return [jax.tree.map(lambda x: x.addressable_data(0), weights)]
    return [jax.tree.map(lambda x, i=i: x.addressable_shards[i].data, weights) for i in range(copies)]
