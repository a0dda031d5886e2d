"""HTK's master label files, and its way to name an utterance by a file."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from urllib.parse import quote, unquote

from spkver.errors import InputError, complain
from spkver.tables import Line, keyed, read_lines

_PAUSES = ("sil", "sp", "sent-start", "sent-end", "!enter", "!exit", "<s>", "</s>")
_SCORE = r"(?:\s+-?\d[\d.e+-]*(?!\S))?"
_LABEL = re.compile(r"(?:(\d+)\s+)?(?:(\d+)\s+)?(\S+)(.*)")  # start, end, name and the rest


class Label(NamedTuple):
    name: str
    start: float | None = None  # seconds
    end: float | None = None
    word: str = ""  # that starts here, in an alignment of phones or states


def name_of(file: str) -> str:
    """The utterance that a path or a pattern stands for."""
    return unicodedata.normalize("NFC", unquote(PureWindowsPath(file.strip('"')).stem))


def stem_for(name: str) -> str:
    """Part of a file's name, which no utterance's name can turn into a path."""
    stem = re.sub(r"[^\w.@+-]", lambda found: quote(found[0], safe=""), name)
    return re.sub(r"^\.", "%2E", stem)  # a leading dot would hide the file, and its extension


def read_mlf(path: Path) -> dict[str, list[Label]]:
    """Each utterance's labels; of several alternatives, the first."""
    labels = dict(_entries(path))
    return {name: labels[head] for name, head in keyed(labels).items()}


def read_transcripts(path: Path) -> dict[str, Line]:
    """An MLF's words, as the lines of a data directory's `text`."""
    return keyed(head._replace(rest=_words(labels)) for head, labels in _entries(path))


def _words(labels: list[Label]) -> str:
    words = [label.word for label in labels if label.word] or [label.name for label in labels]
    return " ".join(word for word in words if word.lower() not in _PAUSES)


def _entries(path: Path) -> Iterator[tuple[Line, list[Label]]]:
    """Each pattern's line, keyed by its utterance, and its labels."""
    lines = (line for line in read_lines(path) if line.text.upper() != "#!MLF!#")
    for head in lines:
        if not re.fullmatch(r'"[^"]+"|[^"\s]+\.\w+', head.text):
            raise head.error('expected only a file\'s name, such as "*/a.lab"')
        rows, first = [], True
        for line in lines:
            if line.text == ".":
                break
            if re.fullmatch(r'"?.+\.(lab|rec)"?', line.text):
                raise line.error("the entry above lacks the '.' that ends it")
            if first := first and line.text != "///":
                try:
                    rows.append(_label(line))
                except InputError as error:
                    complain(error)
        else:
            raise head.error("this entry lacks the '.' that ends it")
        depth = max((len(above) for _, above in rows), default=0)  # words are the highest level
        labels = [
            label._replace(word=above[-1]) if above and len(above) == depth else label
            for label, above in rows
        ]
        yield head._replace(key=name_of(head.text), rest=""), labels


def _label(line: Line) -> tuple[Label, list[str]]:
    """With the names that start here on higher levels: a state's phone, and then its word."""
    found = _LABEL.fullmatch(line.text)
    if not found or (not found[2] and found[4]):
        raise line.error("expected one label to a line, after its start and end if it has them")
    start, end = (int(time) / 1e7 if time else None for time in found.group(1, 2))
    names = re.findall(rf"(\S+){_SCORE}", found[3] + found[4])
    name, *above = (_unescaped(name, line) for name in names)
    return Label(name, start, end), above


def _unescaped(name: str, line: Line) -> str:
    """HTK may quote a name, and writes bytes beyond ASCII in octal."""
    plain = re.sub(
        rb"\\(?:([0-3][0-7][0-7])|(.))",
        lambda found: found[2] or bytes([int(found[1], 8)]),
        re.sub(r"^([\"'])(.+)\1$", r"\2", name).encode(),
    )
    try:
        return plain.decode()
    except UnicodeDecodeError:
        raise line.error(f"{name} is not UTF-8") from None
