"""Putting questions into words, from phrasings/topics.yaml and phrasings/grammar.yaml.

A clause starts in lower case and ends with its punctuation. `Wording.message` makes a user's message of it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from itertools import cycle
from random import Random

from toolrla_jax.envs.finance.files import read
from toolrla_jax.envs.finance.kinds import Case
from toolrla_jax.envs.finance.phrasing import TEST, VALIDATION, Phrasing, Use, kinds
from toolrla_jax.envs.finance.questions import CONDITIONS, LOOKUPS, Question, subject_of

PLAIN, TERSE, CHATTY = "plain", "terse", "chatty"

_SFT, _GRPO = Use.SFT, Use.GRPO
# The use of each line of a list, by its position.
_SENTENCES = (_SFT, _SFT, _GRPO, _SFT, Use.VALIDATION, _SFT, _GRPO, Use.TEST, _SFT, _GRPO, _SFT, _SFT)
_NOUNS = (_SFT, _SFT, _SFT, _GRPO)

_SLOT = re.compile(r"\{(\w+)\}")
_SENTENCE_START = re.compile(r"(?:^|(?<=[.?!] ))[a-z]")
_PLURAL = re.compile(r"[^su]s$| and ")


@dataclass(frozen=True)
class Wording:
    """Writes the messages of one task, in one `style`. `phrasings` are those of the fixed kinds that it may use."""

    rng: Random
    use: Use
    style: str
    phrasings: Mapping[str, Sequence[Phrasing]]

    def pick(self, *path: str) -> str:
        """One of a list in grammar.yaml that all splits share."""
        options = read("phrasings/grammar")
        for key in path:
            options = options[key]
        return self.rng.choice(options)

    def request(self, question: Question) -> str:
        """A question that makes up a whole request, which may be in the phrasing of a fixed kind."""
        name = f"{question.via}_{question.topic}" if question.via else question.topic
        own = [x.text for x in self.phrasings.get(name, ()) if set(x.slots) == set(question.slots)]
        if own and self.style == PLAIN and self.rng.random() < 0.4:
            return self.fill(self.rng.choice(own), question.case)
        return self.clause(question)

    def clause(self, question: Question, subject: str = "", **given: str) -> str:
        """One question. `subject` replaces the name of its entity, and `given` the words for other slots."""
        if question.via in CONDITIONS:
            condition = _about(self.pick("conditions", question.via), self.subject(question.direct))
            return self.fill(condition, question.case, it=self.about_same(question))
        while True:
            text = self._template(question.topic, subject or self.subject(question))
            if _words(text) not in _held_out_phrasings():
                return self.fill(text, question.case, **given)

    def about_same(self, question: Question, pronoun: bool = True) -> str:
        """A question about the entity that was last spoken of."""
        slot, nouns = subject_of(question.topic), _nouns(question.topic, self.use)
        if pronoun and nouns and (self.style == TERSE or self.rng.random() < 0.35):
            head, _, tail = self.rng.choice(nouns).partition("|")
            owner = self.rng.choice(("their" if slot == "client" else "its", "the"))
            phrase = f"{owner} {head} {tail}".strip()
            short = self.style == TERSE or (question.via not in CONDITIONS and self.rng.random() < 0.3)
            return self.fill(f"{phrase}?" if short else self._framed(phrase, head), question.case)
        it = pronoun and slot != "client" and self.rng.random() < 0.7
        return self.clause(question.direct, "it" if it else self.pick("mentioned", slot))

    def subject(self, question: Question) -> str:
        if question.via in LOOKUPS:
            return self.rng.choice(read("phrasings/topics")[question.via]["phrase"])
        slot = subject_of(question.topic)
        return slot and (f"{{{slot}}}" if self.style == TERSE else self.pick("subjects", slot))

    def related(self, first: Question, second: Question) -> str:
        """Two topics of one subject: "the price and dividend of X", or a second question about "it"."""
        heads = [[noun for noun in _nouns(x.topic, self.use) if "|" not in noun] for x in (first, second)]
        if all(heads) and self.rng.random() < 0.6:
            both = " and ".join(map(self.rng.choice, heads))
            return self.fill(self._with_noun(both, self.subject(first)), first.case)
        return self.joined([self.clause(first), self.about_same(second.direct)])

    def each(self, questions: Sequence[Question]) -> str:
        """One topic of several subjects, which differ in nothing else: "the fee of F1 and F2"."""
        first = questions[0]
        *names, last = (getattr(x.case, subject_of(first.topic)) for x in questions)
        noun = self.rng.choice(_nouns(first.topic, self.use))
        return self.fill(self._with_noun(noun, f"{', '.join(names)} and {last}"), first.case)

    def several(self, questions: Sequence[Question]) -> str:
        """Questions that have nothing in common, in one frame or one after another."""
        nouns = [_nouns(x.topic, self.use) for x in questions]
        if self.style == TERSE or not all(nouns) or self.rng.random() < 0.6:
            return self.joined([self.clause(question) for question in questions])
        *others, last = (
            self.fill(self._phrase("noun_phrases", self.rng.choice(own), self.subject(x)), x.case)
            for x, own in zip(questions, nouns, strict=True)
        )
        phrase = f"{', '.join(others)} and {last}"
        return self._framed(phrase, phrase)

    def joined(self, clauses: Sequence[str]) -> str:
        if self.style == TERSE:
            return self.pick("terse_joins").join(clause.removesuffix(" pls").rstrip("?.") for clause in clauses)
        first, *others = clauses
        joins = self.rng.sample(read("phrasings/grammar")["joins"], len(others))
        return " ".join([first, *map(str.__add__, joins, others)])

    def value(self, form: str, slot: str, case: Case) -> str:
        """A follow-up that gives only the value of `slot`, in one of the list `form`."""
        values = read("phrasings/grammar")["values"]
        return self.fill(self.pick(form).format(it=values.get(slot, f"{{{slot}}}")), case)

    def message(self, text: str, chatter: bool, keep_case: bool) -> str:
        """The text as a user types it. `chatter` allows an opener and a closer, and `keep_case` forbids lower case."""
        if self.style == CHATTY and chatter:
            opener, closer = (self.rng.choice(_lines("grammar", name, "", self.use)) for name in ("openers", "closers"))
            opened = f"{opener} {text}"
            text = self.rng.choice((opened, opened, f"{text} {closer}", f"{opened} {closer}"))
        if self.rng.random() > (0.7 if self.style == TERSE else 0.2):
            return _SENTENCE_START.sub(lambda letter: letter[0].upper(), text)
        text = text.rstrip(".?") if self.rng.random() < 0.6 else text
        return text if keep_case or self.rng.random() < 0.7 else text.lower().replace("what's", "whats")

    def fill(self, template: str, case: Case, **given: str) -> str:
        text = _SLOT.sub(lambda slot: given.get(slot[1]) or self._spoken(slot[1], case), template)
        return text.replace("the the ", "the ")

    def _template(self, topic: str, subject: str) -> str:
        """A clause with its subject in place, and its slots still open."""
        entry, nouns = read("phrasings/topics")[topic], _nouns(topic, self.use)
        framed = self.style == TERSE or self.rng.random() < 0.5
        if framed and nouns and subject != "it":
            return self._with_noun(self.rng.choice(nouns), subject)
        if framed and "things" in entry:
            thing = self.rng.choice(_lines("topics", topic, "things", self.use))
            return thing.removeprefix("the ") if self.style == TERSE else self._framed(thing, "")
        if self.style == TERSE and "terse" in entry:
            return _about(self.rng.choice(entry["terse"]), subject)
        return _about(self.rng.choice(_lines("topics", topic, "asks", self.use)), subject)

    def _with_noun(self, noun: str, subject: str) -> str:
        if self.style == TERSE:
            return self._phrase("terse", noun, subject)
        return self._framed(self._phrase("noun_phrases", noun, subject), noun.partition("|")[0])

    def _phrase(self, forms: str, noun: str, subject: str) -> str:
        """A long subject goes after the noun and a preposition."""
        head, _, tail = noun.partition("|")
        is_long = subject.count(" ") > (self.style != TERSE) or "'s" in subject or subject.endswith("} stock")
        fitting = [x for x in read("phrasings/grammar")[forms] if not is_long or re.search(r"(of|for) \{x\}", x)]
        form = self.rng.choice(fitting).replace("{head}", head).replace(" {tail}", f" {tail}".rstrip())
        return _about(form, subject)

    def _framed(self, phrase: str, head: str) -> str:
        frame = self.rng.choice(_lines("grammar", "frames", "", self.use))
        return frame.replace("{is}", "are" if _PLURAL.search(head) else "is").replace("{it}", phrase)

    def _spoken(self, slot: str, case: Case) -> str:
        if slot == "date":
            return self._date(date.fromisoformat(case.date))
        value = {"span": case.period, "term": case.period, "currency": case.currency, "sides": case.side}.get(slot)
        return self.pick(slot, value) if value else getattr(case, slot)

    def _date(self, day: date) -> str:
        form = self.pick("numeric_dates" if day.day > 12 and self.rng.random() < 0.2 else "dates")
        suffix = "th" if day.day in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
        month = read("phrasings/grammar")["months"][day.month - 1]  # `strftime` would follow the locale.
        numbers = {"year": day.year, "day": day.day, "m": day.month, "mm": f"{day.month:02}", "dd": f"{day.day:02}"}
        return form.format(iso=day, month=month, mon=month[:3], nth=f"{day.day}{suffix}", **numbers)


def _about(template: str, subject: str) -> str:
    return template.replace("{xs}", "its" if subject == "it" else f"{subject}'s").replace("{x}", subject)


@cache
def _lines(file: str, name: str, part: str, use: Use) -> list[str]:
    """The sentences of a list that `use` may have."""
    entry = read(f"phrasings/{file}")[name]
    pairs = list(zip((entry[part] if part else entry).splitlines(), cycle(_SENTENCES), strict=False))
    return use.among({owner: [line for line, own in pairs if own == owner] for owner in Use})


@cache
def _nouns(topic: str, use: Use) -> list[str]:
    """No noun is held out from training, but some are kept from the demonstrations."""
    nouns = read("phrasings/topics")[topic].get("nouns", ())
    return [noun for noun, own in zip(nouns, cycle(_NOUNS), strict=False) if use != _SFT or own == _SFT]


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.lower()))


@cache
def _held_out_phrasings() -> set[tuple[str, ...]]:
    """The grammar must not happen to write one of these."""
    return {_words(x.text) for part in (TEST, VALIDATION) for kind in kinds(part) for x in kind.phrasings}
