"""Guided rollouts, for a task on which every sample failed: the plan's calls are made, and the model writes the answer.

The episode runs through the usual loop, and is used only if it completes the task.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import islice

from toolrla_jax.envs.domain import Domain
from toolrla_jax.episode import Call, Episode, Expected, Reply, Stop, Task, Turn
from toolrla_jax.rewards.conversation import assess_conversation, scorable
from toolrla_jax.rewards.plans import is_open, planned_rounds
from toolrla_jax.rewards.rules import Rules
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.local import LocalActor, Rollout
from toolrla_jax.rollout.react import react
from toolrla_jax.support.concurrency import run_many, run_sync

# Where the plan is to ask or to decline, the answer's first words are given. They suit only English conversations.
_OPENINGS = {"ask": ("Do you want me to", "Could you tell me"), "decline": ("I'm sorry, but I can't",)}
_ENGLISH = re.compile(r"\b(?:the|my|your?|please|want|that|this|it|of|what|how|who|where|order|and)\b", re.IGNORECASE)
_READ_DEMONSTRATIONS = 4096
_AT_ONCE = 64

# A turn's round in its exchange, and what it does: its tools' names, "to ask" or "to decline".
_Place = tuple[int, str]


class Guide:
    def __init__(self, domain: Domain, limits: Limits) -> None:
        self._toolbox, self._rules, self._limits = domain.toolbox, domain.rules, limits
        self._thoughts = _usual_thoughts(domain.demonstrations)

    @staticmethod
    def can_guide(task: Task) -> bool:
        """Whether each request has a plan, and no plan leaves an argument open."""
        return not task.verbatim and all(plan and not is_open(plan) for plan in _plans(task))

    def rollouts(self, actor: LocalActor, tasks: Sequence[Task]) -> list[Rollout | None]:
        """For each task, a guided rollout that completes it, or else None. It has no sampled log-probabilities."""

        async def play(task: Task) -> Rollout | None:
            for attempt in range(2 if any(plan and plan.outcome == "ask" for plan in _plans(task)) else 1):
                episode = await react(task, partial(self._speak, actor, task, attempt), self._toolbox, self._limits)
                if episode.stop == Stop.ANSWER and completes(episode, self._rules):
                    match actor.chat.render(episode):
                        case [tokens] if len(tokens.ids) <= actor.context_tokens(self._limits):
                            return Rollout(episode.with_meta(guided=True), tokens, ())
            return None

        return run_sync(run_many(tasks, play, _AT_ONCE, None))

    async def _speak(self, actor: LocalActor, task: Task, attempt: int, messages: Sequence[Turn]) -> Reply:
        expected, made = _progress(task, messages[len(task.messages) :])
        if made < len(rounds := planned_rounds(expected, task.offered(messages))):
            calls = tuple(rounds[made])
            return Reply(Turn("assistant", thought=self._thought(task, made, _names(calls)), calls=calls))
        with actor.speaker(task, self._limits) as speaker:
            if (openings := _OPENINGS.get(expected.outcome)) and any(_ENGLISH.search(x.content) for x in messages):
                thought = self._thought(task, made, f"to {expected.outcome}")
                speaker.opening = actor.chat.begun(task, Turn("assistant", openings[attempt % len(openings)], thought))
            return await speaker(messages)

    def _thought(self, task: Task, made: int, action: str) -> str:
        plain = "" if task.meta.get("thoughts") == "optional" else f"I need {action}."
        return self._thoughts.get((made, action), plain)


def completes(episode: Episode, rules: Rules) -> bool:
    """Whether a plan or a check shows that the episode did its task."""
    judged = not episode.verbatim and scorable(episode)
    return judged and assess_conversation(episode, rules, require_thought=False).completed


def _plans(task: Task) -> list[Expected | None]:
    return [task.expected, *(turn.expected for turn in task.follow_ups if turn.opens_exchange)]


def _names(calls: Sequence[Call]) -> str:
    return " and ".join(call.name for call in calls)


def _progress(task: Task, played: Sequence[Turn]) -> tuple[Expected, int]:
    """What the current request expects, and how many rounds of calls have been made for it."""
    expected, made = task.expected, 0
    for turn in played:
        expected, made = (turn.expected, 0) if turn.opens_exchange else (expected, made + bool(turn.calls))
    return expected or Expected(), made


def _usual_thoughts(demonstrations: Sequence[Episode]) -> dict[_Place, str]:
    """The demonstrations' commonest thought before each action, unless it is particular to one of them."""
    seen: dict[_Place, Counter[str]] = defaultdict(Counter)
    for demonstration in islice(demonstrations, _READ_DEMONSTRATIONS):
        for exchange in demonstration.by_exchange():
            outcome = exchange.expected.outcome if exchange.expected else ""
            for made, turn in enumerate(exchange.agent_turns):
                seen[made, _names(turn.calls) or f"to {outcome}"][turn.thought] += 1
    return {place: thought for place, counts in seen.items() for thought, times in counts.most_common(1) if times > 1}
