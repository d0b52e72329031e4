"""The values that flow through the library: tools, calls, turns, tasks, episodes and preference pairs."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from enum import StrEnum
from itertools import pairwise
from typing import Any, Literal, Self

from toolrla_jax.support.display import Displayable

Json = Any
Role = Literal["system", "user", "assistant", "tool"]
Outcome = Literal["answer", "decline", "ask"]

QUESTION_MARKS = ("?", "\uff1f", "\u061f")
LOG = "log"  # The key of `meta` under which a task that is one turn of a logged conversation names that conversation.
DERIVED = "derived"  # The key of `meta` that says that `expected` was read off a log, and not given.


class Stop(StrEnum):
    """Why an episode ended."""

    ANSWER = "answer"
    CALLS = "calls"  # The calls go back to a caller who runs the tools.
    TURN_TOKENS = "turn_tokens"  # The turn reached that limit, or was caught in a loop of tokens.
    CONTEXT = "context"
    ROUNDS = "rounds"  # The calls reached that limit, or only repeated ones that cannot succeed.
    FAILED = "failed"  # An endpoint, a server or the environment failed. It is no fault of the agent's.


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool's name, description and JSON Schema. `read_only` is None if nobody has said whether it writes."""

    name: str
    description: str = ""
    parameters: Mapping[str, Json] = field(default_factory=dict)
    read_only: bool | None = None


@dataclass(frozen=True, slots=True)
class Call:
    """A call that was made, or one that a plan expects no earlier than the agent's turn number `round`."""

    name: str
    arguments: Mapping[str, Json] = field(default_factory=dict)
    id: str = field(default="", compare=False)
    round: int = 1


@dataclass(frozen=True, slots=True)
class Turn:
    """One message.

    `content` is the text meant for the user, or a tool's result. An assistant turn that could not be parsed has no
    calls, the model's text in `raw` and the reason in `error`. A tool turn whose call failed has its code in `error`.
    Turns of `weight` 0 are context: they are neither scored nor trained on.
    """

    role: Role
    content: str = ""
    thought: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str = field(default="", compare=False)
    error: str = ""
    raw: str = ""
    weight: int = 1
    # Of a tool's result, if the environment shows its state: whether the call changed it, and a hash of it afterwards.
    wrote: bool | None = None
    state: str = ""
    # Of a user's message in a conversation: what it asks for, or that it only answers the agent's question, like "Yes".
    expected: "Expected | None" = None
    if_asked: bool = False
    tools: tuple[Tool, ...] = ()  # Of a user's message: tools that become available with it.

    @property
    def opens_exchange(self) -> bool:
        """An exchange is a user's request and all that follows it, including the user's answers to questions."""
        return self.role == "user" and not self.if_asked

    def numbered(self, position: int) -> "Turn":
        """With an id for each call that has none, from the turn's `position` among the messages."""
        if all(call.id for call in self.calls):
            return self
        calls = (replace(call, id=call.id or f"call_{position}_{i}") for i, call in enumerate(self.calls))
        return replace(self, calls=tuple(calls))


@dataclass(frozen=True)
class Reply:
    """The model's next turn, and the limit that cut it short, if any. `turn` is None if it wrote nothing."""

    turn: Turn | None
    cut: Stop | None = None


@dataclass(frozen=True, slots=True)
class Expected:
    """What a right episode does: the shortest plan, other accepted plans, and how it ends.

    `output` is the recorded step of a task that is replayed, as text. `state` is a hash of the environment's state
    after the plan, if it shows its state and the plan changes it: any calls that lead there are then right.
    """

    calls: tuple[Call, ...] = ()
    alternatives: tuple[tuple[Call, ...], ...] = ()
    facts: tuple[str | float, ...] = ()
    outcome: Outcome = "answer"
    output: str = ""
    state: str = ""


@dataclass(frozen=True, slots=True)
class Task:
    """A conversation that waits for the agent.

    A `verbatim` task describes its tools and output format in its own messages: nothing is added to its prompt, and
    the model's text becomes a turn's `content` unparsed. `meta` holds labels such as `level`, `kind` and `phrasing`.
    """

    id: str
    messages: tuple[Turn, ...]
    tools: tuple[Tool, ...] = ()
    expected: Expected | None = None
    verbatim: bool = False
    meta: Mapping[str, Json] = field(default_factory=dict)
    _: KW_ONLY
    fields: Mapping[str, Json] = field(default_factory=dict)  # What the environment's `reset` is given.
    follow_ups: tuple[Turn, ...] = ()  # The user's later messages, each sent once the agent has answered.
    goal: str = ""  # What a simulated user wants, if a model plays the user.
    source: str = field(default="", compare=False, repr=False)  # Where it was read, as "file:line". It is not stored.

    def offered(self, messages: Iterable[Turn]) -> tuple[Tool, ...]:
        """The task's tools, and those that `messages` have added."""
        return self.tools + tuple(tool for turn in messages for tool in turn.tools)

    def with_meta(self, **labels: Json) -> Self:
        return replace(self, meta={**self.meta, **labels})

    def continued(self, turns: tuple[Turn, ...], stop: Stop = Stop.ANSWER, seconds: float | None = None) -> "Episode":
        """The episode in which the agent adds `turns`. Its earlier turns become context."""
        own = {name: getattr(self, name) for name in _TASK_FIELDS}
        own["messages"] = as_context(self.messages) + turns
        return Episode(**own, stop=stop, seconds=seconds)


_TASK_FIELDS = tuple(field.name for field in fields(Task))


@dataclass(frozen=True, slots=True)
class Episode(Task, Displayable):
    """A task with the agent's turns, and their observations, at the end of `messages`.

    The agent played the last `exchanges` exchanges. `expected` belongs to the very last, earlier ones have theirs on
    their user message, and `follow_ups` are those that the episode did not reach.
    """

    stop: Stop = Stop.ANSWER
    seconds: float | None = None
    _: KW_ONLY
    exchanges: int = 1
    check: Mapping[str, float] | None = None  # What the environment's `get_reward` gave: a `total`, and any components.
    fault: str = ""  # What failed, if `stop` is `FAILED`.

    @property
    def agent_turns(self) -> list[Turn]:
        """The turns that are scored: the agent's, in the exchanges that it played, less those of weight 0."""
        turns, left = [], self.exchanges
        for turn in reversed(self.messages):
            if turn.opens_exchange and not (left := left - 1):
                break
            if turn.role == "assistant" and turn.weight:
                turns.append(turn)
        return turns[::-1]

    @property
    def last_exchange(self) -> tuple[Turn, ...]:
        """The messages after the user's last request."""
        latest_first = range(len(self.messages) - 1, -1, -1)
        return self.messages[next((index + 1 for index in latest_first if self.messages[index].opens_exchange), 0) :]

    def by_exchange(self) -> list["Episode"]:
        """Each played exchange as an episode of its own, with all before it as history."""
        if self.exchanges == 1:
            return [self]
        asked = [index for index, turn in enumerate(self.messages) if turn.opens_exchange][-self.exchanges :]
        whole = replace(self, exchanges=1)
        answered = replace(whole, stop=Stop.ANSWER, seconds=None, follow_ups=(), check=None, fault="")
        earlier = (
            replace(answered, messages=self.messages[:end], expected=self.messages[start].expected)
            for start, end in pairwise(asked)
        )
        return [*earlier, whole]


@dataclass(frozen=True, slots=True)
class Pair:
    """Two ways to continue a task, of which `chosen` is the better."""

    task: Task
    chosen: tuple[Turn, ...]
    rejected: tuple[Turn, ...]


@dataclass(frozen=True, slots=True)
class Tokens:
    """A sequence as the model sees it. `scored[i]` says that the agent wrote `ids[i]`, so that it carries loss."""

    ids: tuple[int, ...]
    scored: tuple[bool, ...]


def as_context(messages: Iterable[Turn]) -> tuple[Turn, ...]:
    """The messages with weight 0 on the agent's turns."""
    return tuple([replace(x, weight=0) if x.role == "assistant" and x.weight else x for x in messages])


def with_results(messages: Iterable[Turn]) -> list[tuple[Call, Turn | None]]:
    """Each call with its result, if it has one. A result whose id matches no call answers the first that waits."""
    pairs: list[tuple[Call, Turn | None]] = []
    waiting: list[int] = []
    for turn in messages:
        if turn.role == "assistant":
            waiting = list(range(len(pairs), len(pairs) + len(turn.calls)))
            pairs += ((call, None) for call in turn.calls)
        elif turn.role == "tool" and waiting:
            index = next((index for index in waiting if pairs[index][0].id == turn.call_id), waiting[0])
            waiting.remove(index)
            pairs[index] = pairs[index][0], turn
    return pairs
