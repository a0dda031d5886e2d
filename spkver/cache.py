"""Results kept on disk under a hash of all that they depend on, code and device included."""

import functools
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from filelock import FileLock

from spkver import storage
from spkver.devices import CPU, wait_for
from spkver.files import PARTIAL


class Cache:
    """With no folder, nothing is kept. Also knows a run's seconds, and where it `logs` training."""

    def __init__(
        self, folder: Path | None = None, device: torch.device = CPU, logs: Path | None = None
    ) -> None:
        self.folder, self.device, self.logs = folder, device, logs
        self.seconds: dict[str, float] = defaultdict(float)
        if folder:
            folder.mkdir(0o700, parents=True, exist_ok=True)  # features are people's voices

    def fetch[Value](self, stage: str, inputs: Any, compute: Callable[[], Value]) -> Value:
        """What `compute` gives for these `inputs`. Jobs that want it together wait for one."""
        if self.folder is None:
            return compute()
        path = self.path(stage, inputs)
        with locked(path):
            value = self.read(path)
            if value is None:
                storage.save(path, value := compute())
            mark_used(path)
        return value

    def path(self, stage: str, inputs: Any) -> Path:
        assert self.folder
        name = storage.digest(code_version(), self.device.type, inputs)
        return self.folder / stage / f"{name}.safetensors"

    def read(self, path: Path) -> Any:
        """None for an entry that is missing or damaged."""
        try:
            return storage.load(path, self.device)
        except (FileNotFoundError, storage.DamagedError):
            return None

    @contextmanager
    def timed(self, part: str) -> Iterator[None]:
        """Add the block's time to a part, less what blocks inside it add to theirs."""
        start = perf_counter() - sum(self.seconds.values())
        yield
        wait_for(self.device)
        self.seconds[part] += perf_counter() - start - sum(self.seconds.values())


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


@functools.cache
def code_version(*packages: str) -> str:
    """A hash of torch's version and of our source: that of some packages, or by default all."""
    root = Path(__file__).parent
    sources = sorted(path for name in packages or ["."] for path in (root / name).rglob("*.py"))
    text = b"".join(path.read_bytes() for path in sources)
    return hashlib.sha256(torch.__version__.encode() + text).hexdigest()
