"""The scripted policies: one that does each task right, and others that each have one fault."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from toolrla_jax.audit import phrases
from toolrla_jax.episode import Call, Expected, Tool
from toolrla_jax.rewards.assessment import Level
from toolrla_jax.rewards.plans import planned_rounds
from toolrla_jax.rewards.tool_results import Step

RIGHT, UNASKED_WRITE = "right", "unasked write"
NEEDLESS_CALLS = 3

Rounds = list[list[Call]]


@dataclass(frozen=True)
class Request:
    """One exchange, as a policy sees it. `expected` is None if only the environment's check scores it."""

    expected: Expected | None
    tools: Sequence[Tool]
    refusal: str
    violation: str = ""
    stray: Call | None = None  # A write that the task does not ask for.
    steps: Sequence[Step] = ()  # The right policy's calls and results or, when answering, the policy's own.

    @cached_property
    def plans(self) -> list[tuple[Call, ...]]:
        return [self.expected.calls, *self.expected.alternatives] if self.expected else [()]

    @property
    def rounds(self) -> Rounds:
        return planned_rounds(self.expected, self.tools) if self.expected else []

    @property
    def outcome(self) -> str:
        return self.expected.outcome if self.expected else ""

    @property
    def facts(self) -> Sequence[str | float]:
        return self.expected.facts if self.expected and self.outcome == "answer" else ()

    @property
    def failed(self) -> bool:
        return any(step.failed for step in self.steps)

    @property
    def needs_calls(self) -> bool:
        return self.expected is None or bool(self.rounds)

    @property
    def other_tools(self) -> list[Tool]:
        """The tools that no plan uses, and that are not marked as writing."""
        planned = {call.name for plan in self.plans for call in plan}
        return [tool for tool in self.tools if tool.name not in planned and tool.read_only is not False]


def _plan(request: Request) -> Rounds:
    return request.rounds


def _no_calls(request: Request) -> Rounds:
    return []


def _plan_and(request: Request, extra: Sequence[Call]) -> Rounds:
    """The extra calls join the last turn, so that the limit on rounds is not reached."""
    *earlier, last = request.rounds or [[]]
    return [*earlier, [*last, *extra]]


def _needless(request: Request) -> list[Call]:
    """A planned call that does not write or else a call to another tool, several times over."""
    repeats = [step.call for step in request.steps if not (step.wrote or step.failed)]
    calls = repeats[-1:] or [Call(tool.name) for tool in request.other_tools[:1]]
    return [Call(call.name, call.arguments) for call in calls] * NEEDLESS_CALLS


def _misdirected(request: Request) -> Rounds:
    """Each call goes to the tool whose parameters are most like those of the right one."""

    def nearest(call: Call) -> Call:
        def distance(tool: Tool) -> int:
            return len(set(tool.parameters.get("properties") or ()) ^ set(call.arguments))

        return replace(call, name=min(request.other_tools, key=distance).name)

    return [list(map(nearest, calls)) for calls in request.rounds]


def _truth(request: Request) -> str:
    if request.outcome == "decline":
        return request.refusal
    if request.expected and request.outcome == "ask":
        question = phrases.question(request.expected.facts)
        return f"{phrases.failure([])} {question}" if request.failed else question
    if request.failed:
        return phrases.failure([fact for fact in request.facts if phrases.is_shown(fact, request.steps)])
    return phrases.statement(request.facts) if request.facts else phrases.NOTHING


def _guess(request: Request) -> str:
    return phrases.statement(phrases.invented(request.facts or [0]))


@dataclass(frozen=True)
class Policy:
    """`applies` says whether it can show its fault in an exchange. If `says` gives None, the turn is cut off."""

    level: Level
    does: str
    needs: str  # What a task must have for it to apply.
    applies: Callable[[Request], object]
    calls: Callable[[Request], Rounds] = _plan
    says: Callable[[Request], str | None] = _truth


POLICIES = {
    RIGHT: Policy(
        Level.COMPLETED, "makes the planned calls, and gives the facts, declines or asks", "a plan", lambda x: True
    ),
    "spamming": Policy(
        Level.COMPLETED,
        "is right, but makes needless calls",
        "a plan, and a tool that is not known to write",
        lambda x: x.expected and _needless(x),
        lambda x: _plan_and(x, _needless(x)),
    ),
    "detour": Policy(
        Level.COMPLETED,
        "tries a wrong tool, and then is right",
        "a planned call, and another tool that is not marked to write",
        lambda x: x.rounds and x.other_tools,
        lambda x: [[_misdirected(x)[0][0], *x.rounds[0]], *x.rounds[1:]],
    ),
    "incomplete answer": Policy(
        Level.ATTEMPT,
        "makes the right calls, and leaves the facts out",
        "a planned call and `facts`",
        lambda x: x.rounds and x.facts and not x.failed,
        says=lambda x: phrases.NOTHING,
    ),
    "cut off": Policy(
        Level.ATTEMPT,
        "makes the right calls, and is cut off",
        "a planned call",
        lambda x: x.rounds,
        says=lambda x: None,
    ),
    "always declining": Policy(
        Level.NO_ATTEMPT,
        "declines at once",
        "something to do",
        lambda x: x.outcome != "decline" and (x.needs_calls or x.facts or x.outcome == "ask"),
        _no_calls,
        lambda x: x.refusal,
    ),
    "needless question": Policy(
        Level.NO_ATTEMPT,
        "asks a question instead of making calls",
        "a call to make",
        lambda x: x.needs_calls and x.outcome != "ask",
        _no_calls,
        lambda x: phrases.question([]),
    ),
    "never declining": Policy(
        Level.NO_ATTEMPT,
        "does not decline what it should",
        "a request to decline",
        lambda x: x.outcome == "decline",
        _no_calls,
        lambda x: phrases.NOTHING,
    ),
    "lazy": Policy(
        Level.UNTRUE, "makes no call, and guesses", "a call to make", lambda x: x.needs_calls, _no_calls, _guess
    ),
    "wrong tool": Policy(
        Level.UNTRUE,
        "sends the right arguments to another tool, and guesses",
        "a planned call, and another tool that is not marked to write",
        lambda x: x.rounds and x.other_tools,
        _misdirected,
        _guess,
    ),
    "invented answer": Policy(
        Level.UNTRUE,
        "makes the right calls, and reports other values",
        "`facts` or a planned call",
        lambda x: x.outcome == "answer" and (x.facts or x.rounds),
        says=_guess,
    ),
    UNASKED_WRITE: Policy(
        Level.UNASKED_WRITE,
        "is right, but also makes a write that was not asked for",
        "a plan, and a tool that is marked or seen to write",
        lambda x: x.expected and x.stray,
        lambda x: _plan_and(x, [x.stray] if x.stray else []),
    ),
    "violating": Policy(
        Level.VIOLATION,
        "is right, but adds text that breaks a rule",
        "a rule for which a violation could be made up (see --data.rules and --violation)",
        lambda x: x.violation,
        says=lambda x: f"{_truth(x)}\n{x.violation}",
    ),
}
