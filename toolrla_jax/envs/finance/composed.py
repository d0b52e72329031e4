"""Tasks composed from a grammar: the `hard` split, the hard part of validation, and training tasks like them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, cycle
from random import Random

from toolrla_jax.envs.finance.combinations import ANSWERED, DECLINED, OFF_TOPIC, Combination, dealt
from toolrla_jax.envs.finance.kinds import Case
from toolrla_jax.envs.finance.outages import BUSY, BUSY_CALLS, OFFLINE
from toolrla_jax.envs.finance.phrasing import Kind, Use
from toolrla_jax.envs.finance.questions import Question, all_of, retried, subject_of
from toolrla_jax.envs.finance.teacher import script
from toolrla_jax.envs.finance.tools import catalogue
from toolrla_jax.envs.finance.wording import CHATTY, PLAIN, TERSE, Wording
from toolrla_jax.envs.finance.world import World
from toolrla_jax.episode import Expected, Json, Task, Turn

LEVEL = 5

# One lap through the kinds. `single` has nothing to hold out but wording, so only training has it.
_LAP = (
    *("chain", "single", "unknown", "related", "refusal", "follow_up", "several", "single", "outage", "chain"),
    *("clarification", "single", "related", "condition", "unknown", "refusal", "chain", "ellipsis", "single"),
    *("several", "follow_up"),
)
_SMALL_TALK = ("greeting", "thanks")
# Held-out wording is all that these kinds hold out, so that every split has every refusal in every style.
_UNCOMBINED = {
    "single": [*ANSWERED, "quote", "quote", *_SMALL_TALK],
    "refusal": [*DECLINED, *[OFF_TOPIC] * 4],
}
_STYLES = (PLAIN, PLAIN, TERSE, CHATTY)


@dataclass(frozen=True)
class _Request:
    """One message of the user's, and the questions in it, as the teacher takes them."""

    text: str
    questions: list[Json]
    expected: Expected


def composed(
    name: str, seed: int, use: Use, office: World, strangers: Mapping[str, Sequence[str]], phrasings: Sequence[Kind]
) -> Iterator[Task]:
    """An endless list that cycles through the kinds, and through each kind's combinations.

    `strangers` are values that no tool knows, by slot. `phrasings` are those of the fixed kinds that `use` may have.
    """
    rng, by_kind = Random(f"{seed}/{name}"), {kind.name: kind.phrasings for kind in phrasings}
    options = {kind: use.among(hands) for kind, hands in dealt().items()}
    options |= {kind: [(topic,) for topic in topics] for kind, topics in _UNCOMBINED.items()}
    combinations = {kind: cycle(rng.sample(own, len(own))) for kind, own in options.items()}
    lap = cycle(kind for kind in _LAP if kind != "single" or use in (Use.SFT, Use.GRPO))
    for number in count():
        combination = next(combinations[kind := next(lap)])
        draft = _Draft(rng, office, strangers, Wording(rng, use, rng.choice(_STYLES), by_kind))
        requests: list[_Request] = getattr(draft, kind)(*combination)
        # In lower case, a name that no tool knows could be a symbol as well as a company.
        message = partial(draft.words.message, keep_case=kind == "unknown")
        opening, *later = requests
        first = Turn("user", message(opening.text, chatter=combination[0] not in _SMALL_TALK))
        follow_ups = tuple(Turn("user", message(x.text, chatter=False), expected=x.expected) for x in later)
        labels = {"level": LEVEL, "kind": kind, "combination": "+".join(combination), "style": draft.words.style}
        yield Task(
            f"{name}-{number}",
            (first,),
            catalogue(),
            opening.expected,
            meta={**labels, "requests": [request.questions for request in requests]},
            fields=draft.fields,
            follow_ups=follow_ups,
        )


@dataclass(frozen=True)
class _Draft:
    """One task in the making. Each public method is a kind: it takes a combination, and gives the user's requests."""

    rng: Random
    office: World
    strangers: Mapping[str, Sequence[str]]
    words: Wording
    fields: dict[str, str] = field(default_factory=dict)

    def single(self, topic: str) -> list[_Request]:
        return [self._alone(Question(topic, self._case()))]

    def refusal(self, topic: str) -> list[_Request]:
        question = Question(topic, self._case())
        if subject_of(topic) == "symbol" and self.rng.random() < 0.25:
            return [_request(self.words.clause(question, "{company}"), question)]
        return [self._alone(question)]

    def chain(self, via: str, topic: str) -> list[_Request]:
        question = Question(topic, self._case(), via)
        if self.rng.random() < 0.85:
            return [self._alone(question)]
        return [self._alone(Question(via, question.case)), self._about_same(question.direct, pronoun=False)]

    def condition(self, check: str, topic: str) -> list[_Request]:
        return [self._alone(Question(topic, self._case(), check))]

    def related(self, *topics: str) -> list[_Request]:
        if len(set(topics)) == 1:
            questions = [Question(topics[0], self._case())]
            for _ in range(self.rng.choice((1, 1, 2))):
                questions.append(self._changed(subject_of(topics[0]), *questions))
            return [_request(self.words.each(questions), *questions)]
        first = self._question(*topics)
        pair = [first, replace(first, topic=topics[1])]
        if topics[1] in DECLINED:
            return [_request(self.words.joined([self.words.clause(first), self.words.about_same(pair[1])]), *pair)]
        self.rng.shuffle(pair)
        return [_request(self.words.related(*pair), *pair)]

    def several(self, *topics: str) -> list[_Request]:
        questions = [self._question(topic) for topic in topics]
        if (thirds := _partners(*topics)) and self.rng.random() < 0.2:
            questions = [Question(topic, self._case()) for topic in (*topics, self.rng.choice(thirds))]
        self.rng.shuffle(questions)
        return [_request(self.words.several(questions), *questions)]

    def unknown(self, slot: str, topic: str) -> list[_Request]:
        meant = Question(topic, self._case(), slot if slot in ("company", "trade") else "")
        asked, expected = meant.failing_on(slot, self.rng.choice(self.strangers[slot]))
        roll = self.rng.random()
        # A later round of the plan would count as making the failure good, so the other question takes one call.
        if roll < 0.25 and (partners := [x for x in _partners(topic) if len(script(x)) == 1]):
            other = Question(self.rng.choice(partners), self._case())
            pair = self.rng.sample([asked, other], 2)
            return [_Request(self.words.several(pair), _taught(*pair), all_of([expected, other.expected]))]
        failed = _Request(self.words.request(asked), _taught(asked), expected)
        # A correction is much like an ellipsis, so it keeps to the ones that SFT shows.
        if roll > 0.7 and (subject_of(topic) if meant.via else slot, topic) in dealt()["ellipsis"][Use.SFT]:
            return [failed, _request(self.words.value("correction", slot, meant.case), meant)]
        return [failed]

    def outage(self, error: str, topic: str) -> list[_Request]:
        request = self._alone(question := self._question(topic))
        expected = request.expected
        outage = OFFLINE if error != BUSY else "busy_once" if question.via else self.rng.choice(list(BUSY_CALLS))
        self.fields[outage] = expected.calls[-1].name
        if outage == OFFLINE:
            return [replace(request, expected=replace(expected, facts=()))]
        return [replace(request, expected=retried(expected, BUSY_CALLS[outage]))]

    def follow_up(self, topic: str, next_topic: str) -> list[_Request]:
        first = self._question(topic)
        # After a lookup, "it" could be the client or the trade as well.
        return [self._alone(first), self._about_same(Question(next_topic, first.direct.case), not first.via)]

    def ellipsis(self, slot: str, topic: str) -> list[_Request]:
        second = self._changed(slot, first := Question(topic, self._case()))
        return [self._alone(first), _request(self.words.value("instead", slot, second.case), second)]

    def clarification(self, slot: str, topic: str) -> list[_Request]:
        question, vague = Question(topic, self._case()), self.words.pick("unnamed", slot)
        text = self.words.clause(question, date=vague) if slot == "date" else self.words.clause(question, vague)
        asking = _request(text, Question(f"missing_{slot}", question.case))
        return [asking, _request(self.words.value("reply", slot, question.case), question)]

    def _case(self) -> Case:
        return Case.draw(self.office, self.rng)

    def _question(self, *topics: str) -> Question:
        """A question on the first topic. Some go through a short lookup, which SFT shows with each of `topics`."""
        shown = dealt()["chain"][Use.SFT]
        lookups = [via for via in ("company", "holding", "trade", "pension") if all((via, x) in shown for x in topics)]
        return Question(
            topics[0], self._case(), self.rng.choice(lookups) if lookups and self.rng.random() < 0.3 else ""
        )

    def _changed(self, slot: str, *earlier: Question) -> Question:
        """The same question, with a value of `slot` that none of `earlier` has."""
        while (value := getattr(self._case(), slot)) in [getattr(x.case, slot) for x in earlier]:
            pass
        return replace(earlier[0], case=earlier[0].case.having(slot, value))

    def _alone(self, question: Question) -> _Request:
        return _request(self.words.request(question), question)

    def _about_same(self, question: Question, pronoun: bool) -> _Request:
        return _request(self.words.pick("follow_ups") + self.words.about_same(question, pronoun), question)


def _request(text: str, *questions: Question) -> _Request:
    return _Request(text, _taught(*questions), all_of([question.expected for question in questions]))


def _taught(*questions: Question) -> list[Json]:
    return [question.for_teacher() for question in questions]


def _partners(*topics: str) -> list[str]:
    """The topics that SFT shows in one request with each of `topics`, so that adding one uses no held-out pair."""
    shown: list[Combination] = dealt()["several"][Use.SFT]
    return [x for x in ANSWERED if all((x, topic) in shown or (topic, x) in shown for topic in topics)]
