"""Corpora that come with lists of their own, laid out as data directories with protocols."""

import re
import wave
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from spkver.data.protocol import Models, Protocol, Trial
from spkver.errors import InputError
from spkver.files import write_text
from spkver.tables import Line, read_lines

_KINDS = ((True, True), (True, False), (False, True), (False, False))  # TC, TW, IC and IW
_PCM_RATE = 16000


class Row(NamedTuple):
    """An utterance. What is unknown is empty."""

    name: str
    path: str
    speaker: str
    session: str = ""
    gender: str = ""
    text: str = ""


def write_lists(root: Path, rows: Iterable[Row]) -> None:
    rows = sorted(rows)
    tables = {
        "wav.scp": {row.name: row.path for row in rows},
        "utt2spk": {row.name: row.speaker for row in rows},
        "utt2session": {row.name: row.session for row in rows},
        "text": {row.name: row.text for row in rows},
        "spk2gender": {row.speaker: row.gender for row in rows},
    }
    for file, table in tables.items():
        if lines := [f"{key} {value}\n" for key, value in table.items() if value]:
            write_text(root / file, "".join(lines))


def rsr2015(source: Path, target: Path) -> None:
    """Audio is `sph/male/m001/m001_01_001.sph`: speaker, session and sentence."""
    rows = []
    for path in _found(source, "sph/*/*/*.sph"):
        speaker, session, *_ = [*path.stem.split("_"), ""]
        rows.append(Row(path.stem, path.absolute().as_posix(), speaker, session, speaker[0]))
    write_lists(target, rows)
    for part in sorted({path.parents[1] for path in _found(source, "key/*/trn/*.trn")}):
        _write_protocols(part.glob("trn/*.trn"), part.glob("ndx/*.ndx"), rows, target / part.name)


def reddots(source: Path, target: Path) -> None:
    """Audio is `pcm/m0001/DATE_m0001_31.pcm`, with no header, so it is copied as WAV."""
    rows = []
    (target / "audio").mkdir(parents=True)
    for path in _found(source, "pcm/*/*.pcm"):
        with wave.open(str(target / (file := f"audio/{path.stem}.wav")), "wb") as audio:
            audio.setparams((1, 2, _PCM_RATE, 0, "NONE", ""))
            audio.writeframes(path.read_bytes())
        rows.append(Row(path.stem, file, path.parent.name, path.stem[:8], path.parent.name[0]))
    write_lists(target, rows)
    _write_protocols(_found(source, "ndx/*.trn"), source.glob("ndx/*.ndx"), rows, target)


def sdsv(source: Path, target: Path) -> None:
    """Task 1. Its trials have no labels, and each model stands for a speaker of its own."""

    def row(folder: str, name: str, speaker: str) -> Row:
        return Row(name, (source / f"wav/{folder}/{name}.wav").absolute().as_posix(), speaker)

    def lines(file: str, fields: int) -> Iterator[Line]:
        for line in list(read_lines(source / "docs" / file))[1:]:  # below the headings
            if len(line.fields) < fields:
                raise line.error(f"expected {fields + 1} fields or more")
            yield line

    train = [row("train", line.key, line.fields[0]) for line in lines("train_labels.txt", 1)]
    enroll = {line.key: line.fields[1:] for line in lines("model_enrollment.txt", 2)}
    trials = [Trial(line.key, line.fields[0], None) for line in lines("trials.txt", 1)]
    rows = [row("enrollment", name, model) for model, names in enroll.items() for name in names]
    write_lists(target, [*train, *rows, *{row("evaluation", t.utterance, "") for t in trials}])
    Protocol([row.name for row in train], enroll, trials).write(target / "task1")


def _found(source: Path, pattern: str) -> list[Path]:
    if not (paths := sorted(source.glob(pattern))):
        raise InputError(f"{source}: holds no {pattern}")
    return paths


def _write_protocols(
    enrolments: Iterable[Path], indices: Iterable[Path], rows: list[Row], target: Path
) -> None:
    """One for each pair of a `.trn` and an `.ndx` file. The speakers of none are the background."""
    by_name = {re.sub(r"[\W_]", "", path.stem): path for path in indices}
    speakers, protocols = {row.name: row.speaker for row in rows}, {}
    for path in enrolments:
        if index := by_name.get(re.sub(r"[\W_]", "", path.stem)):
            enroll: Models = {
                model: [Path(f).stem for f in files] for model, *files in _split(path)
            }
            protocols[path.stem] = Protocol([], enroll, list(_trials(index)))
    if not protocols:
        raise InputError(f"{target.name}: no .trn list has an .ndx list of the same name")
    evaluated = {speakers.get(name) for p in protocols.values() for name in p.evaluated}
    background = [row.name for row in rows if row.speaker not in evaluated]
    for name, protocol in protocols.items():
        Protocol(background, protocol.enroll, protocol.trials).write(target / name)


def _trials(path: Path) -> Iterator[Trial]:
    for model, *fields in _split(path):
        if sorted(fields[1:]) != ["N", "N", "N", "Y"]:
            raise InputError(
                f"{path}: expected a model, a file, and one Y among four flags: {model}"
            )
        target, said = _KINDS[fields[1:].index("Y")]
        yield Trial(model, Path(fields[0]).stem, target, said=said)


def _split(path: Path) -> Iterator[list[str]]:
    return (re.split(r"[,\s]+", line.text) for line in read_lines(path))


READERS: dict[str, Callable[[Path, Path], None]] = {
    "rsr2015": rsr2015,
    "reddots": reddots,
    "sdsv": sdsv,
}
