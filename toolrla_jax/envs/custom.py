"""The domain of a user's own data, tools and rules."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

from toolrla_jax.data.settings import DataSettings
from toolrla_jax.data.sources import local_files
from toolrla_jax.data.splits import Overlap, conversation_key, held_out, joined, mixed
from toolrla_jax.envs.domain import Domain
from toolrla_jax.envs.execution import Outage, Toolbox
from toolrla_jax.envs.functions import Source
from toolrla_jax.envs.logs import Examples
from toolrla_jax.envs.logs.sampling import FEWEST_LOGS, sampled
from toolrla_jax.envs.session import Session
from toolrla_jax.envs.user_data import Reader
from toolrla_jax.envs.user_tools import describe_tools, has_environment, marks_of, open_tools
from toolrla_jax.episode import Task, Tool, Turn
from toolrla_jax.errors import UserError
from toolrla_jax.rewards.rules import default_rules, find_rules
from toolrla_jax.support.concurrency import run_sync

logger = logging.getLogger(__name__)

GENERATED_TASKS = 640  # For an environment that makes up its own requests.


@contextmanager
def load(
    settings: DataSettings, tools: Sequence[Source] = (), seconds: float = 30.0, most_logs: float = math.inf
) -> Iterator[Domain]:
    """The domain that `settings` describe, with `tools` added to theirs. Its toolbox works until the block ends.

    If `settings.train` holds more than `most_logs` logged conversations, a sample of that many is used.
    """
    if not (settings.train or settings.pairs or has_environment(tools)):
        raise UserError("there is nothing to train on: name a file of conversations in data.train")
    with open_reader(settings, tools, seconds) as reader:
        domain = with_additions(_domain(settings, reader, most_logs), settings, reader)
        describe_tools(domain, reader.catalogue, reader.marks, reader.live)
        yield domain


@contextmanager
def load_test(
    file: str, settings: DataSettings, tools: Sequence[Source], seconds: float, catalogue: tuple[Tool, ...]
) -> Iterator[Domain]:
    """A domain with the tools and rules of `settings`, and no data but the tasks of `file` as its test split.

    `catalogue` serves rows that list no tools, if there are no live tools. The local logs in `settings.train` answer
    calls to those of its tools that are not live.
    """
    with open_reader(settings, tools, seconds) as reader:
        live = {tool.name for tool in reader.catalogue}
        if not live or any(tool.name not in live for tool in catalogue):
            reader = replace(reader, catalogue=reader.catalogue or catalogue)
            logs = [reader.rows(path) for path in settings.train if local_files(path)]
            for rows in sampled(logs, FEWEST_LOGS, weighted=False):
                replace(reader, live=None).derive(rows)
        tasks = _scored_on(file, reader)
        domain = Domain((), (), (), (), tasks, reader.rules, _toolbox(reader, tasks))
        describe_tools(domain, reader.catalogue, reader.marks, reader.live)
        yield domain


@contextmanager
def open_reader(settings: DataSettings, tools: Sequence[Source], seconds: float) -> Iterator[Reader]:
    rules = find_rules(settings.rules) if settings.rules else default_rules()
    with open_tools(settings, tools) as (catalogue, toolbox):
        live = toolbox if catalogue or tools else None
        yield Reader(catalogue, rules, marks_of(settings), live, seconds, has_environment(tools))


def with_additions(domain: Domain, settings: DataSettings, reader: Reader | None = None) -> Domain:
    """`domain` with `settings.demonstrations` in place of its own, and `settings.cases` in each stage's data."""
    reader = reader or Reader((), domain.rules)
    reader = replace(reader, catalogue=reader.catalogue or (domain.tasks[0].tools if domain.tasks else ()))
    if settings.demonstrations:
        if not (found := _additions(domain, settings.demonstrations, reader)).demonstrations:
            raise UserError("data.demonstrations has no answered conversation that is not held out")
        domain = replace(domain, demonstrations=found.demonstrations)
    # Before the cases, which must not change how held-out tasks are scored.
    untaught = bool(reader.live or settings.train) and not domain.demonstrations
    domain = _thoughts_optional(domain) if untaught or _lacks_thoughts(domain) else domain
    if not settings.cases:
        return domain
    if not ((found := _additions(domain, settings.cases, reader)).tasks or found.pairs):
        raise UserError("data.cases has no approved case that is not held out")
    share = settings.cases_share
    found = replace(found, demonstrations=joined(domain.demonstrations, found.demonstrations, share))
    return replace(
        domain,
        demonstrations=found.demonstrations,
        tasks=joined(domain.tasks, (_thoughts_optional(found) if _lacks_thoughts(found) else found).tasks, share),
        pairs=joined(domain.pairs, found.pairs, share),
    )


def _additions(domain: Domain, paths: Sequence[str], reader: Reader) -> Domain:
    """`domain` with what these files hold as its training data, apart from what repeats a held-out task."""
    held = Overlap(domain.held_out)
    files = [reader.read(path) for path in paths]
    _count_repeats([task for found, _ in files for task in found.tasks], held)
    return replace(
        domain,
        demonstrations=[demo for found, _ in files for demo in found.demonstrations if demo not in held],
        tasks=[task for found, _ in files for task in found.tasks if task not in held],
        pairs=[pair for _, pairs in files for pair in pairs if pair.task not in held],
    )


def _count_repeats(tasks: Sequence[Task], held: Overlap) -> None:
    if repeats := sum(task in held for task in tasks):
        logger.warning("left out of training: %d examples that repeat a validation or test task", repeats)


def _scored_on(path: str, reader: Reader) -> list[Task]:
    tasks = reader.read(path)[0].tasks if path else []
    if path and not tasks:
        raise UserError(f"{path} has no task to score")
    return tasks


def _domain(settings: DataSettings, reader: Reader, most_logs: float) -> Domain:
    every_row = [reader.rows(path) for path in settings.train]
    rows = sampled(every_row, most_logs, bool(settings.weights))
    files = list(map(reader.read, settings.train, rows))
    train, pairs = [found for found, _ in files], [pair for _, some in files for pair in some]
    if settings.pairs:
        found, more = reader.read(settings.pairs)
        if found.tasks:
            raise UserError(f"{settings.pairs}: {found.tasks[0].id} is not a pair: it needs chosen and rejected")
        pairs += more
    elif not settings.train:
        train = [Examples(tasks=_generated(reader))]
    validation, test = _scored_on(settings.validation, reader), _scored_on(settings.test, reader)
    given, tasks = Overlap([*validation, *test]), [task for found in train for task in found.tasks]
    shown = [demo for found in train for demo in found.demonstrations]
    if not (tasks or shown or pairs):
        raise UserError("there is nothing to train on: no record in data.train or data.pairs is approved and usable")
    _count_repeats([*tasks, *(pair.task for pair in pairs)], given)
    tasks, pairs = [x for x in tasks if x not in given], [pair for pair in pairs if pair.task not in given]
    if not (tasks or pairs) and all(demo in given for demo in shown):
        raise UserError("there is nothing to train on: every training row is also in data.validation or data.test")
    # Which conversations are held out must not depend on the sample, or a later run would validate on trained ones.
    requests = (row for row in chain(*every_row) if isinstance(row, Task) for x in row.messages if x.opens_exchange)
    among = tasks if rows is every_row else requests
    held = set() if settings.validation else held_out(among, settings.validation_share)
    if tasks and not (settings.validation or held) and settings.validation_share:
        raise UserError("one conversation is too few to hold any out: set data.validation, or data.validation_share=0")

    def trains(task: Task) -> bool:
        return task not in given and not (held and conversation_key(task) in held)

    return Domain(
        demonstrations=mixed([list(filter(trains, found.demonstrations)) for found in train], settings.weights),
        tasks=mixed([list(filter(trains, found.tasks)) for found in train], settings.weights),
        pairs=[pair for pair in pairs if trains(pair.task)],
        validation=validation or [task for task in tasks if not trains(task)],
        test=test,
        rules=reader.rules,
        toolbox=_toolbox(reader, tasks),
    )


def _toolbox(reader: Reader, tasks: Sequence[Task]) -> Toolbox | None:
    if tasks and all(task.verbatim for task in tasks):
        return None
    return lambda task: reader.recorded.behind(reader.live(task) if reader.live else {}, task)


def _generated(reader: Reader) -> list[Task]:
    """Tasks with nothing but a `seed`, for an environment whose `reset` or `get_user_message` writes the request."""
    assert reader.live
    tasks = [Task(f"seed:{n}", (Turn("user"),), reader.catalogue, fields={"seed": n}) for n in range(GENERATED_TASKS)]
    try:
        session = run_sync(Session.open(reader.live(tasks[0]), tasks[0], reader.seconds))
    except Outage as outage:
        raise UserError(f"name the environment's tasks in data.train: without them, {outage}") from None
    if not (session.opening or "get_user_message" in session.world.hooks):
        raise UserError("name the environment's tasks or logs in data.train, or let its `reset` return the request")
    return tasks


def _lacks_thoughts(domain: Domain) -> bool:
    return not all(demo.verbatim or turn.thought for demo in domain.demonstrations for turn in demo.agent_turns)


def _thoughts_optional(domain: Domain) -> Domain:
    """Mark thoughts as optional, since an agent that SFT did not teach to write them would fail every task.

    The mark is on the tasks, and so on their episodes, so that scoring them later agrees with training.
    """

    def marked(tasks: Sequence[Task]) -> list[Task]:
        return [task.with_meta(thoughts="optional") for task in tasks]

    return replace(domain, tasks=marked(domain.tasks), validation=marked(domain.validation), test=marked(domain.test))
