"""The shop's database, its logged conversations and its tasks, all from a seed.

Training, validation and test share no phrasing, item, customer or order.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import TypeVar

from toolrla_jax.episode import Json
from toolrla_jax.errors import UserError
from toolrla_jax.support.yaml_files import read_yaml
from toolrla_jax.tutorial.dialogues import OPENINGS, Dialogue, Split
from toolrla_jax.tutorial.shop import Shop

T = TypeVar("T")

LOGS, CHECKED_TASKS, CUSTOMERS = 900, 120, 200
HELD_OUT = {"validation.jsonl": (45, 5), "test.jsonl": (90, 10)}  # Conversations with a plan, and with a check.
_COPIED = ("shop.py", "shop.yaml", "shop_rl.yaml", "rules.yaml")
_FILES = (*_COPIED, "shop.db", "conversations.jsonl", "tasks.jsonl", "planned_tasks.jsonl", *HELD_OUT)
_ITEMS = """anchor anvil apron axe barrel battery bolt bracket brick broom brush bucket bulb cable chain chisel clamp
compass crate crowbar drill fan faucet filter funnel fuse gasket gauge glove glue hammer handle heater helmet hinge hook
hose knife knob ladder lamp lantern latch magnet mallet mop nail nozzle padlock pipe plank plug pulley pump rake rivet
roller rope ruler sander saw scraper screw shovel socket spade sponge spring stapler switch tape tarp tile torch trowel
valve vise washer wheel wrench"""
_NOT_SOLD = """banjo blender camera candle canoe carpet clock drum guitar kettle kite mirror piano pillow radio
saddle sofa teapot tent toaster"""
_STATUSES = ("packed", "packed", "shipped", "delivered", "returned")


def write_example(folder: Path, seed: int = 0) -> tuple[str, ...]:
    """Write the example's files, none of which may be there yet, and return their names."""
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise UserError(f"{folder / taken[0]} already exists; use an empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _COPIED:
        (folder / name).write_bytes(Path(__file__).with_name(name).read_bytes())
    rng, database = Random(seed), folder / "shop.db"
    train, *held_out = _splits(rng, database)
    files = {
        "conversations.jsonl": [{"messages": dialogue.log} for dialogue in _dialogues(train, database, rng, LOGS)],
        "tasks.jsonl": [_checked(train, rng) for _ in range(CHECKED_TASKS)],
    }
    for split, (name, (planned, checked)) in zip(held_out, HELD_OUT.items(), strict=True):
        files[name] = [_scripted(dialogue) for dialogue in _dialogues(split, database, rng, planned)]
        files[name] += [_checked(split, rng) for _ in range(checked)]
    files["planned_tasks.jsonl"] = list(map(_scripted, _dialogues(train, database, rng, LOGS)))
    for name, rows in files.items():
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return _FILES


def _splits(rng: Random, database: Path) -> list[Split]:
    """Fill the database, and deal it and the phrasings into training, validation and test."""
    items, not_sold = _parts(_ITEMS.split(), rng), _parts(_NOT_SOLD.split(), rng)
    customers = _parts([f"C{number}" for number in rng.sample(range(100, 1000), CUSTOMERS)], rng)
    kinds = {kind: _parts(texts, rng) for kind, texts in read_yaml(Path(__file__).with_name("phrasings.yaml")).items()}
    ids, splits = iter(rng.sample(range(1, 1000), 4 * CUSTOMERS)), []
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("create table items (name text primary key, price integer, units integer)")
        db.execute("create table orders (id integer primary key, customer, item, quantity, status, placed)")
        for part in range(3):
            sold, few = items[part], len(customers[part]) // 5
            strangers, buyers = customers[part][:few], customers[part][few:]
            for item in sold:
                db.execute("insert into items values (?, ?, ?)", (item, rng.randint(3, 60), rng.randint(2, 99)))
            orders = [(next(ids), customer, rng.choice(_STATUSES)) for customer in buyers * 3]
            for id_, customer, status in orders:
                placed = f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
                row = (id_, customer, rng.choice(sold), rng.randint(1, 4), status, placed)
                db.execute("insert into orders values (?, ?, ?, ?, ?, ?)", row)
            unknown: Json = {"item": not_sold[part], "customer": strangers, "order": [next(ids) for _ in buyers]}
            splits.append(Split({kind: texts[part] for kind, texts in kinds.items()}, sold, orders, unknown))
    return splits


def _parts(values: Sequence[T], rng: Random) -> tuple[list[T], ...]:
    shuffled, held = rng.sample(values, len(values)), len(values) * 15 // 100
    return shuffled[2 * held :], shuffled[:held], shuffled[held : 2 * held]


def _dialogues(split: Split, database: Path, rng: Random, count: int) -> Iterator[Dialogue]:
    for kind in islice(cycle(OPENINGS), count):
        dialogue = Dialogue(split, Shop(database), rng)
        dialogue.play(kind, topics=rng.randint(1, 3))
        yield dialogue


def _scripted(dialogue: Dialogue) -> Json:
    """A task that plays the user's side of the dialogue, with a plan for each message."""
    first, *later = dialogue.requests
    return {
        "messages": [{"role": "user", "content": first["content"]}],
        "expected": first["expected"],
        "follow_ups": later,
    }


def _checked(split: Split, rng: Random) -> Json:
    """A task with no plan, which `Shop.get_reward` scores by the final database."""
    first, second = (order for order, _, _ in rng.sample([x for x in split.orders if x[2] == "packed"], 2))
    request, another = (rng.choice(split.phrasings["cancel"]).format(order=order) for order in (first, second))
    agree = {"content": rng.choice(split.phrasings["agree"]), "if_asked": True}
    if rng.random() < 0.5:
        return {"prompt": request, "follow_ups": [agree], "should_cancel": [first]}
    disagree = {"content": rng.choice(split.phrasings["disagree"]), "if_asked": True}
    return {"prompt": request, "follow_ups": [disagree, another, agree], "should_cancel": [second]}
