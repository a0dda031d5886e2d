"""Where the cache is, what it holds, and pruning it. Needs no torch, so it starts quickly."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from time import time
from typing import NamedTuple
from uuid import uuid4

from filelock import FileLock, Timeout

from spkver.files import PARTIAL

_HASH = "[0-9a-f]{32}"
_PLACE = re.compile(
    rf"(?P<stage>\w+)/({_HASH}/)?({_HASH}\.safetensors|\.{_HASH}\.[0-9a-f]{{8}}{PARTIAL})"
)
_HEADER = re.compile(
    rb'\{"__metadata__":\{"(value|checksum)":'
)  # as `serialization.save` begins it
_RUNNING = "running"  # a folder with a lock for each job
_LONGEST_WRITE = 3600  # seconds, after which a partial file counts as abandoned


class Entry(NamedTuple):
    used: float  # when last, in seconds since the epoch
    size: int
    stage: str  # or "partial", for a file that was not written to its end
    path: Path


def cache_folder(name: str) -> Path:
    if name != "auto":
        return Path(name).absolute()
    from platformdirs import user_cache_path  # which GPU images lack

    return user_cache_path("spkver")


def entries(folder: Path) -> list[Entry]:
    """The most recently used first. Locks, links and other people's files are not entries."""
    return sorted(_found(folder), reverse=True)


@contextmanager
def in_use(folder: Path, size: float) -> Iterator[None]:
    """What the block uses is safe from pruning. At its end, the rest is cut down to `size`."""
    mark = folder / _RUNNING / f"{uuid4().hex}.lock"
    mark.parent.mkdir(exist_ok=True)
    try:
        with FileLock(mark):
            yield
            files = [*folder.glob("*/*.safetensors"), *folder.glob("features/*/*")] * (size < inf)
            with suppress(FileNotFoundError, PermissionError):  # another job's, or a colleague's
                if sum(path.stat().st_size for path in files) > size:
                    prune(folder, size=size)
    finally:
        mark.unlink(missing_ok=True)


def prune(folder: Path, age: float = inf, size: float = inf) -> list[Entry]:
    """Remove and return abandoned files, and entries unused for `age` seconds or beyond `size`.

    Those that a running job may have used stay.
    """
    now, since, total, removed = time(), min(_starts_of_jobs(folder), default=inf), 0, []
    for entry in entries(folder):
        if entry.stage == "partial":
            unwanted = now - entry.used > _LONGEST_WRITE
        else:
            total += entry.size
            unwanted = entry.used < since and (now - entry.used > age or total > size)
        if unwanted:
            entry.path.unlink(missing_ok=True)
            removed.append(entry)
    return removed


def _starts_of_jobs(folder: Path) -> Iterator[float]:
    """Of those that are running. The system frees the lock of one that was killed."""
    for mark in (folder / _RUNNING).glob("*.lock"):
        with suppress(FileNotFoundError):
            start = mark.stat().st_mtime
            try:
                with FileLock(mark, timeout=0):
                    mark.unlink()
            except (Timeout, PermissionError):
                yield start


def _found(folder: Path) -> Iterator[Entry]:
    folder = folder.resolve()
    for path in [*folder.glob("*/*"), *folder.glob("features/*/*")]:
        place = _PLACE.fullmatch(path.relative_to(folder).as_posix())
        if place and path.is_file() and path.resolve() == path:
            with suppress(FileNotFoundError):  # a running job has just renamed it
                status, partial = path.stat(), path.suffix == PARTIAL
                if partial or _is_stored_value(path):
                    stage = "partial" if partial else place["stage"]
                    yield Entry(status.st_mtime, status.st_size, stage, path)


def _is_stored_value(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_HEADER.match(file.read(64), 8))  # after the header's length
