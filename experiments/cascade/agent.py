"""The cascade as an agent: it finds the questions in each message, fills their slots, and follows the router."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from threadpoolctl import threadpool_limits

from experiments.cascade.plans import Step, lessons, observations, request_of, retried_errors
from experiments.cascade.understanding import Question, Understanding
from toolrla_jax.envs.execution import Toolbox
from toolrla_jax.episode import Call, Episode, Json, Reply, Task, Turn, with_results
from toolrla_jax.errors import UserError
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.react import react
from toolrla_jax.support.concurrency import run_many, run_sync

THOUGHT = "Follow the route."  # The format check requires a thought, so every turn gets this one.
GIVING_UP = Turn("assistant", "Sorry, something went wrong.", THOUGHT)
OPEN_EPISODES = 16


class Cascade:
    """An `Actor` fitted to `demonstrations`. Of a task's history, it reads only the last user message."""

    def __init__(self, demonstrations: Sequence[Episode]) -> None:
        if not (taught := lessons(demonstrations)) or any(episode.verbatim for episode in demonstrations):
            raise UserError("the cascade needs demonstrations with a request and parsed turns; ToolRL's steps are text")
        with threadpool_limits(1):  # These problems are too small to gain from more threads.
            self._understanding = Understanding(taught)
        self._retried = retried_errors(demonstrations)

    def run(
        self,
        tasks: Sequence[Task],
        toolbox: Toolbox | None,
        limits: Limits,
        done: Callable[[Episode], None] | None = None,
    ) -> list[Episode]:
        async def play(task: Task) -> Episode:
            return await react(task, _Dialogue(self._understanding, self._retried), toolbox, limits)

        return run_sync(run_many(tasks, play, OPEN_EPISODES, done))


@dataclass
class _Dialogue:
    """The `Speaker` of one episode. It classifies requests as they come, so that the measured latency includes it."""

    understanding: Understanding
    retried: set[str]
    questions: list[Question] = field(default_factory=list)
    start: int = 0  # Where the agent's turns for the current request begin.
    carried: dict[str, Json] = field(default_factory=dict)

    async def __call__(self, messages: Sequence[Turn]) -> Reply:
        if not self.questions or messages[-1].role == "user":
            previous = self.questions[-1] if self.questions else None
            asked = previous is not None and messages[-2].content.endswith("?")
            self.questions = self.understanding(request_of(messages), previous, asked, dict(self.carried))
            self.start = len(messages)
        made = [(call, result) for call, result in with_results(messages[self.start :]) if result]
        turns = [self._next(question, made) for question in self.questions]
        if calls := {repr(call): call for turn in turns for call in turn.calls}:
            return Reply(Turn("assistant", thought=THOUGHT, calls=tuple(calls.values())))
        return Reply(replace(GIVING_UP, content=" ".join(dict.fromkeys(turn.content for turn in turns))))

    def _next(self, question: Question, made: Sequence[tuple[Call, Turn]]) -> Turn:
        """Follow the question's route as far as the results so far go."""
        taken, results = list[Step](), list[Turn]()
        self.carried |= {key: value for key, value in question.values.items() if "#" in key}
        while True:
            observed = observations(results)
            try:
                taken.append(self.understanding.router(question.intent, question.text, taken, observed))
                turn = taken[-1].turn({**question.values, **observed})
            except KeyError:  # A slot was not found, or a result lacks a field.
                return GIVING_UP
            for key, value in (*observed.items(), *(item for call in turn.calls for item in call.arguments.items())):
                if (slot := key.rpartition(".")[2]) in self.understanding.slots:
                    self.carried[f"{slot}#0"] = value
            latest = [next((result for one, result in reversed(made) if one == call), None) for call in turn.calls]
            if not turn.calls or any(not result or result.error in self.retried for result in latest):
                return turn
            results += filter(None, latest)
            if any(result.error for result in results):
                return GIVING_UP
