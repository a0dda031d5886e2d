"""Kaldi-style data directories."""

import re
import wave
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from spkver.data.corpus import Corpus, Origin, Utterance, gender_of
from spkver.data.htk import name_of, read_transcripts
from spkver.data.pipes import piped_source
from spkver.data.source import Source
from spkver.errors import InputError, complain
from spkver.files import write_text
from spkver.tables import NOT_CSV, Line, keyed, read_lines, read_table

_DRIVE = re.compile(r"[A-Za-z]:/")
_SAMPLES = 16  # files, which tell where a list's paths start


def read_data_directory(root: Path, features: Path | None = None) -> Corpus:
    """`wav.scp` or a script of `features`, `utt2spk`, any `text` or `words.mlf`, and so on."""
    listed = read_script(features) if features else _audio(root)
    speakers = dict(_lines(root, "utt2spk", 1, needed=True))
    labelled = (root / "words.mlf").exists() and not (root / "text").exists()
    transcribed = labelled or (root / "text").exists()
    texts = read_transcripts(root / "words.mlf") if labelled else {}
    texts = read_table(root / "text") if transcribed and not labelled else texts
    dated = "utt2session" if (root / "utt2session").exists() else "utt2day"
    sessions = {name: line.rest for name, line in _lines(root, dated, 1)}
    genders = {}
    for speaker, line in _lines(root, "spk2gender", 1):
        if gender := gender_of(line.rest):
            genders[speaker] = gender
        else:
            complain(line.error(f"expected m or f, not {line.rest}"))

    utterances, origins, gaps = {}, {}, []
    for name, (source, line) in listed.items():
        text = texts.get(name, line._replace(rest=""))
        if transcribed and name not in texts:
            gaps.append(f"{line.place}: {name} has no text")
        if name not in speakers and (root / "utt2spk").exists():
            gaps.append(f"{line.place}: {name} has no speaker in utt2spk")
        speaker = speakers[name].fields[0] if name in speakers else ""
        utterances[name] = Utterance(source, text.rest, speaker, sessions.get(name, ""))
        origins[name] = Origin(line.place, text.place)
    lacking = "features" if features else "audio"
    gaps += [f"{line.place}: {n} has no {lacking}" for n, line in texts.items() if n not in listed]
    return Corpus(utterances, genders, origins=origins, gaps=gaps)


def read_script(path: Path) -> dict[str, tuple[Source, Line]]:
    """Where features are: Kaldi's `name file[:offset]`, or HTK's `file` or `name=file`."""
    entries = {}
    for name, line in keyed(map(_as_kaldi, read_lines(path))).items():
        if line.rest.startswith("|") or line.rest.endswith(("|", "]")):
            complain(line.error("expected a file; commands are never run, and ranges not read"))
        else:
            found = re.fullmatch(r"(.*):(\d{1,18})", line.rest)
            file, offset = found.groups() if found else (line.rest, 0)
            entries[name] = Source(file, offset=int(offset)), line
    return _placed(entries, path.absolute().parent)


def write_data_directory(
    root: Path, speech: Iterable[tuple[str, str, str, np.ndarray]], rate: int
) -> None:
    """From each utterance's name, speaker, text and samples."""
    (root / "audio").mkdir(parents=True, exist_ok=True)
    lines = defaultdict(list)
    for index, (name, speaker, text, samples) in enumerate(speech):
        with wave.open(str(root / (file := f"audio/{index:05}.wav")), "wb") as audio:
            audio.setparams((1, 2, rate, 0, "NONE", ""))
            audio.writeframes((samples * 2**15).round().clip(-(2**15), 2**15 - 1).astype(np.int16))
        for table, value in (("wav.scp", file), ("text", text), ("utt2spk", speaker)):
            lines[table].append(f"{name} {value}\n")
    for table, rows in lines.items():
        write_text(root / table, "".join(rows))


def _as_kaldi(line: Line) -> Line:
    if line.rest and not line.key.startswith('"'):
        return line
    found = re.fullmatch(r'"?([^=/\\]+)=(.+)', line.text)
    logical, physical = found.groups() if found else (line.text, line.text)
    return line._replace(key=name_of(logical), rest=physical)


def _audio(root: Path) -> dict[str, tuple[Source, Line]]:
    if (root / "feats.scp").exists() and not (root / "wav.scp").exists():
        raise InputError(f"{root}: no wav.scp; to use its feats.scp, give that as the features")
    recordings = _placed(_parsed(read_table(root / "wav.scp").items(), _source), root)
    if not (root / "segments").exists():
        return recordings
    return _parsed(_lines(root, "segments", 3, 4), lambda line: _segment(line, recordings))


def _parsed(
    lines: Iterable[tuple[str, Line]], parse: Callable[[Line], Source]
) -> dict[str, tuple[Source, Line]]:
    parsed = {}
    for name, line in lines:
        try:
            parsed[name] = parse(line), line
        except InputError as error:
            complain(line.error(str(error)))
    return parsed


def _lines(root: Path, name: str, *fields: int, needed: bool = False) -> Iterable[tuple[str, Line]]:
    try:
        table = read_table(root / name) if needed or (root / name).exists() else {}
    except InputError as error:
        complain(error)
        return
    for key, line in table.items():
        if re.search("[,;]", line.rest):
            complain(line.error(NOT_CSV))
        elif len(line.fields) in fields:
            yield key, line
        else:
            complain(line.error(f"expected {fields[0] + 1} fields, separated by spaces"))


def _source(line: Line) -> Source:
    if not line.rest:
        raise InputError("expected a recording and its file")
    return piped_source(line.rest) if line.rest.endswith("|") else Source(line.rest)


def _placed(listed: dict[str, tuple[Source, Line]], root: Path) -> dict[str, tuple[Source, Line]]:
    """Paths start from the list's folder, or else, as in Kaldi, from the working directory."""
    paths = list(dict.fromkeys(source.path for source, _ in listed.values()))
    samples = paths[:: len(paths) // _SAMPLES + 1]
    folder = max(root, Path.cwd(), key=lambda f: sum(Path(located(p, f)).exists() for p in samples))
    return {
        name: (source._replace(path=located(source.path, folder)), line)
        for name, (source, line) in listed.items()
    }


def located(path: str, root: Path) -> str:
    """A path as people write it in a list, from the list's folder unless it is absolute."""
    path = path.strip("\"'").replace("\\", "/")
    return path if path.startswith("/") or _DRIVE.match(path) else f"{root.as_posix()}/{path}"


def _segment(line: Line, recordings: dict[str, tuple[Source, Line]]) -> Source:
    recording, start, end, *channel = line.fields
    if recording not in recordings:
        raise InputError(f"wav.scp has no {recording}")
    source = recordings[recording][0]
    if channel and (not channel[0].isdecimal() or (source.channel is not None and int(channel[0]))):
        raise InputError(f"expected a channel of the recording, from 0, not {channel[0]}")
    if channel and source.channel is None:
        source = source._replace(channel=int(channel[0]))
    return segment(source, start, end)


def segment(source: Source, start: str, end: str) -> Source:
    """Part of a recording. An empty end, or -1, is the recording's own."""
    try:
        first, last = float(start or 0), None if float(end or -1) == -1 else float(end)
        if 0 <= first < (1e9 if last is None else last) <= 1e9:
            return source._replace(start=first, end=last)
    except ValueError:
        pass
    raise InputError(f"{start} to {end} is no span of seconds, such as 1.5 to 3")
