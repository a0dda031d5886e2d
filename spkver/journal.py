"""What a run notes as it goes: the seconds of each stage, and where training logs its curve."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import torch

from spkver.devices import wait_for


class Journal(NamedTuple):
    folder: Path
    device: torch.device
    seconds: dict[str, float]


_open: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def journal(folder: Path, device: torch.device) -> Iterator[Journal]:
    opened = Journal(folder, device, defaultdict(float))
    token = _open.set(opened)
    try:
        yield opened
    finally:
        _open.reset(token)


def log_folder() -> Path | None:
    return opened.folder if (opened := _open.get()) else None


def seconds_so_far() -> dict[str, float]:
    return dict(opened.seconds) if (opened := _open.get()) else {}


@contextmanager
def timed(stage: str) -> Iterator[None]:
    """Add the block's time to a stage, less what blocks inside it add to theirs."""
    start = perf_counter() - sum(seconds_so_far().values())
    yield
    if opened := _open.get():
        wait_for(opened.device)
        opened.seconds[stage] += perf_counter() - start - sum(opened.seconds.values())
