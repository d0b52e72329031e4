"""The scripted teacher. It knows what a request asks, but learns everything else from its observations."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from string import Formatter

from toolrla_jax.envs.execution import Toolbox, run_call
from toolrla_jax.envs.finance.files import read
from toolrla_jax.envs.finance.outages import BUSY
from toolrla_jax.episode import Call, Episode, Json, Reply, Task, Turn, with_results

# Chains whose first step can be skipped by mistake.
SKIPPABLE = ("company_quote", "holding_quote", "trade_quote", "company_dividend", "pension_fee")

_DONE = "Done."


class _Filler(Formatter):
    def format_field(self, value: Json, format_spec: str) -> str:
        return ", ".join(value) if isinstance(value, list) else str(value)

    def fill(self, template: Json, known: Mapping[str, Json]) -> Json:
        if isinstance(template, dict):
            return {key: self.fill(value, known) for key, value in template.items()}
        if isinstance(template, list):
            return [self.fill(item, known) for item in template]
        return self.vformat(template, (), known)


_fill = _Filler().fill


def script(name: str) -> list[str]:
    """The steps that answer a kind of task, or a topic."""
    return read("scripts")["scripts"].get(name, [name])


@dataclass(frozen=True)
class Teacher:
    """A `Speaker` for one task of the sandbox. It never reads the task's `expected`."""

    task: Task

    async def __call__(self, messages: Sequence[Turn]) -> Reply:
        return Reply(self.turn(messages))

    def turn(self, messages: Sequence[Turn]) -> Turn:
        """The next call of every open question, in parallel, or else the answers to all of them."""
        asked = [place for place, turn in enumerate(messages) if turn.role == "user"]
        results = [(call, json.loads(x.content)) for call, x in with_results(messages[asked[-1] :]) if x]
        moves = [_advance(question, results) for question in self.requests[len(asked) - 1]]
        if not (calling := [move for move in moves if move.calls]):
            thought = _joined(move.thought for move in moves if move.thought != _DONE) or _DONE
            return Turn("assistant", _joined(move.content for move in moves), thought)
        calls = tuple({repr(move.calls): move.calls[0] for move in calling}.values())
        blundered = len(results) == 1 and "error" in results[0][1] and results[0][1]["error"] != BUSY
        thought = "Fix the call." if blundered else " ".join(move.thought for move in calling)
        return Turn("assistant", thought=thought, calls=calls).numbered(len(messages))

    @property
    def requests(self) -> list[list[Json]]:
        """For each of the user's messages, the `steps` and `slots` of each question in it."""
        meta = self.task.meta
        if "requests" in meta:
            return meta["requests"]
        if meta["script"] == "two_quotes":
            return [[{"steps": ["quote"], "slots": {"symbol": meta["slots"][x]}} for x in ("symbol", "symbol2")]]
        return [[{"steps": script(meta["script"]), "slots": meta["slots"]}]]


def _advance(question: Json, results: Sequence[tuple[Call, Json]]) -> Turn:
    """The turn that one question alone would get: its next call, its answer, or why there is none."""
    steps, known = read("scripts")["steps"], dict(question["slots"])
    lines = [line.partition(" if ") for line in question["steps"]]
    for place, (name, _, status) in enumerate(lines):
        if status and status != known["status"]:
            continue
        if "call" not in (step := steps[name]):
            return Turn("assistant", step["answer"], step["thought"])
        call = Call(*_fill(step["call"], known).popitem())
        result = next((result for made, result in reversed(results) if made == call), None)
        if result is None:
            if place:
                thought = f"{status.title()}; now the {step['topic']}." if status else f"Now the {step['topic']}."
            else:
                thought = f"{step['lead']}; {steps[lines[-1][0]]['topic']}." if lines[1:] else step["thought"]
            return Turn("assistant", thought=thought, calls=(call,))
        if result.get("error") == BUSY:
            return Turn("assistant", thought="Busy; try again.", calls=(call,))
        if "error" in result:
            failure = read("scripts")["failures"][result["message"]]
            return Turn("assistant", _fill(failure["answer"], known | step), failure["thought"])
        known |= result
        known |= _fill(step.get("gives", {}), known)
    return Turn("assistant", _fill(step["answer"], known), _DONE)


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(sentences))


def demonstrate(task: Task, toolbox: Toolbox) -> Episode:
    """The episode that `react` gives for the teacher, without the cost of an event loop and threads."""
    teacher, functions = Teacher(task), toolbox(task)
    turns: list[Turn] = []
    for follow_up in (*task.follow_ups, None):
        while (turn := teacher.turn((*task.messages, *turns))).calls:
            turns += [turn, *(run_call(call, task.tools, functions) for call in turn.calls)]
        turns += [turn, follow_up] if follow_up else [turn]
    if not task.follow_ups:
        return task.continued(tuple(turns))
    request = replace(task.messages[0], expected=task.expected)
    played = replace(task, messages=(request, *task.messages[1:]), expected=task.follow_ups[-1].expected, follow_ups=())
    return replace(played.continued(tuple(turns)), exchanges=1 + len(task.follow_ups))


def after_mistake(task: Task, toolbox: Toolbox, rng: Random) -> Task:
    """The task with a failed first call and its real error in the history, where they carry no loss."""
    turn = Teacher(task).turn(task.messages)
    call = turn.calls[0]
    (key, value), *others = call.arguments.items()
    mistake = rng.choice(
        [
            replace(call, name=f"fetch_{call.name.split('_')[-1]}"),
            replace(call, arguments={"id": value, **dict(others)}),
            replace(call, arguments={key: value.lower() if isinstance(value, str) else value[0], **dict(others)}),
        ]
    )
    return _after(task, replace(turn, calls=(mistake,)), toolbox)


def after_skipped_lookup(task: Task, toolbox: Toolbox) -> Task:
    """The chained task after a small model's usual mistake: passing the request's name straight to the last tool."""
    (named,) = task.meta["slots"].values()
    mistaken = task.with_meta(script=script(task.meta["script"])[-1], slots={"symbol": named, "fund": named})
    return _after(task, Teacher(mistaken).turn(task.messages), toolbox)


def _after(task: Task, turn: Turn, toolbox: Toolbox) -> Task:
    failure = (replace(turn, weight=0), run_call(turn.calls[0], task.tools, toolbox(task)))
    return replace(task, messages=task.messages + failure)
