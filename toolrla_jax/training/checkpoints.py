"""A stage's folder: its log and rollouts, a checkpoint to resume from, and its final weights.

A checkpoint is renamed into place only when it is complete, so a kill at any moment leaves the previous one usable.
"""

import json
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import jax

from toolrla_jax.data.files import read, write
from toolrla_jax.episode import Episode, Json
from toolrla_jax.errors import UserError
from toolrla_jax.support.fingerprints import digest
from toolrla_jax.support.resource_errors import is_out_of_memory
from toolrla_jax.support.storage import remove_partial, write_text

FORMAT = 1


def save(path: Path, tree: Any) -> None:
    from orbax.checkpoint import v1 as orbax  # Slow to import, and a first step should not wait for it.

    try:
        # orbax's own temporary files go in this folder too, so that a failed save leaves none behind.
        with _without_logged_tracebacks(), TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as scratch:
            written = Path(scratch, path.name).resolve()
            if jax.process_count() > 1:
                _save_on_first_host(written, tree)
            else:
                orbax.save(written, tree, custom_metadata={"format": FORMAT})
            if path.exists():
                path.rename(Path(scratch, "replaced"))
            written.rename(path)
    except (OSError, ValueError) as error:
        raise UserError(
            f"cannot write the checkpoint {path} ({_cause(error)}). Make room and run again: what was saved is kept"
        ) from error


def load(path: Path, like: Any) -> Any:
    """Read a checkpoint onto the devices of `like`, however many it was saved from."""
    from orbax.checkpoint import v1 as orbax

    abstract = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), like)
    this_host = orbax.Context()
    this_host.multiprocessing.active_processes = {jax.process_index()}
    try:
        with this_host:
            custom = cast(dict[str, int] | None, orbax.metadata(path.resolve()).custom_metadata)
            if (custom or {}).get("format", FORMAT) <= FORMAT:
                return orbax.load(path.resolve(), abstract)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise _damaged(path, _cause(error)) from error
    raise UserError(f"the checkpoint {path} was written by a newer toolrla_jax; upgrade to open it")


def _save_on_first_host(path: Path, tree: Any) -> None:
    """`v1.save` would wait for every host, and orbax refuses arrays that are on one host's devices only."""
    from orbax import checkpoint as orbax

    alone = orbax.options.MultiprocessingOptions(active_processes={0})
    handler = orbax.PyTreeCheckpointHandler(multiprocessing_options=alone)
    with orbax.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
        checkpointer.save(path, jax.device_get(tree), custom_metadata={"format": FORMAT})


def _damaged(path: Path, cause: str) -> UserError:
    return UserError(f"cannot read the checkpoint {path} ({cause}); delete it, and training will make it again")


def _cause(error: Exception) -> str:
    """tensorstore puts the system's error at the end of a long message."""
    text = str(error).strip().partition("\n")[0]
    return os.strerror(int(code[1])) if (code := re.search(r"os_error_code='(\d+)'", text)) else text[:200]


@contextmanager
def _without_logged_tracebacks() -> Iterator[None]:
    """Each of orbax's threads logs the error that it then raises."""

    def plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    logging.getLogger("absl").addFilter(plain)
    try:
        yield
    finally:
        logging.getLogger("absl").removeFilter(plain)


@dataclass(frozen=True)
class StageFolder:
    path: Path

    @property
    def finished(self) -> bool:
        return (self.path / "result.json").exists() and self.weights(self._read("result.json")["step"]).exists()

    def result(self) -> tuple[int, str]:
        """The step whose weights are the stage's result, and a key that identifies those weights.

        Training on an accelerator is not bit-reproducible, so a stage that is trained again gets a new key.
        """
        result = self._read("result.json")
        self._keep_only(weights := self.weights(result["step"]))
        if digest(listing(weights)) != result["files"]:
            raise _damaged(weights, "a file is missing or truncated")
        return result["step"], result["key"]

    def weights(self, step: int) -> Path:
        return self.path / f"weights-{step}"

    def save_weights(self, step: int, weights: Any, best_on_resume: int) -> None:
        """Save the best weights so far. Delete earlier ones, except `best_on_resume`, which a resume would need."""
        (self.path / "result.json").unlink(missing_ok=True)  # Left from an earlier result whose weights are gone.
        save(self.weights(step), weights)
        self._keep_only(self.weights(step), self.weights(best_on_resume), self._state(self.resumable_step()))

    def rows(self, last: int) -> list[dict[str, Json]]:
        """The logged metrics of the steps up to `last`."""
        return self._read("log.json")[:last] if last else []

    def save_groups(self, step: int, episodes: list[Episode]) -> None:
        write(self.path / f"groups-{step}.jsonl", episodes)

    def groups(self, last: int) -> Iterator[Episode]:
        """The rollouts of the steps up to `last`."""
        for step in range(1, last + 1):
            yield from cast(Iterator[Episode], read(self.path / f"groups-{step}.jsonl"))

    def resumable_step(self) -> int:
        found = (re.fullmatch(r"state-(\d+)", entry.name) for entry in self.path.iterdir())
        return max((int(match[1]) for match in found if match), default=0)

    def load_state(self, step: int, like: Any) -> Any:
        return load(self._state(step), like)

    def memories(self, step: int) -> list[dict[str, Json]]:
        return self._read(f"state-{step}.json")

    def save_state(self, rows: list[dict[str, Json]], state: Any, memories: list[dict[str, Json]], best: int) -> None:
        write_text(self.path / "log.json", json.dumps(rows))
        write_text(self.path / f"state-{len(rows)}.json", json.dumps(memories))
        save(self._state(len(rows)), state)
        self._keep_only(self._state(len(rows)), self.weights(best))

    def finish(self, rows: list[dict[str, Json]], best: int, key: str) -> None:
        write_text(self.path / "log.json", json.dumps(rows))
        files = digest(listing(self.weights(best)))
        write_text(self.path / "result.json", json.dumps({"step": best, "files": files, "key": key}))
        self._keep_only(self.weights(best))

    def discard(self) -> None:
        """Forget the result and any checkpoint, so that the stage is trained again."""
        (self.path / "result.json").unlink(missing_ok=True)
        self._keep_only()

    def start_from(self, key: str) -> None:
        """Note which weights the stage starts from, and discard what was trained from others."""
        if (file := self.path / "start.json").exists() and self._read(file.name) != key:
            self.discard()
        write_text(file, json.dumps(key))

    def _state(self, step: int) -> Path:
        return self.path / f"state-{step}"

    def _read(self, name: str) -> Json:
        try:
            return json.loads((self.path / name).read_bytes())
        except (OSError, ValueError) as error:
            raise _damaged(self.path, f"{name}: {error}") from error

    def _keep_only(self, *checkpoints: Path) -> None:
        """Delete every other checkpoint, and whatever a kill has left."""
        for entry in list(self.path.iterdir()):
            if entry.is_dir() and entry not in checkpoints:
                shutil.rmtree(entry)
                entry.with_name(f"{entry.name}.json").unlink(missing_ok=True)
        remove_partial(self.path)


def listing(checkpoint: Path) -> list[tuple[str, int]]:
    """The names and sizes of a checkpoint's files."""
    return sorted((file.name, file.stat().st_size) for file in checkpoint.rglob("[!.]*") if file.is_file())
