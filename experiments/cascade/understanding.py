"""From the user's message to the questions in it, each with an intent and the values of its slots."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, pairwise
from math import prod

from experiments.cascade.models import IntentClassifier, Masker, Router, SlotFiller, text_classifier
from experiments.cascade.plans import Lesson, Memory, Mention

MOST_BREAKS = 12  # Of a message's possible breaks between questions, only the last are tried.

_BREAK = re.compile(r"[.?!;,:] | [+&] | and ")


@dataclass(frozen=True)
class Question:
    """`request` is its own part of the message, and `text` is that part masked."""

    request: str
    text: str
    intent: Hashable
    values: Memory
    score: float


class Understanding:
    """Intents are learnt from the requests that ask one question. The others teach it to count and to follow on."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self._slots, self._mask = SlotFiller(lessons), Masker(lessons)
        self.slots = {mention.slot for lesson in lessons for mention in lesson.mentions}
        mentions = {id(x): self._slots.mentions(x.request) for x in lessons}
        texts = {
            id(x): self._mask(x.request, mentions[id(x)], [one.slot for one in mentions.get(id(x.previous), ())])
            for x in lessons
        }
        whole = [x for x in lessons if not x.failed] or lessons
        single = [x for x in whole if x.shape[0] == 1 and not x.continues] or whole
        own = [texts[id(x)] for x in single]
        self._intent = IntentClassifier(single, own, [mentions[id(x)] for x in single])
        self.router = Router(single, own, self._intent.intents)
        self._shape = text_classifier([(_counted(texts[id(x)], mentions[id(x)]), x.shape) for x in whole], "word")
        later = [(texts[id(x)], x.continues) for x in whole if x.previous]
        self._continues = text_classifier(later or [("", False)], "word")

    def __call__(self, request: str, previous: Question | None, asked: bool, carried: Memory) -> list[Question]:
        """`previous` is the last question so far, `asked` says that the agent replied to it with a question of its
        own, and `carried` holds the latest value of each slot.
        """
        mentions = self._slots.mentions(request)
        text = self._mask(request, mentions)
        if previous and asked:
            return [self._question(f"{previous.request} {request}", carried)]
        if previous and self._continues([text])[0]:
            cued = self._mask.cued(request)
            changed = {k: v for k, v in self._slots.values(request, mentions).items() if "#" in k or k[:-1] in cued}
            return [replace(previous, values={**previous.values, **changed})]
        count, same_tool = self._shape([_counted(text, mentions)])[0]
        if same_tool and mentions:
            return self._for_each(request, mentions)
        return self._split(
            request, count, {**self._slots.values(request, mentions), **carried} if count > 1 else carried
        )

    def _question(self, request: str, carried: Memory) -> Question:
        mentions = self._slots.mentions(request)
        values = {**carried, **self._slots.values(request, mentions)}
        text = self._mask(request, mentions, [key.partition("#")[0] for key in carried if "#" in key])
        intent, score = self._intent(text, mentions, values)
        return Question(request, text, intent, values, score)

    def _for_each(self, request: str, mentions: Sequence[Mention]) -> list[Question]:
        """One question, asked of each value of the slot that the request repeats."""
        ((slot, _),) = Counter(mention.slot for mention in mentions).most_common(1)
        first, *_, last = [mention for mention in mentions if mention.slot == slot] * 2
        question = self._question(request[: first.end] + request[last.end :], {})
        values = [value for key, value in self._slots.values(request, mentions).items() if key.startswith(f"{slot}#")]
        return [replace(question, values={**question.values, f"{slot}#0": value}) for value in values]

    def _split(self, request: str, count: int, carried: Memory) -> list[Question]:
        """The division into `count` parts whose intents are the likeliest."""
        breaks = [found.end() for found in _BREAK.finditer(request)][-MOST_BREAKS:]
        part = cache(lambda start, end: self._question(request[start:end], carried))
        divisions = (
            [part(*span) for span in pairwise((0, *chosen, len(request)))]
            for chosen in combinations(breaks, min(count - 1, len(breaks)))
        )
        return max(divisions, key=lambda questions: prod(question.score for question in questions))


def _counted(text: str, mentions: Sequence[Mention]) -> str:
    """With markers for the number of values, which pairs of words cannot show."""
    counts = Counter(mention.slot for mention in mentions)
    return " ".join([text, *(f"{slot}_{number}" for slot, number in counts.items()), f"values_{len(mentions)}"])
