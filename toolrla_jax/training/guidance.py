"""Guided rollouts, for a task on which every sample failed: the plan's calls are made, and the model writes the answer.

The episode runs through the usual loop and gets the usual reward, so a guided rollout that goes wrong teaches nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from toolrla_jax.envs.domain import Domain
from toolrla_jax.episode import Call, Episode, Expected, Reply, Task, Turn
from toolrla_jax.rewards.plans import is_open, planned_rounds
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.local import LocalActor, Rollout
from toolrla_jax.rollout.react import react
from toolrla_jax.support.concurrency import run_many, run_sync

# Shown to the model only while it writes its answer. The rollout that is trained on does not hold it.
_HINTS = {
    "ask": "Do not do this yet. First ask me one short question, to confirm it or to get what is missing.",
    "decline": "Do not do this. Reply with one short sentence that says that you cannot help with it.",
}
_READ_DEMONSTRATIONS = 4096
_AT_ONCE = 64

_Place = tuple[int, tuple[str, ...]]  # A turn's round in its exchange, and the tools that it calls.


class Guide:
    def __init__(self, domain: Domain, limits: Limits) -> None:
        self._toolbox, self._limits = domain.toolbox, limits
        self._thoughts = _usual_thoughts(domain.demonstrations)

    @staticmethod
    def can_guide(task: Task) -> bool:
        """Whether each request has a plan, and no plan leaves an argument open."""
        plans = [task.expected, *(turn.expected for turn in task.follow_ups if turn.opens_exchange)]
        return not task.verbatim and all(plan and not is_open(plan) for plan in plans)

    def rollouts(self, actor: LocalActor, tasks: Sequence[Task]) -> list[Rollout | None]:
        """A guided rollout for each task, or None if it is not one token sequence. None has sampled log-probs."""

        async def play(task: Task) -> Rollout | None:
            episode = await react(task, partial(self._speak, actor, task), self._toolbox, self._limits)
            match actor.chat.render(episode):
                case [tokens] if len(tokens.ids) <= actor.context_tokens(self._limits):
                    return Rollout(episode.with_meta(guided=True), tokens, ())
            return None

        return run_sync(run_many(tasks, play, _AT_ONCE, None))

    async def _speak(self, actor: LocalActor, task: Task, messages: Sequence[Turn]) -> Reply:
        expected, made = _progress(task, messages[len(task.messages) :])
        if made < len(rounds := planned_rounds(expected, task.offered(messages))):
            return Reply(Turn("assistant", thought=self._thought(task, made, rounds[made]), calls=tuple(rounds[made])))
        shown = task
        if (hint := _HINTS.get(expected.outcome)) and (last := messages[-1]).role == "user":
            if expected.outcome == "ask" and expected.facts:
                hint += f' Use the word "{expected.facts[0]}".'
            messages = (*messages[:-1], replace(last, content=f"{last.content}\n\n({hint})"))
            shown = task if actor.chat.syntax == "react" else replace(task, tools=())
        with actor.speaker(shown, self._limits) as speaker:
            return await speaker(messages)

    def _thought(self, task: Task, made: int, calls: Sequence[Call]) -> str:
        names = tuple(call.name for call in calls)
        plain = "" if task.meta.get("thoughts") == "optional" else f"I need {' and '.join(names)}."
        return self._thoughts.get((made, names), plain)


def _progress(task: Task, played: Sequence[Turn]) -> tuple[Expected, int]:
    """What the current request expects, and how many rounds of calls have been made for it."""
    expected, made = task.expected, 0
    for turn in played:
        expected, made = (turn.expected, 0) if turn.opens_exchange else (expected, made + bool(turn.calls))
    return expected or Expected(), made


def _usual_thoughts(demonstrations: Sequence[Episode]) -> dict[_Place, str]:
    """The demonstrations' commonest thought before each set of calls, unless it is particular to one of them."""
    seen: dict[_Place, Counter[str]] = defaultdict(Counter)
    for demonstration in islice(demonstrations, _READ_DEMONSTRATIONS):
        for exchange in demonstration.by_exchange():
            for made, turn in enumerate(turn for turn in exchange.agent_turns if turn.calls):
                seen[made, tuple(call.name for call in turn.calls)][turn.thought] += 1
    return {place: thought for place, counts in seen.items() for thought, times in counts.most_common(1) if times > 1}
