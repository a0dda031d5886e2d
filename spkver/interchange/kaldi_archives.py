"""Kaldi's archives of matrices. A name is only ever a file: there are no pipes."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from spkver.files import replacing, write_text
from spkver.interchange.binary import Bounded, opened

_BINARY = b"\0B"
_TWO_BYTES = 3  # as Kaldi's --compression-method


def read_archive(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each name and its matrix, in order."""
    with opened(path) as file:
        while name := _token(file):
            yield name, read_matrix(file)


def is_matrix(head: bytes) -> bool:
    return head.startswith(_BINARY) or head.lstrip(b" ").startswith(b"[")


def read_matrix(file: BinaryIO) -> np.ndarray:
    """The next matrix, in any of Kaldi's forms."""
    start = file.tell()
    binary = file.read(2) == _BINARY
    form = _token(file) if binary else "text"
    if form not in ("text", "FM", "DM", "CM", "CM2", "CM3"):
        raise ValueError("expected a Kaldi matrix of features")
    file.seek(start)
    if not binary:
        return _from_text(file)
    from kaldiio.matio import read_matrix_or_vector  # its other readers unpickle, and run pipes

    try:
        return read_matrix_or_vector(Bounded(file)).copy()
    except AssertionError:
        raise ValueError("damaged; expected the size of a matrix") from None


def write_archive(
    path: Path, matrices: Iterable[tuple[str, np.ndarray]], form: str = "float"
) -> Path:
    """As `float`, `double`, `compressed` or `text`. Returns the script written beside it."""
    lines = []
    with replacing(path) as partial, partial.open("wb") as file:
        for name, matrix in matrices:
            if name.split() != [name]:
                raise ValueError(f"'{name}' is empty or holds a space, as no name in Kaldi may")
            file.write(f"{name} ".encode())
            lines.append(f"{name} {path.absolute()}:{file.tell()}\n")
            _write_matrix(file, matrix if matrix.size else np.empty((0, 0)), form)
    write_text(path.with_suffix(".scp"), "".join(lines))
    return path.with_suffix(".scp")


def _write_matrix(file: BinaryIO, matrix: np.ndarray, form: str) -> None:
    if form == "text":  # kaldiio would write too few digits to read back, or too many
        rows = "".join(f"\n  {' '.join(map(str, row))}" for row in matrix)
        file.write(f" [{rows} ]\n".encode())
        return
    from kaldiio.matio import write_array

    dtype = {"float": np.float32, "compressed": np.float32, "double": np.float64}[form]
    method = _TWO_BYTES if form == "compressed" and matrix.size else None
    write_array(file, matrix.astype(dtype), compression_method=method)


def _token(file: BinaryIO) -> str:
    """The next word, and the one space that ends it; empty at the end of the file."""
    word = bytearray()
    while (byte := file.read(1)) and not (word and byte.isspace()):
        word += byte.strip()
    return word.decode()


def _from_text(file: BinaryIO) -> np.ndarray:
    lines = [file.readline().lstrip()]
    if not lines[0].startswith(b"["):
        raise ValueError("expected a Kaldi matrix of features")
    while b"]" not in lines[-1]:
        lines.append(file.readline())
        if not lines[-1]:
            raise ValueError("truncated; a matrix lacks its ']'")
    rows = [row for line in lines if (row := line.translate(None, b"[]").split())]
    if len(set(map(len, rows))) > 1:
        raise ValueError("a matrix has rows of different lengths")
    return np.array(rows, np.float32) if rows else np.empty((0, 0), np.float32)
