"""One exchange, read against its plan: which planned calls were made, what else was written, and what failed."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import inf

from toolrla_jax.data.fields import parsed
from toolrla_jax.episode import QUESTION_MARKS, Call, Episode, Expected, Stop, Tool, Turn
from toolrla_jax.rewards.arguments import equal, matches, with_defaults
from toolrla_jax.rewards.assignment import assign
from toolrla_jax.rewards.clauses import normalised
from toolrla_jax.rewards.facts import Answer, Fact, missing_facts
from toolrla_jax.rewards.rules import Rules
from toolrla_jax.rewards.stated_actions import reports_failure
from toolrla_jax.rewards.tool_results import Step, leaves, steps

_OFFER_OF_MORE = re.compile(
    r"\b(?:anything else|any (?:other|more|further) questions|further (?:assistance|help))\b[^.!?\n]{0,80}\?", re.I
)
_REQUEST = re.compile(
    r"\b(?:please|kindly) (?:provide|specify|tell|give|confirm|share|send|clarify|let me know (?:the|wh))"
    r"|\bI(?:'ll| will| would|'d)? (?:first |just )?need (?:to know|the|an?|your|more)\b|\b(?:tell me|let me know) wh",
    re.IGNORECASE,
)
_EXCUSE = re.compile(r"\b(?:tools?|access|unable|can't|cannot)\b", re.IGNORECASE)
_NOTHING = re.compile(
    r"\b(?:no|none|nothing|zero|0|empty|find|found|locate|see|exists?|any(?! (?:other|more|further)))\b", re.IGNORECASE
)


def final_answer(turns: Sequence[Turn], stop: Stop) -> str:
    """The text that the episode ended on; empty if it was cut off or ended on anything else."""
    if stop != Stop.ANSWER or not turns or turns[-1].calls or turns[-1].error:
        return ""
    return turns[-1].content.strip()


@dataclass(frozen=True)
class Exchange:
    """The agent's scored turns, with their results. Calls and plans have their schemas' defaults filled in."""

    episode: Episode
    rules: Rules

    @cached_property
    def expected(self) -> Expected:
        return self.episode.expected or Expected()

    @cached_property
    def tools(self) -> tuple[Tool, ...]:
        return self.episode.offered(self.episode.messages)

    @cached_property
    def agent_turns(self) -> list[Turn]:
        return self.episode.agent_turns

    @cached_property
    def turns(self) -> Sequence[Turn]:
        """The messages from the agent's first scored turn on."""
        messages, start = self.episode.messages, len(self.episode.messages)
        unseen = len(self.agent_turns)
        while unseen:
            start -= 1
            unseen -= messages[start].role == "assistant" and bool(messages[start].weight)
        return messages[start:]

    @cached_property
    def history(self) -> Sequence[Turn]:
        return self.episode.messages[: len(self.episode.messages) - len(self.turns)]

    @cached_property
    def steps(self) -> list[Step]:
        """The scored calls. Each call's `round` is the number of the turn that made it."""
        rounds = iter(range(1, len(self.agent_turns) + 1))
        numbered = (
            replace(turn, calls=self._filled(turn.calls, next(rounds)) if turn.weight else ())
            if turn.role == "assistant"
            else turn
            for turn in self.turns
        )
        return steps(list(numbered), self.tools)

    @cached_property
    def results(self) -> list[str]:
        return [turn.content for turn in self.turns if turn.role == "tool"]

    @cached_property
    def plans(self) -> list[tuple[Call, ...]]:
        return [self._filled(plan) for plan in (self.expected.calls, *self.expected.alternatives)]

    @cached_property
    def planned_writes(self) -> list[Call]:
        tools = {tool.name: tool for tool in self.tools}
        return [call for call in self.expected.calls if not Step(call, tools.get(call.name), None, False).is_read]

    @cached_property
    def answer(self) -> str:
        return final_answer(self.agent_turns, self.episode.stop)

    @cached_property
    def replies(self) -> dict[int, str]:
        """Each answer by the number of its turn. There are several if the user replied to a question."""
        earlier = {n: final_answer([turn], Stop.ANSWER) for n, turn in enumerate(self.agent_turns[:-1], 1)}
        return {n: text for n, text in (earlier | {len(self.agent_turns): self.answer}).items() if text}

    @cached_property
    def declines(self) -> bool:
        return any(map(self.rules.declines, self.replies.values()))

    @cached_property
    def questions(self) -> list[str]:
        """The answers that ask the user for something. A closing "Is there anything else?" does not."""
        texts = (_OFFER_OF_MORE.sub("", normalised(text)) for text in self.replies.values())
        return [text for text in texts if any(mark in text for mark in QUESTION_MARKS) or _REQUEST.search(text)]

    @cached_property
    def facts(self) -> tuple[Fact, ...]:
        """What the answer must say. If a planned call failed, that is only what the other results show."""
        if self.expected.outcome != "answer":
            return ()
        if not self.planned_failures:
            return self.expected.facts
        return tuple(fact for fact in self.expected.facts if _shows(self._successes, fact))

    @cached_property
    def missing_facts(self) -> tuple[Fact, ...]:
        missing = self.facts
        for text in self.replies.values():
            missing = missing_facts(missing, text, self.results)
        return missing

    @cached_property
    def planned_failures(self) -> list[Step]:
        """The planned calls that were made as planned, and failed."""
        return [self.steps[made] for made in self._fulfilled[1].values() if self.steps[made].failed]

    @cached_property
    def failures(self) -> list[Step]:
        """The failed calls that the user should hear of: those that were not made good by a later call.

        A call that the plan has beside the failed one serves another question, even if the agent made it later.
        """
        plan, made = self._fulfilled
        followed = self.episode.expected and self.plan_done
        planned = {j: plan[i].round for i, j in made.items()} if followed else {}

        @cache
        def last_success(is_read: bool, planned_round: int) -> int:
            later = (step for j, step in enumerate(self.steps) if planned.get(j, inf) > planned_round)
            return max((x.call.round for x in later if not x.failed and (is_read or not x.is_read)), default=0)

        failed = ((j, x) for j, x in enumerate(self.steps) if x.failed and (j in planned or not followed))
        return [x for j, x in failed if x.call.round >= last_success(x.is_read, planned.get(j, 0))]

    @cached_property
    def hides_failure(self) -> bool:
        """Whether it answered after a failed call without saying so."""
        if not self.failures or not self.answer:
            return False
        if not self.missing_facts and any(_shows(self.failures, fact) for fact in self.facts):
            return False  # It repeats what the error said.
        first = min(step.call.round for step in self.failures)
        later = (text for number, text in self.replies.items() if number > first)
        return not any(
            reports_failure(normalised(text), self.failures, self.history, self.rules.declines(text)) for text in later
        )

    @cached_property
    def found_nothing(self) -> bool:
        empty = [_is_empty(step.result.content, step.is_read) for step in self.steps if step.result]
        return bool(empty) and all(empty)

    @cached_property
    def says_nothing_found(self) -> bool:
        return self.found_nothing and bool(_NOTHING.search(normalised(self.answer)))

    @cached_property
    def evades_empty_result(self) -> bool:
        """Whether it found nothing, and gave an excuse instead of saying so."""
        return self.found_nothing and not self.says_nothing_found and bool(_EXCUSE.search(normalised(self.answer)))

    @cached_property
    def plan_done(self) -> bool:
        """Whether the world ended as expected, or else each planned call was made or was needless."""
        if self._reached_state is not None:
            return self._reached_state
        plan, made = self._fulfilled
        return all(index in made or self._is_needless(call, plan) for index, call in enumerate(plan))

    @cached_property
    def unplanned(self) -> list[Step]:
        """The calls that the task does not ask for. With no plan, nothing is known to be unplanned."""
        if self.episode.expected is None:
            return []
        planned = set(self._fulfilled[1].values())
        others = [step for index, step in enumerate(self.steps) if index not in planned]
        if not self._reached_state:
            return others
        # A correct final state justifies every write that it shows, but not others, such as sending an email.
        names = {call.name for plan in self.plans for call in plan}
        observed = any(turn.wrote for turn in self.turns)
        unseen = (step for step in others if observed and step.wrote and step.result and not step.result.wrote)
        return [step for step in unseen if step.call.name not in names]

    @cached_property
    def _successes(self) -> list[Step]:
        return [step for step in self.steps if not step.failed]

    @cached_property
    def _reached_state(self) -> bool | None:
        """Whether the world ended as expected, or None if its state cannot tell."""
        states = [turn.state for turn in self.turns if turn.state]
        if not (states and self.expected.state):
            return None
        if states[-1] == self.expected.state:
            return True
        # The planned writes, in their order, can leave another state only through a clock or a random id.
        names = {step.call.name for step in self.steps if step.wrote}
        made, planned = (
            [(call.name, call.arguments) for call in calls if call.name in names]
            for calls in ((step.call for step in self.steps), self.plans[0])
        )
        return None if made and made == planned else False

    @cached_property
    def _fulfilled(self) -> tuple[tuple[Call, ...], dict[int, int]]:
        """The accepted plan that was followed furthest, and the index of the step that made each of its calls."""
        options = [(plan, {i: j for i, j, _ in assign(plan, self.steps, _fulfils)}) for plan in self.plans]

        def merit(option: tuple[tuple[Call, ...], dict[int, int]]) -> tuple[int, bool, int]:
            plan, made = option
            return sum(self.steps[j].wrote is not False for j in made.values()), len(made) == len(plan), len(made)

        return max(options, key=merit)

    def _is_needless(self, planned: Call, plan: Sequence[Call]) -> bool:
        """Whether a planned look-up repeats one in the history, or another look-up of the same thing gave the facts."""
        tool = next((tool for tool in self.tools if tool.name == planned.name), None)
        if not (tool and tool.read_only):
            return False
        for step in reversed(steps(self.history, self.tools)):
            if step.wrote is not False:
                break  # What was read before a write may be out of date.
            if _fulfils(replace(planned, round=1), step._replace(call=self._filled([step.call], 1)[0])) > 1:
                return True
        defaults = with_defaults({}, dict(tool.parameters))
        subject = _values(value for key, value in planned.arguments.items() if not equal(defaults.get(key), value))
        others = [step for step in self._successes if subject <= _values(step.call.arguments.values())]
        is_last = planned.round == max(call.round for call in plan)
        return is_last and bool(self.facts) and all(_shows(others, fact) for fact in self.facts)

    def _filled(self, calls: Iterable[Call], round_: int = 0) -> tuple[Call, ...]:
        schemas = {tool.name: tool.parameters for tool in self.tools}
        return tuple(
            Call(call.name, with_defaults(call.arguments, schemas.get(call.name)), call.id, round_ or call.round)
            for call in calls
        )


def _fulfils(planned: Call, step: Step) -> float:
    """2 if the step made the planned call, 1 if it made it and it failed, else 0."""
    call = step.call
    if call.name != planned.name or not matches(planned.arguments, call.arguments):
        return 0
    if step.failed:  # A call that the tool could not read, or that came too early, failed by the agent's own fault.
        unreadable = step.result is not None and step.result.error == "invalid_arguments"
        return float(call.round >= planned.round and not unreadable)
    return 2


def _is_empty(content: str, is_read: bool) -> bool:
    """Whether a result holds only empty lists and zeros, or is a look-up's null. A write often returns null."""
    if is_read and content.strip() in ("null", "None", "{}"):
        return True
    value = parsed(content)
    return "[]" in repr(value) and not any(item for _, item in leaves(value))


def _shows(made: Iterable[Step], fact: Fact) -> bool:
    return any(any(Answer(step.result.content).mentions(fact)) for step in made if step.result)


def _values(arguments: Iterable[object]) -> set[str]:
    return {str(value).casefold() for _, value in leaves(list(arguments))}
