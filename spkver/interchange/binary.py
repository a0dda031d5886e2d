"""Arrays from binary files whose headers may be wrong."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from spkver.errors import InputError


@contextmanager
def opened(path: Path | str, offset: int = 0) -> Iterator[BinaryIO]:
    """A file at a byte. A `ValueError` in the block is its fault, and is reported with its name."""
    try:
        with Path(path).open("rb") as file:
            file.seek(offset)
            yield file
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}{f' at byte {offset}' if offset else ''}: {cause}") from None


class Bounded(NamedTuple):
    """A file that refuses a read past its end, before it has allocated anything."""

    file: BinaryIO

    def read(self, size: int) -> bytes:
        if not 0 <= size <= os.fstat(self.file.fileno()).st_size - self.file.tell():
            raise ValueError("truncated or damaged; it holds less than its header says")
        return self.file.read(size)


def take(file: BinaryIO, dtype: str, *shape: int) -> np.ndarray:
    """The next array."""
    size = prod(shape) * np.dtype(dtype).itemsize if min(shape) >= 0 else -1
    return np.frombuffer(Bounded(file).read(size), dtype).reshape(shape)
