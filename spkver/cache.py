"""Results kept on disk, under a hash of their inputs and of the code that makes them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from spkver import serialization
from spkver.devices import CPU
from spkver.files import PARTIAL
from spkver.fingerprints import Fingerprints


class Cache:
    """A folder of entries. It reads the code once, so each run should have a new `Cache`."""

    def __init__(self, folder: Path, device: torch.device = CPU) -> None:
        self.folder, self.device, self._fingerprints = folder, device, Fingerprints()
        folder.mkdir(0o700, parents=True, exist_ok=True)  # features are people's voices

    def fetch[Value](self, stage: str, function: Callable[..., Value], *arguments: object) -> Value:
        """The function's result. Jobs that want it together wait while one computes it."""
        path = self.path(stage, function, *arguments)
        with locked(path):
            value = self.read(path)
            if value is None:
                serialization.save(path, value := function(*arguments))
        return value

    def key(self, *inputs: object) -> str:
        return self._fingerprints.of(str(torch.__version__), *inputs)

    def path(self, stage: str, *inputs: object) -> Path:
        return self.folder / stage / f"{self.key(self.device.type, *inputs)}.safetensors"

    def read(self, path: Path) -> Any:
        """None for an entry that is missing or damaged."""
        try:
            mark_used(path)
            return serialization.load(path, self.device)
        except (FileNotFoundError, serialization.DamagedError):
            return None


_active: ContextVar[Cache | None] = ContextVar("cache", default=None)
active_cache = _active.get


@contextmanager
def caching(cache: Cache | None) -> Iterator[None]:
    """In this block, `cached` functions keep their results in `cache`."""
    token = _active.set(cache)
    try:
        yield
    finally:
        _active.reset(token)


def cached[Function: Callable](stage: str) -> Callable[[Function], Function]:
    """Decorates a function of positional arguments whose result can be stored."""

    def decorate(function: Any) -> Any:
        @wraps(function)
        def fetch(*arguments: object) -> object:
            cache = active_cache()
            return cache.fetch(stage, function, *arguments) if cache else function(*arguments)

        return fetch

    return decorate


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The right to write `path`. The system frees it if the holder is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        for abandoned in path.parent.glob(f".{path.stem}.*{PARTIAL}"):
            abandoned.unlink()
        yield


def mark_used(path: Path) -> None:
    with suppress(PermissionError):  # a colleague's entry in a shared cache
        os.utime(path)


def stamp(path: str | Path) -> tuple[str, int, int, int]:
    """What changes whenever a file does: its change time cannot be set back."""
    status = os.stat(path)  # noqa: PTH116 (thrice as fast, over thousands of files)
    return os.fspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamps_of_files(options: object) -> list[tuple[str, int, int, int]]:
    """Of each file that nested options name."""
    if isinstance(options, dict | list | tuple):
        values = options.values() if isinstance(options, dict) else options
        return [found for value in values for found in stamps_of_files(value)]
    is_file = isinstance(options, str) and os.path.isfile(options)  # noqa: PTH113 (any text)
    return [stamp(options)] if is_file else []  # type: ignore[arg-type]
