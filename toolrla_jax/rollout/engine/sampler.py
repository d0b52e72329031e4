"""The sampler, with continuous batching: sequences join and leave at any time, and each pass runs those waiting.

All sequences share one prefix trie over the KV cache. So the tool catalogue is prefilled once, the rollouts of a group
are decoded once until they diverge, and a sequence keeps its cache between turns. A draw's random number depends only
on its sequence's key and its position, so batching and speculative decoding do not change what is sampled.

Only the worker gives out rows and slots, and only between passes, so a turn can be cancelled at any time.
"""

import asyncio
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Lock

import numpy as np

from toolrla_jax.packing import shared_length
from toolrla_jax.rollout.engine.budget import Budget
from toolrla_jax.rollout.engine.drafts import Drafter
from toolrla_jax.rollout.engine.forward import Forward
from toolrla_jax.rollout.engine.schedule import Scheduler
from toolrla_jax.rollout.engine.sequences import Sequences
from toolrla_jax.rollout.engine.trie import ROOT
from toolrla_jax.support.buckets import padded

_RESERVED_TOKENS = 256  # The maximum KV cache slots reserved for the rest of a turn, even if its limit is higher.
_SECONDS_FOR_TOOLS = 0.02  # Wait this long for fast tools, so that a group's rollouts stay in the same passes.


@dataclass(eq=False)
class Stream:
    """One sequence: its prompts and the turns that it has finished."""

    key: Sequence[int]
    temperature: float
    ids: list[int] = field(default_factory=list)
    scored: list[bool] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)  # One for each sampled token.
    row: int = -1  # In `Sequences`, once it has been admitted.
    written: int = 0  # How many of `ids` its row has.
    limit: int = 0  # The length at which the current turn is cut off.


class Sampler:
    """Generates tokens for many concurrent streams. It can be used from only one event loop at a time."""

    def __init__(self, forward: Forward, drafter: Drafter, stop_ids: frozenset[int], budget: Budget) -> None:
        self._forward, self._sequences = forward, Sequences(forward.first_cache_size)
        self._scheduler = Scheduler(self._sequences, drafter, stop_ids, budget)
        self._slots = budget.delta_slots if forward.has_delta_layers else budget.slots
        self._open: set[Stream] = set()
        self._expected: set[Stream] = set()  # Open streams that are likely to request a turn soon.
        self._queued: dict[Stream, asyncio.Future[None]] = {}  # Turns that have not started, in order of arrival.
        self._running: dict[Stream, asyncio.Future[None]] = {}
        self._may_start = False  # Whether a turn has arrived, or a stream has closed, since the queue was last read.
        self._worker: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1)  # One thread, so passes never overlap, even if the worker is cancelled.
        self._loop: asyncio.AbstractEventLoop | None = None
        self._opening = Lock()

    @property
    def computed_tokens(self) -> int:
        return self._scheduler.computed_tokens

    @contextmanager
    def stream(self, key: Sequence[int], temperature: float) -> Iterator[Stream]:
        stream = Stream(key, temperature)
        with self._opening:
            loop = asyncio.get_running_loop()
            if loop is not self._loop and (self._open or (self._worker and not self._worker.done())):
                raise RuntimeError("this agent is in use on another thread or event loop")
            self._loop = loop
            self._open.add(stream)
        self._expected.add(stream)
        try:
            yield stream
        finally:
            if future := self._withdraw(stream):
                future.cancel()
            if stream.row >= 0:
                self._sequences.close(stream.row)
            self._expected.discard(stream)
            self._open.remove(stream)
            self._wake()

    async def generate(self, stream: Stream, prompt: Sequence[int], most: int) -> list[int]:
        """Append `prompt`, then sample up to and including a stop token, or `most` tokens."""
        if stream not in self._open or most < 1 or not (stream.ids or prompt):
            raise ValueError("sampling needs an open stream, a non-empty prompt and a limit of at least 1 token")
        stream.ids += prompt
        stream.scored += [False] * len(prompt)
        start, stream.limit = len(stream.ids), len(stream.ids) + most
        self._expected.discard(stream)
        future = self._queued[stream] = asyncio.get_running_loop().create_future()
        self._wake()
        try:
            await future
        finally:
            self._withdraw(stream)
        return stream.ids[start:]

    def _withdraw(self, stream: Stream) -> asyncio.Future[None] | None:
        return self._queued.pop(stream, None) or self._running.pop(stream, None)

    def _wake(self) -> None:
        if any(not future.done() for future in self._queued.values()):
            self._may_start = True
            if not self._worker or self._worker.done():
                self._worker = asyncio.create_task(self._work())

    async def _work(self) -> None:
        try:
            turn_ended = True
            while self._running or self._may_start:
                if turn_ended:
                    await self._let_others_join()
                if self._may_start:
                    self._start_turns()
                turn_ended = bool(self._running) and await self._pass()
        except (Exception, asyncio.CancelledError) as error:
            self._sequences.forget_cache()  # A pass that fails or is cancelled may have discarded it.
            for future in (self._queued | self._running).values():
                with suppress(asyncio.InvalidStateError):
                    future.set_exception(error)

    async def _let_others_join(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_TOOLS):
                await asyncio.sleep(0.001)
                while self._expected:
                    await asyncio.sleep(0.001)
        self._expected.clear()  # Do not wait again for the streams whose tools are slow.

    def _start_turns(self) -> None:
        """Start every later turn. Then admit new sequences, in order, while the KV cache is below its budget."""
        sequences, self._may_start = self._sequences, False
        for stream in [stream for stream in self._queued if stream.row >= 0]:
            self._start(stream, unread=stream.written)
        if not self._queued:
            return
        held = np.zeros(sequences.trie.size, bool)
        held[sequences.held()] = True
        reserved, previous = sum(map(self._reservation, self._running)), None
        for stream in list(self._queued):
            if (used := np.count_nonzero(held) + reserved) >= self._slots and sequences.rows["length"].any():
                shared = np.count_nonzero(held[sequences.trie.find(ROOT, stream.ids)])
                if used - shared >= self._slots:
                    return
            self._admit(stream, previous)
            reserved, previous = reserved + self._reservation(stream), stream
            if len(held) < sequences.trie.size:
                held = padded(held, sequences.trie.size)
            held[sequences.slots[stream.row, : stream.written]] = True

    def _reservation(self, stream: Stream) -> int:
        return min(stream.limit - int(self._sequences.rows["length"][stream.row]), _RESERVED_TOKENS)

    def _admit(self, stream: Stream, previous: Stream | None) -> None:
        """Sequences that arrive together share a prompt or a catalogue, which is quicker to copy than to look up."""
        sequences = self._sequences
        twin = previous is not None and previous.ids == stream.ids
        ids = sequences.ids[previous.row, : previous.written] if previous and twin else np.array(stream.ids, np.int32)
        stream.row = sequences.open(stream.key, stream.temperature, zlib.crc32(ids.data))
        if previous:
            stream.written = shared_length(ids, sequences.ids[previous.row, : previous.written])
            sequences.copy(stream.row, previous.row, stream.written)
        self._start(stream, unread=len(ids) if twin else 0)

    def _start(self, stream: Stream, unread: int) -> None:
        """`unread` is the first position that the drafter has not seen."""
        self._sequences.write(stream.row, stream.written, stream.ids[stream.written :])
        if unread < len(stream.ids):
            self._scheduler.read_prompt(stream.row, unread)
        self._sequences.rows["limit"][stream.row], stream.written = stream.limit, len(stream.ids)
        self._running[stream] = self._queued.pop(stream)

    async def _pass(self) -> bool:
        """Run one pass. Returns whether any stream's turn ended."""
        turns = {stream.row: (stream, future) for stream, future in self._running.items()}
        plan = self._scheduler.plan(np.array(list(turns)))
        go_on = self._scheduler.watch(plan)
        running = self._thread.submit(self._forward, plan.work, lambda tokens: go_on(tokens) and not self._may_start)
        tokens, log_probs = await asyncio.wrap_future(running)
        # Drop the draws of a turn that was cancelled during the pass, even if its stream has started a new turn.
        wanted = np.array([not turns[row][1].done() for row in plan.rows.tolist()], bool)
        ended = self._scheduler.accept(plan, tokens, log_probs, wanted).tolist()
        for row in ended:
            self._finish(turns[row][0])
        return bool(ended)

    def _finish(self, stream: Stream) -> None:
        sequences = self._sequences
        turn = stream.row, slice(stream.written, sequences.rows["length"][stream.row])
        stream.ids += sequences.ids[turn].tolist()
        stream.log_probs += sequences.log_probs[turn].tolist()
        stream.scored += [True] * (len(stream.ids) - stream.written)
        stream.written = len(stream.ids)
        self._running.pop(stream).set_result(None)
        self._expected.add(stream)
