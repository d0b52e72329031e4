"""The cascade's slot filler, intent classifier and router. The constants were tuned on the validation split."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from experiments.cascade.plans import Lesson, Memory, Mention, Step, numbered
from toolrla_jax.data.fields import parsed
from toolrla_jax.episode import Json

FEATURES_C = 100.0
INTENT_C = 1000.0
CUE_REQUESTS = 3  # A word is a cue for an enum value if it is in at least this many requests, all with that value.
BRANCH_LESSONS = 3  # The minimum demonstrations of a plan for a result's field to count as constant in it.
RESULT_WEIGHT = 3.0  # Of a field of a result, against a word of the request, for the router.
UNSEEN_SLOTS = 0.01  # Additive smoothing, for a set of slots that an intent was never seen with.

_TOKEN = re.compile(r"\w+(?:[-.]\w+)*|\S")
_SLOT_KEY = re.compile(r"\w+#\d")
_OUTSIDE = "O"

Plan = tuple[str, ...]


class Classifier:
    """A scikit-learn pipeline that accepts any hashable labels, and works with only one class."""

    def __init__(self, steps: Sequence[Any], examples: Sequence[tuple[Any, Hashable]]) -> None:
        inputs, labels = zip(*examples, strict=True)
        self.labels: list[Any] = list(dict.fromkeys(labels))
        numbers = {label: number for number, label in enumerate(self.labels)}
        self._model = make_pipeline(*steps) if len(numbers) > 1 else DummyClassifier()
        self._model.fit(inputs, [numbers[label] for label in labels])

    def probabilities(self, inputs: Sequence[Any]) -> np.ndarray:
        """The probability of each label, as [input, label]."""
        return self._model.predict_proba(inputs)

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        return [self.labels[best] for best in self.probabilities(inputs).argmax(1)] if inputs else []


class SlotFiller:
    """Tags the words that are arguments, by their shape and neighbours. A classifier picks each enum value."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        # Leave out requests with no tagged words: a declined request holds values too, but no call to mark them.
        tagged = [lesson for lesson in lessons if lesson.mentions and not lesson.failed] or lessons
        words = [
            (features, _tag(token, lesson))
            for lesson in tagged
            for features, token in zip(_token_features(lesson.request), _TOKEN.finditer(lesson.request), strict=True)
        ]
        self._tagger = _regression(words)
        values = [(one.slot, value) for lesson in lessons for one, value in lesson.mentions.items()]
        self._forms = {slot: _usual_form([value for own, value in values if own == slot]) for slot in dict(values)}
        examples = defaultdict(list)
        for lesson in lessons:
            for key, value in lesson.choices.items():
                examples[key].append((_words(lesson.request), json.dumps(value)))
        self._choosers = {key: _regression(pairs) for key, pairs in examples.items()}

    def mentions(self, request: str) -> list[Mention]:
        found: list[Mention] = []
        previous = ""
        for token, tag in zip(_TOKEN.finditer(request), self._tagger(_token_features(request)), strict=True):
            place, _, slot = tag.partition("-")
            if place != _OUTSIDE:
                start = found.pop().start if place == "I" and slot == previous else token.start()
                found.append(Mention(start, token.end(), slot))
            previous = slot
        return found

    def values(self, request: str, mentions: Sequence[Mention]) -> dict[str, Json]:
        said = [self._forms[slot](request[start:end]) for start, end, slot in mentions]
        chosen = {key: json.loads(chooser([_words(request)])[0]) for key, chooser in self._choosers.items()}
        return dict(zip(numbered([mention.slot for mention in mentions]), said, strict=True)) | chosen


class Masker:
    """Writes a request with its values masked, and with a marker for each word that implies an enum value."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self._cues = _cues(lessons)

    def cued(self, request: str) -> list[str]:
        """The names of the enum arguments that the request has a word for."""
        return [self._cues[word] for word in _words(request) if word in self._cues]

    def __call__(self, request: str, mentions: Sequence[Mention], carried: Iterable[str] = ()) -> str:
        """`carried` are the slots that earlier requests filled. They count if the request has no value of its own."""
        markers = [f"_{slot}_" for slot in (*self.cued(request), *(() if mentions else carried))]
        for start, end, slot in reversed(mentions):
            request = f"{request[:start]}_{slot}_{request[end:]}"
        return " ".join([request, *markers])


def text_classifier(examples: Sequence[tuple[str, Hashable]], analyzer: str = "char_wb") -> Classifier:
    """Logistic regression on a text's character 3- to 5-grams, or on its words and their pairs."""
    if analyzer == "word":
        features = TfidfVectorizer(ngram_range=(1, 2), token_pattern=_TOKEN.pattern)
    else:
        features = TfidfVectorizer(ngram_range=(3, 5), analyzer=analyzer, sublinear_tf=True)
    return Classifier([features, LogisticRegression(C=INTENT_C, class_weight="balanced", max_iter=1000)], examples)


class IntentClassifier:
    """Logistic regression on the masked request, weighted by each intent's frequency of the request's slots."""

    def __init__(self, lessons: Sequence[Lesson], texts: Sequence[str], mentions: Sequence[Sequence[Mention]]) -> None:
        # Plans for the same masked request differ only by the tools' results, so they are branches of one intent.
        plans = [tuple(step.gist for step in lesson.steps) for lesson in lessons]
        joined = DisjointSet([*plans, *texts])
        for one, other in (*zip(plans, texts, strict=True), *_branches(lessons, plans)):
            joined.merge(one, other)
        self.intents: list[Hashable] = [joined[plan] for plan in plans]
        examples = list(zip(texts, self.intents, strict=True))
        glossed = zip(lessons, self.intents, strict=True)
        examples += dict.fromkeys((gloss, intent) for x, intent in glossed for gloss in x.glosses if gloss.strip())
        self._model = text_classifier(examples)
        self._sizes = Counter(self.intents)
        self._slots = Counter(zip(self.intents, map(_slots, mentions), strict=True))
        self._needs = {
            intent: set(_SLOT_KEY.findall(x.steps[0].calls)) for x, intent in zip(lessons, self.intents, strict=True)
        }

    def __call__(self, text: str, mentions: Sequence[Mention], values: Memory) -> tuple[Hashable, float]:
        """The likeliest intent whose first calls `values` can fill, and its score."""
        intents = self._model.labels
        fits = [
            (self._slots[x, _slots(mentions)] + UNSEEN_SLOTS) / self._sizes[x] * (self._needs[x] <= values.keys())
            for x in intents
        ]
        scores = self._model.probabilities([text])[0] * fits
        return intents[scores.argmax()], scores.max()


class Router:
    """For each intent and each list of steps so far, a classifier from the request and the results to the next step."""

    def __init__(self, lessons: Sequence[Lesson], texts: Sequence[str], intents: Sequence[Hashable]) -> None:
        examples = defaultdict(list)
        wordings: dict[tuple[Hashable, str], Counter[Step]] = defaultdict(Counter)
        for lesson, text, intent in zip(lessons, texts, intents, strict=True):
            for i, (step, observed) in enumerate(zip(lesson.steps, lesson.observed, strict=True)):
                examples[intent, *lesson.steps[:i]].append((_situation(text, observed), step.gist))
                wordings[intent, step.gist][step] += 1
        self._next = {node: _regression(pairs) for node, pairs in examples.items()}
        self._usual = {key: counts.most_common(1)[0][0] for key, counts in wordings.items()}

    def __call__(self, intent: Hashable, text: str, taken: Sequence[Step], observed: Memory) -> Step:
        """The next step. Raises `KeyError` if no demonstration continues from the steps `taken`."""
        return self._usual[intent, self._next[intent, *taken]([_situation(text, observed)])[0]]


def _branches(lessons: Sequence[Lesson], plans: Sequence[Plan]) -> Iterator[tuple[Plan, Plan]]:
    """Pairs of plans with the same first steps, where a field of the results always tells which one follows."""
    seen: dict[Plan, dict[Plan, list[set[tuple[str, Json]]]]] = defaultdict(lambda: defaultdict(list))
    for lesson, plan in zip(lessons, plans, strict=True):
        for i, observed in enumerate(lesson.observed):
            seen[plan[:i]][plan].append(set(_readable(observed).items()))
    for by_plan in seen.values():
        constants = {plan: dict(set.intersection(*x)) for plan, x in by_plan.items() if len(x) >= BRANCH_LESSONS}
        for one, other in combinations(constants, 2):
            if any(constants[other].get(key, value) != value for key, value in constants[one].items()):
                yield one, other


def _regression(examples: Sequence[tuple[Memory, str]]) -> Classifier:
    return Classifier([DictVectorizer(), LogisticRegression(C=FEATURES_C, max_iter=1000)], examples)


def _usual_form(values: Sequence[Json]) -> Callable[[str], Json]:
    """Turns a slot's text into its value: a number, or text in the letter case that all its values have."""
    if not all(isinstance(value, str) for value in values):
        return parsed
    return next((form for form in (str.upper, str.title) if all(form(value) == value for value in values)), str)


def _situation(text: str, observed: Memory) -> dict[str, float]:
    fields = {f"{key}={value}": RESULT_WEIGHT for key, value in observed.items() if isinstance(value, str | bool)}
    return {**_words(text), **fields}


def _readable(observed: Memory) -> dict[str, Json]:
    """The string and numeric fields."""
    return {key: value for key, value in observed.items() if isinstance(value, str | int | float)}


def _words(request: str) -> dict[str, int]:
    return dict.fromkeys(re.findall(r"\w+|\S", request.lower()), 1)


def _token_features(request: str) -> list[dict[str, str]]:
    words = ["", *_TOKEN.findall(request), ""]
    shapes = [re.sub(r"(.)\1+", r"\1\1", "".join(map(_character_class, word))) for word in words]
    return [
        {
            "word": words[i],
            "shape": shapes[i],
            "initial and shape": words[i][0].upper() + shapes[i][-1],
            "ending": words[i][-2:].lower(),
            "length": str(len(words[i])),
            **{f"word {side:+}": words[i + side].lower() for side in (-1, 1)},
            **{f"shape {side:+}": shapes[i + side] for side in (-1, 1)},
        }
        for i in range(1, len(words) - 1)
    ]


def _character_class(character: str) -> str:
    return "A" if character.isupper() else "a" if character.isalpha() else "0" if character.isdigit() else character


def _tag(token: re.Match[str], lesson: Lesson) -> str:
    """The token's BIO tag: B-slot for the first word of a mention, I-slot for the others, and O outside any."""
    for start, end, slot in lesson.mentions:
        if start <= token.start() < end:
            return f"{'B' if token.start() == start else 'I'}-{slot}"
    return _OUTSIDE


def _cues(lessons: Sequence[Lesson]) -> dict[str, str]:
    """Maps words that imply an enum value, such as "euros", to the name of the argument."""
    choices = defaultdict(list)
    for lesson in lessons:
        for word in _words(lesson.request):
            choices[word].append(lesson.choices)
    return {
        word: key.removesuffix("?")
        for word, made in choices.items()
        for key, value in made[0].items()
        if len(made) >= CUE_REQUESTS and all(other.get(key) == value for other in made)
    }


def _slots(mentions: Sequence[Mention]) -> tuple[str, ...]:
    return tuple(sorted(mention.slot for mention in mentions))
