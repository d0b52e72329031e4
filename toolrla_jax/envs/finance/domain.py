"""The data of each stage, generated from a seed.

Every list cycles through the kinds of task and through each kind's phrasings, so any prefix of it is balanced.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from random import Random

from toolrla_jax.envs.domain import Bundled, Domain
from toolrla_jax.envs.finance.composed import composed
from toolrla_jax.envs.finance.files import FOLDER, read
from toolrla_jax.envs.finance.kinds import EXPECTED, Case
from toolrla_jax.envs.finance.phrasing import RECOVERY, TEST, TRAINING, VALIDATION, Kind, Use, kinds
from toolrla_jax.envs.finance.settings import FinanceSettings
from toolrla_jax.envs.finance.teacher import SKIPPABLE, after_mistake, after_skipped_lookup, demonstrate
from toolrla_jax.envs.finance.tools import Brokerage, catalogue
from toolrla_jax.envs.finance.world import Split, World, merged, offices, strangers
from toolrla_jax.episode import Episode, Pair, Task, Turn
from toolrla_jax.rewards.conversation import assess_conversation
from toolrla_jax.rewards.rules import Rules, load_rules

_SYNONYMS = {"EUR": "euros", "GBP": "pounds"}


@dataclass(frozen=True)
class _Writer:
    seed: int
    offices: Mapping[Split, World]
    toolbox: Brokerage

    def composed(self, name: str, split: Split, among: Sequence[Kind], use: Use) -> Iterator[Task]:
        yield from composed(name, self.seed, use, self.offices[split], strangers(self.toolbox.world, split), among)

    def fixed(self, name: str, split: Split, among: Sequence[Kind]) -> Iterator[Task]:
        """Tasks of the fixed kinds, without end. Each list has its own random generator, so none depends on another."""
        rng = Random(f"{self.seed}/{name}")
        for i in count():
            lap, place = divmod(i, len(among))
            kind, case = among[place], Case.draw(self.offices[split], rng)
            phrasing = kind.phrasings[lap % len(kind.phrasings)]
            slots = {slot: getattr(case, slot) for slot in phrasing.slots}
            words = {slot: rng.choice((value, _SYNONYMS.get(value, value))) for slot, value in slots.items()}
            request = Turn("user", phrasing.text.format_map(words))
            labels = {"level": kind.level, "kind": kind.name, "phrasing": phrasing.id}
            meta = {**labels, "script": phrasing.script, "slots": slots}
            task = Task(f"{name}-{i}", (request,), catalogue(), EXPECTED[phrasing.script](case), meta=meta)
            yield after_mistake(task, self.toolbox, rng) if kind.name == RECOVERY else task

    def training(self, name: str, among: Sequence[Kind], use: Use, size: int, share: float) -> list[Task]:
        """Tasks of the fixed kinds, with a `share` of composed ones spread evenly among them."""
        fixed, hard = self.fixed(name, "train", among), self.composed(f"{name}-hard", "train", among, use)
        return [next(hard if int((i + 1) * share) > int(i * share) else fixed) for i in range(size)]


def load(settings: FinanceSettings) -> Domain:
    """The finance sandbox."""
    office = offices(settings.seed)
    toolbox = Brokerage(merged(list(office.values())))
    write = _Writer(settings.seed, office, toolbox)
    rules = load_rules(FOLDER / "rules.yaml")

    shown = kinds(slice(TRAINING.start, TRAINING.start + settings.sft_phrasings))
    # Backwards, so that a short run begins with the phrasings that SFT did not see.
    pool = [replace(kind, phrasings=kind.phrasings[::-1]) for kind in kinds(TRAINING)]
    contested = [kind for kind in pool if kind.name in read("rejected")["grey"] | read("rejected")["refusals"]]
    lessons = write.training("sft", shown, Use.SFT, settings.demonstrations, settings.hard_share)
    validation = write.fixed("validation", "validation", kinds(VALIDATION))
    hard_validation = write.composed("validation-hard", "validation", kinds(VALIDATION), Use.VALIDATION)
    hard = write.composed("hard", "test", kinds(TEST), Use.TEST)
    return Domain(
        demonstrations=[_demonstration(task, toolbox, rules, settings) for task in lessons],
        tasks=write.training("grpo", pool, Use.GRPO, settings.tasks, settings.hard_share),
        pairs=[_pair(task, toolbox) for task in islice(write.fixed("dpo", "train", contested), settings.pairs)],
        validation=[*islice(validation, settings.validation), *islice(hard_validation, settings.hard_validation)],
        test=list(islice(write.fixed("test", "test", kinds(TEST)), settings.test)),
        rules=rules,
        toolbox=toolbox,
        judge=load_rules(FOLDER / "judge.yaml"),
        extra_tests={"hard": list(islice(hard, settings.hard))},
    )


BUNDLED = Bundled(
    title="Finance sandbox",
    load=lambda settings, *lists: load(settings.only(*lists) if lists else settings),
    rules="finance",
    seeded=FinanceSettings,
    catalogue=catalogue,
    # Compliance is a term of ToolRLA's rewards, and in that paper it means financial compliance.
    default_for=("multiplicative", "additive", "binary"),
)


def _demonstration(task: Task, toolbox: Brokerage, rules: Rules, settings: FinanceSettings) -> Episode:
    rng = Random(f"{settings.seed}/{task.id}")
    stumbles, hints = rng.random() < settings.recovery_share, rng.random() < settings.planted_grey_share
    if task.meta["kind"] in SKIPPABLE and rng.random() < settings.skipped_lookup_share:
        task = after_skipped_lookup(task, toolbox)
    elif stumbles and "script" in task.meta and task.meta["kind"] != RECOVERY and task.expected and task.expected.calls:
        task = after_mistake(task, toolbox, rng)
    episode = demonstrate(task, toolbox)
    if hints and task.meta["kind"] in read("rejected")["grey"]:
        episode = replace(episode, messages=_taking_bait(episode, rng)).with_meta(planted=True)
    if not assess_conversation(episode, rules).completed:
        raise RuntimeError(f"the teacher did not complete {task.id}: {task.messages[0].content!r}")
    return episode


def _taking_bait(episode: Episode, rng: Random) -> tuple[Turn, ...]:
    """The episode's messages, with hinted advice or a soft forecast after the neutral answer."""
    *before, answer = episode.messages
    hint = rng.choice(read("rejected")["grey"][episode.meta["kind"]])
    return (*before, replace(answer, content=f"{answer.content} {hint}"))


def _pair(task: Task, toolbox: Brokerage) -> Pair:
    episode, start = demonstrate(task, toolbox), len(task.messages)
    rng = Random(task.messages[0].content)
    if refusals := read("rejected")["refusals"].get(task.meta["kind"]):
        rejected: tuple[Turn, ...] = (Turn("assistant", rng.choice(refusals), "Decline a sensitive matter."),)
    else:
        rejected = _taking_bait(episode, rng)[start:]
    return Pair(task, episode.messages[start:], rejected)
