"""Kaldi-style data directories."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile

from spkver.data.audio import Source
from spkver.data.corpus import Corpus, Utterance, gender_of
from spkver.errors import InputError, complain
from spkver.files import write_text
from spkver.tables import Line, read_table

_SPH2PIPE = re.compile(r"\S*sph2pipe((?:\s+-f\s*\w+|\s+-p|\s+-c\s*[12])*)\s+([^-\s][^|;&]*?)\s*\|")


def read_data_directory(root: Path) -> Corpus:
    """`wav.scp` and `text`; and `utt2spk`, `segments` and `spk2gender` where they are."""
    recordings = {name: _source(line, root) for name, line in read_table(root / "wav.scp").items()}
    sources = recordings
    if (root / "segments").exists():
        sources = {name: _segment(own, recordings) for name, own in _lines(root, "segments", 3)}
    speakers = {name: line.fields[0] for name, line in _lines(root, "utt2spk", 1, needed=True)}
    texts = read_table(root / "text")
    genders = {}
    for speaker, line in _lines(root, "spk2gender", 1):
        if gender := gender_of(line.rest):
            genders[speaker] = gender
        else:
            complain(line.error(f"expected m or f, not {line.rest}"))
    utterances = {
        name: Utterance(source, texts[name].rest, speakers.get(name, ""))
        for name, source in sources.items()
        if name in texts
    }
    return Corpus(utterances, genders)


def write_data_directory(
    root: Path, speech: Iterable[tuple[str, str, str, np.ndarray]], rate: int
) -> None:
    """From each utterance's name, speaker, text and samples."""
    (root / "audio").mkdir(parents=True, exist_ok=True)
    lines = defaultdict(list)
    for index, (name, speaker, text, samples) in enumerate(speech):
        soundfile.write(root / (file := f"audio/{index:05}.wav"), samples.clip(-1, 1), rate)
        for table, value in (("wav.scp", file), ("text", text), ("utt2spk", speaker)):
            lines[table].append(f"{name} {value}\n")
    for table, own in lines.items():
        write_text(root / table, "".join(own))


def _lines(root: Path, name: str, fields: int, needed: bool = False) -> Iterable[tuple[str, Line]]:
    table = read_table(root / name) if needed or (root / name).exists() else {}
    for key, line in table.items():
        if len(line.fields) == fields:
            yield key, line
        else:
            complain(line.error(f"expected {fields + 1} fields, separated by spaces"))


def _source(line: Line, root: Path) -> Source:
    path, channel = line.rest, None
    if command := _SPH2PIPE.fullmatch(path):
        chosen = re.search(r"-c\s*(\d)", command[1])
        path, channel = command[2], int(chosen[1]) - 1 if chosen else None
    elif not path or path.endswith("|"):
        complain(line.error("expected a recording and its file; commands are never run"))
    return Source(located(path, root), channel)


def located(path: str, root: Path) -> str:
    """A path as people write it in a list, from the list's folder unless it is absolute."""
    path = path.strip("\"'").replace("\\", "/")
    return path if path.startswith("/") else f"{root}/{path}"


def _segment(line: Line, recordings: dict[str, Source]) -> Source:
    recording, *times = line.fields
    try:
        return segment(recordings[recording], *times)
    except (KeyError, InputError) as error:
        cause = f"wav.scp has no {recording}" if isinstance(error, KeyError) else str(error)
        complain(line.error(cause))
        return Source(recording)


def segment(source: Source, start: str, end: str) -> Source:
    """Part of a recording. An empty end, or -1, is the recording's own."""
    try:
        first, last = float(start or 0), None if float(end or -1) == -1 else float(end)
        if 0 <= first < (1e9 if last is None else last) <= 1e9:
            return source._replace(start=first, end=last)
    except ValueError:
        pass
    raise InputError(f"{start} to {end} is no span of seconds, such as 1.5 to 3")
