"""Other toolkits' scores and keys, of millions of lines.

A trial is known by a 64-bit hash of its two names, so no name is kept in memory.
"""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from spkver.errors import InputError

KINDS = ("target", "TW", "IC", "IW", "nontarget")
"""Of trial. A target says the correct text; T and I are target and impostor, C and W its text."""

_WORDS = {"target tgt tar tc 1 true": 0, "tw": 1, "ic": 2, "iw": 3, "nontarget non imp 0 false": 4}
_LABELS = {
    spelling: kind
    for words, kind in _WORDS.items()
    for word in words.split()
    for spelling in (word, word.upper(), word.title())
}
_BLOCK = 2**22  # characters
_SEPARATORS = str.maketrans(',;"', "   ")
_MIXER = np.int64(0x2545F4914F6CDD1D)


class Table(NamedTuple):
    """A value for each trial, in the file's order."""

    path: Path
    trials: np.ndarray  # hashes
    values: np.ndarray

    def names(self) -> Iterator[tuple[str, str]]:
        """Of each trial, read again."""
        layout = _Layout.of(self.path, _is_score if self.values.dtype == float else _is_label)
        for models, tests, _ in layout.blocks():
            yield from zip(models, tests, strict=True)

    def at(self, other: "Table") -> np.ndarray:
        """Its values for the trials of another, whatever their order."""
        if np.array_equal(self.trials, other.trials):  # which may repeat a pair with another prompt
            return self.values
        (order, known), (wanted_order, wanted) = self._sorted(), other._sorted()
        places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        if len(missing := wanted_order[known[places] != wanted]):
            first = other._name(missing.min())
            raise InputError(
                f"{self.path} lacks {len(missing):,} of the trials of {other.path}: {first}"
            )
        values = np.empty(len(wanted), self.values.dtype)
        values[wanted_order] = self.values[order[places]]
        return values

    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        trials = self.trials[order := np.argsort(self.trials)]
        if len(repeated := order[1:][trials[1:] == trials[:-1]]):
            raise InputError(f"{self.path}: lists a trial twice: {self._name(repeated[0])}")
        return order, trials

    def _name(self, index: int) -> str:
        return " ".join(next(islice(self.names(), index, None)))


def read_scores(path: Path) -> Table:
    """Lines of `model test score`, or of `score model test`."""
    scores = _read(path, _is_score, float, float)
    if len(undefined := np.flatnonzero(np.isnan(scores.values))):
        raise InputError(f"{path}: the score of {scores._name(undefined[0])} is not a number")
    return scores


def read_key(path: Path) -> Table:
    """Lines of `model test label`, or of `1 model test`. The values are places in `KINDS`."""
    return _read(path, _is_label, _LABELS.__getitem__, np.int8)


def _read(path: Path, fits: Callable, parse: Callable, dtype: type) -> Table:
    layout, trials = _Layout.of(path, fits), []
    values: list[np.ndarray] = []
    for models, tests, fields in layout.blocks():
        first, second = (np.fromiter(map(hash, names), np.int64) for names in (models, tests))
        trials.append(first * _MIXER + second)
        try:
            values.append(np.fromiter(map(parse, fields), dtype))
        except (ValueError, KeyError):
            raise layout.fault() from None
    return Table(path, np.concatenate(trials), np.concatenate(values))


class _Layout(NamedTuple):
    path: Path
    fits: Callable[[str], bool]  # whether a field is a value
    skipped: int  # lines above the first trial
    separated: bool  # by commas or semicolons
    columns: tuple[int, int, int]  # of the model, the test and the value

    @classmethod
    def of(cls, path: Path, fits: Callable[[str], bool]) -> "_Layout":
        """From the first line that holds a trial. One line of headings may stand above it."""
        with _opened(path) as file:
            lines = ((n, line) for n, line in enumerate(file) if line.strip())
            for skipped, line in islice(lines, 2):
                separated = bool(re.match(r"\s*[^\s,;]+[,;]", line))
                fields = _fields(line, separated)
                found = [i for i in (2, 3, 0) if 2 < len(fields) > i and fits(fields[i])]
                if found[:1] == [2] and fields[2].isdigit() and 0 in found and "." in fields[0]:
                    found = [0]  # a score, and then two numbers for names
                if separated and ";" in line and "," in line:
                    raise InputError(f"{path}:{skipped + 1}: write numbers with a decimal point")
                if found:
                    columns = (0, 1, found[0]) if found[0] else (1, 2, 0)
                    return cls(path, fits, skipped, separated, columns)
        raise InputError(f"{path}: expected UTF-8 lines of {_EXPECTED[fits]}")

    def blocks(self) -> Iterator[list[list[str]]]:
        """The three columns, for many lines at a time."""
        with _opened(self.path) as file:
            first = next(islice(file, self.skipped, None))
            width = len(_fields(first, self.separated))
            for block in chain([first], iter(lambda: file.read(_BLOCK) + file.readline(), "")):
                fields = _fields(block.replace("\n", " \0 "), self.separated)
                if fields[width :: width + 1].count("\0") * (width + 1) == len(fields):
                    yield [fields[column :: width + 1] for column in self.columns]
                    continue
                rows = [row for line in block.split("\n") if (row := _fields(line, self.separated))]
                if any(len(row) <= max(self.columns) for row in rows):
                    raise self.fault()
                yield [[row[column] for row in rows] for column in self.columns]

    def fault(self) -> InputError:
        """Names the first line that is not a trial."""
        with _opened(self.path) as file:
            for number, line in islice(enumerate(file, 1), self.skipped + 1, None):
                row = _fields(line, self.separated)
                if row and (len(row) <= max(self.columns) or not self.fits(row[self.columns[2]])):
                    return InputError(f"{self.path}:{number}: expected {_EXPECTED[self.fits]}")
        return InputError(f"{self.path}: expected lines of {_EXPECTED[self.fits]}")


def _fields(text: str, separated: bool) -> list[str]:
    return (text.translate(_SEPARATORS) if separated else text).split()


def _opened(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="backslashreplace")


def _is_score(field: str) -> bool:
    return bool(re.fullmatch(r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)", field))


def _is_label(field: str) -> bool:
    return field in _LABELS


_EXPECTED: dict[Callable, str] = {
    _is_score: "a model, a test and a score",
    _is_label: "a model, a test and target, nontarget, TC, TW, IC or IW; or 1 or 0 and two names",
}
