"""The text of HTK's model files: macros, and HMMs of diagonal Gaussians in one stream."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spkver.errors import InputError
from spkver.interchange.htk_features import BASE_KINDS
from spkver.tables import Line, read_lines

_TOKEN = re.compile(r'<[^<>\s]*>|~\w|"[^"]*"|[^\s<]+|<')
_IGNORED = {"<DIAGC>": 0, "<NULLD>": 0, "<HMMSETID>": 1}  # options, and their number of values


@dataclass(frozen=True, eq=False)
class State:
    """Tied states are one object."""

    weights: np.ndarray  # [mixtures]
    means: np.ndarray  # [mixtures, dim]
    variances: np.ndarray


class Definition(NamedTuple):
    states: list[State]  # those that emit
    transitions: np.ndarray  # between all states, the entry and the exit too


def read_definitions(paths: Sequence[Path]) -> tuple[dict[str, Definition], str]:
    """The HMMs by name, and their kind of features. A macro must stand before its uses."""
    parser = _Parser()
    for path in paths:
        parser.read(path)
    return {
        name: definition for (sign, name), definition in parser.macros.items() if sign == "~H"
    }, parser.kind


class _Parser:
    def __init__(self) -> None:
        self.macros: dict[tuple[str, str], Any] = {}
        self.kind, self.dim = "USER", 0
        self.bodies: dict[str, Callable[[], Any]] = {
            "~H": self._hmm,
            "~S": self._state,
            "~M": self._gaussian,
            "~U": lambda: self._vector("<MEAN>"),
            "~V": lambda: self._vector("<VARIANCE>"),
            "~T": self._transitions,
        }

    def read(self, path: Path) -> None:
        self.line = Line(path, 1, "", "")
        lines = [(line, _TOKEN.findall(line.text)) for line in read_lines(path)]
        self.tokens = [(line, token) for line, tokens in lines for token in tokens][::-1]
        while self.tokens:
            if self._accept("~O"):
                self._options()
            elif self._next == "<BEGINHMM>":  # an HMM with no name has its file's
                self.macros["~H", path.name] = self._hmm()
            elif (sign := self._take().upper()) in self.bodies:
                name = self._take()
                self.macros[sign, name] = self.bodies[sign]()
            else:
                raise self._unexpected("one of the macros ~o ~h ~s ~m ~u ~v ~t", sign.lower())

    def _options(self) -> None:
        while True:
            if self._next[1:-1].split("_")[0] in BASE_KINDS.values():
                self.kind = self._take().upper()[1:-1]
            elif self._accept("<STREAMINFO>"):
                self._expect("1", "one stream")
                self.dim = self._count()
            elif self._accept("<VECSIZE>"):
                self.dim = self._count()
            elif self._next in _IGNORED:
                for _ in range(1 + _IGNORED[self._next]):
                    self._take()
            else:
                return

    def _hmm(self) -> Definition:
        self._expect("<BEGINHMM>")
        self._options()
        self._expect("<NUMSTATES>")
        size, states = self._count(), []
        for number in range(2, size):
            self._expect("<STATE>")
            self._expect(str(number), f"state {number}")
            states.append(self._shared("~S"))
        transitions = self._shared("~T")
        if len(transitions) != size or not states:
            raise self.line.error(f"expected {size} by {size} transitions, and a state that emits")
        self._expect("<ENDHMM>")
        return Definition(states, transitions)

    def _state(self) -> State:
        if self._accept("<NUMMIXES>"):
            self._count()
        if self._accept("<STREAM>"):
            self._expect("1", "one stream")
        parts = []
        while self._accept("<MIXTURE>"):
            parts.append((self._numbers(2, 0)[1], *self._shared("~M")))
        return State(*map(np.array, zip(*parts or [(1.0, *self._shared("~M"))], strict=True)))

    def _gaussian(self) -> tuple[np.ndarray, np.ndarray]:
        if self._accept("<RCLASS>"):
            self._count()
        mean, variance = self._shared("~U"), self._shared("~V")
        if not (variance > 0).all():
            raise self.line.error("a variance is not positive")
        if self._accept("<GCONST>"):
            self._numbers(1)
        return mean, variance

    def _vector(self, keyword: str) -> np.ndarray:
        self._expect(keyword)
        size = self._count()
        self.dim = self.dim or size
        if size != self.dim:
            raise self._unexpected(f"{self.dim} dimensions", str(size))
        return self._numbers(size)

    def _transitions(self) -> np.ndarray:
        self._expect("<TRANSP>")
        size = self._count()
        return self._numbers(size * size, 0).reshape(size, size)

    def _shared(self, sign: str) -> Any:
        """A part, written out or named as a macro."""
        if not self._accept(sign):
            return self.bodies[sign]()
        if (sign, name := self._take()) not in self.macros:
            raise self.line.error(f'{sign.lower()} "{name}" is not defined; give its file first')
        return self.macros[sign, name]

    def _numbers(self, count: int, least: float = -1e38) -> np.ndarray:
        numbers = []
        for _ in range(count):
            token = self._take()
            try:
                numbers.append(float(token))
            except ValueError:
                raise self._unexpected("a number", token) from None
            if not least <= numbers[-1] <= 1e38:
                raise self.line.error(f"{token} is out of range")
        return np.array(numbers)

    def _count(self) -> int:
        return int(self._numbers(1, 0)[0])

    @property
    def _next(self) -> str:
        return self.tokens[-1][1].upper() if self.tokens else ""

    def _take(self) -> str:
        if not self.tokens:
            raise self.line.error("the file ends inside a definition")
        self.line, token = self.tokens.pop()
        return token.strip('"')

    def _accept(self, keyword: str) -> bool:
        return self._next == keyword and bool(self._take())

    def _expect(self, keyword: str, meaning: str = "") -> None:
        if (token := self._take()).upper() != keyword:
            raise self._unexpected(meaning or keyword, token)

    def _unexpected(self, expected: str, found: str) -> InputError:
        return self.line.error(f"expected {expected}, not {found}")
