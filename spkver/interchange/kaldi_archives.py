"""Kaldi's archives of matrices. A name is only ever a file: there are no pipes."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from spkver.files import replacing, write_text
from spkver.interchange.binary import opened, take

_BINARY = b"\0B"
_QUARTILE_CODES = (0, 64, 192, 255)  # the bytes that stand for a column's 0th, 25th, 75th and 100th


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
    if file.read(2) != _BINARY:
        file.seek(start)
        return _from_text(file)
    form = _token(file)
    if form in ("FM", "DM"):
        _, rows, _, columns = take(file, "i1,<i4,i1,<i4", 1).item()
        return take(file, "<f4" if form == "FM" else "<f8", rows, columns).copy()
    if form not in ("CM", "CM2", "CM3"):
        raise ValueError("expected a Kaldi matrix of features")
    low, span, rows, columns = take(file, "<f4,<f4,<i4,<i4", 1).item()

    def scaled(dtype: str, *shape: int) -> np.ndarray:
        return low + span / np.iinfo(dtype).max * take(file, dtype, *shape).astype(np.float32)

    if form != "CM":
        return scaled("<u2" if form == "CM2" else "u1", rows, columns)
    quartiles, codes = scaled("<u2", columns, 4), take(file, "u1", columns, rows)
    values = [np.interp(c, _QUARTILE_CODES, q) for c, q in zip(codes, quartiles, strict=True)]
    return np.array(values, np.float32).reshape(columns, rows).T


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
            file.write(_encoded(matrix if matrix.size else np.empty((0, 0)), form))
    write_text(path.with_suffix(".scp"), "".join(lines))
    return path.with_suffix(".scp")


def _encoded(matrix: np.ndarray, form: str) -> bytes:
    if form == "text":
        rows = "".join(f"\n  {' '.join(map(str, row))}" for row in matrix)
        return f" [{rows} ]\n".encode()
    if form == "compressed" and matrix.size:
        low, span = matrix.min(), np.ptp(matrix) or 1
        codes = np.rint((matrix - low) / span * 65535).astype("<u2")
        return _BINARY + b"CM2 " + struct.pack("<ffii", low, span, *matrix.shape) + codes.tobytes()
    token, dtype = {"float": (b"FM ", "<f4"), "double": (b"DM ", "<f8")}[
        "float" if form == "compressed" else form
    ]
    shape = struct.pack("<bibi", 4, matrix.shape[0], 4, matrix.shape[1])
    return _BINARY + token + shape + matrix.astype(dtype).tobytes()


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
