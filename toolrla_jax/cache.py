"""Finished work, found again by a hash of all that determines it: settings, data, earlier work and code."""

import ast
import hashlib
import inspect
import logging
import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType

from filelock import FileLock, Timeout

from toolrla_jax.errors import UserError
from toolrla_jax.paths import cache_root

_PACKAGE = Path(__file__).parent
# Modules that decide no result. Settings are hashed by value, so a new default for one stage leaves the others valid.
_BOOKKEEPING = (
    "__init__",
    "cache",
    "config",
    "errors",
    "faults",
    "interrupts",
    "progress",
    "report",
    "runs",
    "storage",
)
_DEFAULT_GIGABYTES = 20
_HOUR, _WEEK = 3600, 7 * 24 * 3600


def digest(*parts: object) -> str:
    """A hash of values whose `repr` says all about them."""
    hashed = hashlib.sha256()
    for part in parts:
        for item in part if isinstance(part, list) else [part]:
            hashed.update(ascii(item).encode() + b"\0")
        hashed.update(b"\1")
    return hashed.hexdigest()[:20]


def file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def code_digest(*used: ModuleType | type | object) -> str:
    """A hash of the files that define `used`, of all that they import from this package, and of their templates."""
    modules = (inspect.getmodule(thing) for thing in used)
    pending, files = [Path(module.__file__) for module in modules if module and module.__file__], set[Path]()
    while pending:
        if (file := pending.pop()) not in files and not _is_bookkeeping(file):
            files.add(file)
            pending += _imports(file)
    templates = {template for file in files for template in file.parent.glob("templates/*.jinja")}
    return digest(sorted(map(_source_digest, files | templates)))


def _is_bookkeeping(file: Path) -> bool:
    return file.is_relative_to(_PACKAGE) and file.relative_to(_PACKAGE).parts[0].removesuffix(".py") in _BOOKKEEPING


@cache
def _source_digest(file: Path) -> str:
    """Read once: the code that runs is the code that was imported, whatever is saved over it later."""
    return file_digest(file)


@cache
def _imports(file: Path) -> list[Path]:
    imports = [node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.ImportFrom)]
    names = [f"{node.module}{name}" for node in imports for name in ("", *(f".{alias.name}" for alias in node.names))]
    paths = (_PACKAGE.parent / name.replace(".", "/") for name in names if name.startswith(_PACKAGE.name))
    return [found for path in paths for found in (path.with_suffix(".py"), path / "__init__.py") if found.is_file()]


@contextmanager
def entry(kind: str, name: str) -> Iterator[Path]:
    """A folder of the cache, locked. Another run that wants it waits, and then finds the work done."""
    folder = cache_root() / kind / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = _lock(folder)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logging.getLogger(__name__).info("waiting for another run that is working on %s", name)
        lock.acquire()
    try:
        folder.mkdir(exist_ok=True)
        yield folder
    finally:
        with suppress(OSError):
            os.utime(folder)  # When it was last used.
        lock.release()


def trim(spare: Collection[str] = ()) -> None:
    """Delete the stages and episodes that were used longest ago, until the rest fit in `TOOLRLA_CACHE_GB`.

    Those named in `spare` stay, as does any that a run has open or may be about to open.
    """
    entries = []
    for folder in (path for kind in ("stages", "episodes") for path in cache_root().glob(f"{kind}/*") if path.is_dir()):
        with suppress(FileNotFoundError):  # Another run is changing it.
            files = [file.stat() for file in folder.rglob("*") if file.is_file()]
            if all(file.st_nlink == 1 for file in files):  # Weights that a run's folder links to would free nothing.
                entries.append((folder.stat().st_mtime, sum(file.st_size for file in files), folder))
    excess = sum(size for _, size, _ in entries) - _size_limit()
    for _, size, folder in sorted(entries):
        if excess > 0 and folder.name not in spare:
            with suppress(Timeout, FileNotFoundError), _lock(folder).acquire(blocking=False):
                resumable = any(folder.glob("state-*"))
                if time.time() - folder.stat().st_mtime > (_WEEK if resumable else _HOUR):
                    shutil.rmtree(folder)
                    excess -= size


def _size_limit() -> float:
    """In bytes."""
    text = os.environ.get("TOOLRLA_CACHE_GB") or _DEFAULT_GIGABYTES
    try:
        return 1e9 * float(text)
    except ValueError:
        raise UserError(f"TOOLRLA_CACHE_GB must be a number, not {text!r}") from None


def _lock(folder: Path) -> FileLock:
    """Beside the folder, so that deleting the folder cannot let two runs in."""
    return FileLock(folder.with_name(f"{folder.name}.lock"))
