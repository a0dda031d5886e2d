"""The open corpora that our figures are measured on, from repositories to data directories."""

import difflib
import json
import re
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from spkver.data.designs import generate
from spkver.data.kaldi import read_data_directory
from spkver.data.layouts import read_corpus
from spkver.data.preparation import Row, write_lists
from spkver.data.protocol import Protocol, Trial
from spkver.files import write_text
from spkver.settings import CorpusSettings
from spkver.tables import read_table, read_text

_WORDS = {  # with model-labelled phones
    "operator": "AA P ER EY T ER",
    "thinkengine": "TH IH NG K EH N JH AH N",
    "onword": "AA N W ER D",
    "wildfire": "W AY L D F AY ER",
    "voyager": "V OY AH JH ER",
}
_RATE, _MARGIN, _MOST_CALLS = 8000, 0.25, 6
_OLDEST_CHILD = 9


def add_lists(root: Path, layout: str) -> None:
    """Make a corpus in its own layout a data directory too, with both folds."""
    corpus, rows = read_corpus(CorpusSettings(str(root), layout)), []
    for name, (source, text, speaker, _) in corpus.utterances.items():
        path = Path(source.path).relative_to(root.absolute()).as_posix()
        rows.append(Row(name, path, speaker, "", corpus.genders.get(speaker, ""), text))
    write_lists(root, rows)
    entries = corpus.lexicon.entries if corpus.lexicon else {}
    if lines := [f"{word} {phones}\n" for word in entries for phones in entries[word]]:
        write_text(root / "lexicon.txt", "".join(lines))
    _write_folds(root)


def children(source: Path, target: Path) -> None:
    """The speakers of speechocean762 who are under ten."""
    rows = []
    (target / "audio").mkdir(parents=True)
    for part in ("train", "test"):
        files, texts, owners, ages, genders = (
            {key: line.rest for key, line in read_table(source / part / name).items()}
            for name in ("wav.scp", "text", "utt2spk", "spk2age", "spk2gender")
        )
        for name, owner in owners.items():
            if int(ages[owner]) <= _OLDEST_CHILD and name.isalnum():
                original = (source / files[name]).resolve().relative_to(source.resolve())
                shutil.copyfile(source / original, target / (path := f"audio/{name}.wav"))
                rows.append(
                    Row(
                        f"s{owner}-{name}",
                        path,
                        f"s{owner}",
                        "",
                        genders[owner],
                        texts[name].lower(),
                    )
                )
    write_lists(target, rows)
    _write_folds(target)


def telephone(source: Path, target: Path) -> None:
    """The calls of WUW Corpus II that hold its five isolated words. No caller's name is kept."""
    rows, kinds = [], []
    (target / "audio").mkdir(parents=True)
    for index, calls in enumerate(_callers(source)):
        for number, (facts, samples) in calls.items():
            name = f"s{index:03}-{number}"
            soundfile.write(target / (path := f"audio/{name}.wav"), samples, _RATE, "ULAW")
            day, gender = facts["dateRecorded"][:10], calls[min(calls)][0]["gender"][0]
            rows.append(Row(name, path, f"s{index:03}", day, gender, " ".join(_WORDS)))
            kinds.append(f"{name} {facts['phonetype'].removesuffix('phone')}\n")
    write_lists(target, rows)
    write_text(target / "utt2phone", "".join(sorted(kinds)))
    write_text(target / "lexicon.txt", "".join(f"{w} {phones}\n" for w, phones in _WORDS.items()))
    for fold in (0, 1):
        across_calls(target, fold).write(target / f"fold{fold + 1}")


def across_calls(root: Path, fold: int) -> Protocol:
    """Each call of a repeat caller is a model, tried on every other call of that gender."""
    corpus = read_data_directory(root)
    calls, gender = corpus.by_speaker(), corpus.genders
    speakers = sorted(calls, key=lambda speaker: (gender[speaker], len(calls[speaker]), speaker))
    tests = sorted((name, speaker) for speaker in speakers[fold::2] for name in calls[speaker])
    models = [(name, speaker) for name, speaker in tests if len(calls[speaker]) > 1]
    trials = [
        Trial(f"m-{model}", test, claimed == speaker)
        for model, claimed in models
        for test, speaker in tests
        if test != model and gender[claimed] == gender[speaker]
    ]
    others = sorted(speakers[1 - fold :: 2])
    background = [name for speaker in others for name in calls[speaker]]
    cohort = {speaker: calls[speaker][:1] for speaker in others}
    return Protocol(background, {f"m-{name}": [name] for name, _ in models}, trials, cohort)


def _write_folds(root: Path) -> None:
    for fold in ("fold1", "fold2"):
        generate(fold, read_data_directory(root), 0).write(root / fold)


def _callers(source: Path) -> list[dict[str, tuple[dict, np.ndarray]]]:
    """The corpus has no speaker ids, so calls are grouped by the name that the caller gives."""
    calls: dict[str, dict[int, Any]] = defaultdict(dict)
    for entry in json.loads(read_text(source / "data.json"))["entries"]:
        calls[entry["sessionNumber"]][int(entry["utteranceNumber"])] = entry
    callers: dict[str, dict] = defaultdict(dict)
    for number, entries in sorted(calls.items()):
        if not set(range(6)) <= set(entries) or len(name := _spoken(entries[0])) < 2:
            continue
        said = [entries[place] for place in range(1, 6)]
        if ["".join(_spoken(entry)) for entry in said] != list(_WORDS):
            continue
        if all(map(len, words := [_word(source, entry) for entry in said])):
            key = entries[0]["gender"][0] + " ".join(name)
            alike = difflib.get_close_matches(key, [k for k in callers if k[0] == key[0]], 1, 0.9)
            callers[next(iter(alike), key)][number] = entries[0], np.concatenate(words)
    return [dict(list(found.items())[:_MOST_CALLS]) for found in callers.values()]


def _spoken(entry: dict) -> list[str]:
    text = (entry.get("transcription") or "").lower()
    return re.sub(r"\{.*?\}|\[.*?\]|<.*?>|[^a-z ]", " ", text).replace("my name is", "").split()


def _word(source: Path, entry: dict) -> np.ndarray:
    """With a margin around its marked times; empty if those cannot be right."""
    path = source / (source / entry["filePath"]).resolve().relative_to(source.resolve())
    raw = {"samplerate": _RATE, "channels": 1, "format": "RAW", "subtype": "ULAW"}
    samples = soundfile.read(path, dtype="int16", **raw)[0] if path.is_file() else np.empty(0)
    start, end = entry.get("startTime") or 0, entry.get("endTime") or 0
    if not 0.2 < end - start < 2 or end * _RATE > len(samples) + _RATE * _MARGIN:
        return samples[:0]
    return samples[max(0, round((start - _MARGIN) * _RATE)) : round((end + _MARGIN) * _RATE)]
