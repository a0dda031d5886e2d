"""Text files of one record to a line, as Kaldi and HTK keep them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from spkver.errors import InputError, complain

NOT_CSV = "separate fields with spaces or tabs, without commas, semicolons or quotes"
_CSV_ROW = re.compile(r'".*"$|\S*[\w"][,;]')


class Line(NamedTuple):
    path: Path
    number: int
    key: str  # the first field
    rest: str

    @property
    def fields(self) -> list[str]:
        """The fields after the key."""
        return unicodedata.normalize("NFC", self.rest).split()

    @property
    def text(self) -> str:
        return f"{self.key} {self.rest}".strip()

    @property
    def place(self) -> str:
        return f"{self.path}:{self.number}"

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{number}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if "\0" in text:
        number = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}:{number}: holds a NUL byte; save it as UTF-8 text")
    return text.replace("\ufeff", "")  # files that were joined have a mark each


def read_lines(path: Path) -> Iterator[Line]:
    """The lines of a UTF-8 file that are not blank."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if parts := line.strip().split(maxsplit=1):
            yield Line(path, number, unicodedata.normalize("NFC", parts[0]), "".join(parts[1:]))


def read_records(path: Path) -> Iterator[Line]:
    """The lines of a list. One saved as CSV would otherwise pass, with the wrong names."""
    for line in read_lines(path):
        if _CSV_ROW.match(line.text):
            complain(line.error(NOT_CSV))
        else:
            yield line


def read_table(path: Path) -> dict[str, Line]:
    return keyed(read_records(path))


def keyed(lines: Iterable[Line]) -> dict[str, Line]:
    """Lines by their keys, each of which may stand only once."""
    table: dict[str, Line] = {}
    for line in lines:
        if line.key in table:
            complain(line.error(f"{line.key} is already on line {table[line.key].number}"))
        table.setdefault(line.key, line)
    return table
