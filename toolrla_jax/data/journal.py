"""A file to which episodes are added as they end, so that work that is stopped can resume."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from toolrla_jax.data.files import to_line
from toolrla_jax.data.records import from_record
from toolrla_jax.episode import Episode
from toolrla_jax.errors import UserError


def saved(path: Path) -> dict[str, Episode]:
    """The last episode of each id. Half a line, which a kill leaves, is passed over."""
    episodes = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, UserError):
            if isinstance(item := from_record(json.loads(line)), Episode):
                episodes[item.id] = item
    return episodes


@contextmanager
def appending(path: Path) -> Iterator[Callable[[Episode], None]]:
    """Yield a function that saves an episode at once, on a line of its own."""
    with path.open("a+b") as file:
        file.seek(max(0, file.tell() - 1))
        if file.read() not in (b"", b"\n"):
            file.write(b"\n")

        def save(episode: Episode) -> None:
            file.write(to_line(episode))
            file.flush()

        yield save
