"""The conversation loop. For each user message: a thought and calls, their results, and so on until an answer.

Training, evaluation, auditing and serving all run it. It knows the model only as a `Speaker`, and the environment only
as a `Session`.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from toolrla_jax.envs.execution import Outage, Toolbox, unparseable
from toolrla_jax.envs.session import Session, with_opening
from toolrla_jax.episode import LOG, QUESTION_MARKS, Episode, Expected, Reply, Stop, Task, Turn
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.repetition import repeats_failed_calls

Listener = Callable[[Turn], None]

UNFINISHED = "I could not complete that request."  # Stands in for the answer of a live exchange that has none.


class Speaker(Protocol):
    """A model's side of one episode. Each call's `messages` extend those of the call before."""

    async def __call__(self, messages: Sequence[Turn]) -> Reply: ...


async def react(
    task: Task, speak: Speaker, toolbox: Toolbox | None, limits: Limits, heard: Listener = lambda turn: None
) -> Episode:
    """Play one episode in a fresh world, for as long as the user has more to say.

    With no toolbox it ends at the agent's first calls, which are left for the caller. `heard` gets each new message as
    it comes, so a caller has them even if the episode is cancelled.
    """
    play = _Play(task, speak, limits, heard)
    try:
        session = await Session.open(toolbox(task) if toolbox else {}, task, limits.tool_seconds)
        play.task = task = replace(task, messages=with_opening(task.messages, session.opening))
        if task.messages[-1:] == (Turn("user"),) and (first := await session.user_message(task.messages[:-1])):
            play.task = task = replace(task, messages=(*task.messages[:-1], first))
        await session.restore(task)
        while (stop := await play.respond(session if toolbox else None)) == Stop.ANSWER:
            if not (message := await play.next_message(session)):
                break
            play.add(message)
        episode = play.episode(stop)
        if all(exchange.expected for exchange in episode.by_exchange()):
            return episode
        return replace(episode, check=await session.check())
    except Outage as outage:
        return play.failed(outage)


async def respond(
    task: Task, speak: Speaker, session: Session | None, limits: Limits, heard: Listener = lambda turn: None
) -> Episode:
    """Answer a live user's last message in a session that the caller keeps. No earlier call is made again."""
    if session:
        task = replace(task, messages=with_opening(task.messages, session.opening))
    play = _Play(task, speak, limits, heard)
    try:
        return play.episode(await play.respond(session))
    except Outage as outage:
        return play.failed(outage)


class _Play:
    """An episode in progress."""

    def __init__(self, task: Task, speak: Speaker, limits: Limits, heard: Listener) -> None:
        self.task, self._speak, self._limits, self._heard = task, speak, limits, heard
        self._start = time.perf_counter()
        self._turns: list[Turn] = []
        self._follow_ups = list(task.follow_ups)
        self._expected: Expected | None = task.expected  # Of the current exchange,
        self._called: set[str] = set()  # and the tools that it has called.

    def add(self, turn: Turn) -> None:
        if turn.opens_exchange:
            self._expected, self._called = turn.expected, set()
        self._called.update(call.name for call in turn.calls)
        self._turns.append(turn)
        self._heard(turn)

    async def respond(self, session: Session | None) -> Stop:
        """The ReAct loop for the user's last message."""
        rounds: list[tuple[Turn, list[Turn]]] = []
        while True:
            reply = await self._speak(messages := (*self.task.messages, *self._turns))
            if turn := reply.turn:
                self.add(turn := turn.numbered(len(messages)))
            if reply.cut or not turn:
                return reply.cut or Stop.FAILED
            if not turn.calls and not turn.error:
                return Stop.ANSWER
            if session is None:
                return Stop.CALLS
            if len(rounds) == self._limits.rounds or (self._limits.stop_repeats and repeats_failed_calls(rounds, turn)):
                return Stop.ROUNDS
            tools = self.task.offered(messages)
            results = [unparseable(turn.error)] if turn.error else await session.execute(turn.calls, tools)
            rounds.append((turn, results))
            for result in results:
                self.add(result)

    async def next_message(self, session: Session) -> Turn | None:
        """The next scripted message. A task with no script that is not from a log gets it from the environment."""
        while self._follow_ups:
            message = self._follow_ups.pop(0)
            if not message.if_asked or self._awaits_reply():
                return message
        said = sum(turn.role == "user" for turn in self._turns)
        if self.task.follow_ups or LOG in self.task.meta or said >= self._limits.user_turns:
            return None
        unscripted = await session.user_message((*self.task.messages, *self._turns))
        # An unscripted user pursues the task's one request, so a task's `expected` covers all that follows.
        return unscripted and replace(unscripted, if_asked=self.task.expected is not None)

    def _awaits_reply(self) -> bool:
        """Whether the agent asked a question before doing its work. "Done. Anything else?" needs no reply."""
        if self._expected:
            done = bool(self._expected.calls) and {call.name for call in self._expected.calls} <= self._called
        else:
            done = any(tool.name in self._called and tool.read_only is False for tool in self.task.tools) or any(
                turn.wrote for turn in self.episode(Stop.ANSWER).last_exchange
            )
        return not done and any(mark in self._turns[-1].content for mark in QUESTION_MARKS)

    def episode(self, stop: Stop) -> Episode:
        task, exchanges = self.task, 1 + sum(turn.opens_exchange for turn in self._turns)
        messages = list(task.messages)
        if exchanges > 1:  # The episode's `expected` is the last exchange's, so the first keeps its own on its message.
            for index in [index for index, turn in enumerate(messages) if turn.opens_exchange][-1:]:
                messages[index] = replace(messages[index], expected=task.expected)
        task = replace(task, messages=tuple(messages), expected=self._expected, follow_ups=tuple(self._follow_ups))
        return replace(task.continued(tuple(self._turns), stop, time.perf_counter() - self._start), exchanges=exchanges)

    def failed(self, outage: Outage) -> Episode:
        for result in outage.results:
            self.add(result)
        return replace(self.episode(Stop.FAILED), fault=str(outage))
