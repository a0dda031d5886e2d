"""Laying out the corpora that come in forms of their own, on trees of noise."""

import json

import numpy as np
import pytest
import soundfile

from spkver.data import open_corpora
from spkver.data.kaldi import read_data_directory
from spkver.data.protocol import Protocol
from spkver.files import write_text

WORDS = ["operator", "think engine", "onword", "wildfire", "voyager"]
CALLERS = [f"{first * 5} {last * 5}" for first, last in ("ab", "cd", "ef", "gh")]


def test_calls_are_grouped_by_caller_and_keep_no_name(tmp_path):
    entries, rng = [], np.random.default_rng(0)
    for call, caller in enumerate([*CALLERS, *(f"my name is {name}" for name in CALLERS)]):
        for place, text in enumerate([caller, *WORDS]):
            (tmp_path / (file := f"{call}-{place}.ulaw")).write_bytes(rng.bytes(16000))
            facts = {"gender": "male", "phonetype": "cellphone", "dateRecorded": f"2002-01-0{call}"}
            times = {"startTime": 0.5, "endTime": 1.0, "filePath": file, "transcription": text}
            entries.append({"sessionNumber": f"{call}", "utteranceNumber": place} | facts | times)
    (tmp_path / "data.json").write_text(json.dumps({"entries": entries}))
    open_corpora.telephone(tmp_path, root := tmp_path / "laid")
    corpus = read_data_directory(root)
    assert corpus.by_speaker()["s001"] == ["s001-1", "s001-5"]
    assert soundfile.info(corpus.utterances["s001-5"].source.path).duration == 5
    assert corpus.utterances["s001-5"].session == "2002-01-05"
    assert not any(b"aaaaa" in path.read_bytes() for path in root.rglob("*") if path.is_file())


@pytest.mark.parametrize("fold", [0, 1])
def test_the_folds_are_those_that_the_figures_are_from(shared, fold):
    root = shared / "corpora/telephone"
    ours = open_corpora.across_calls(root, fold)
    theirs = Protocol.read(root / f"fold{fold + 1}", read_data_directory(root))
    assert (ours.enroll, set(ours.trials)) == (theirs.enroll, set(theirs.trials))
    assert set(ours.background) == set(theirs.background)


def test_only_children_are_kept(tmp_path):
    for part, ages in (("train", {"1": 6, "2": 30}), ("test", {"3": 9, "4": 7, "5": 8})):
        names = [(f"{speaker}0{take}", speaker) for speaker in ages for take in range(4)]
        for name, _ in names:
            soundfile.write(tmp_path / f"{name}.wav", np.ones(99) / 2, 16000)
        tables = {
            "wav.scp": [(name, f"{name}.wav") for name, _ in names],
            "text": [(name, "HELLO") for name, _ in names],
            "utt2spk": names,
            "spk2age": ages.items(),
            "spk2gender": [(speaker, "f") for speaker in ages],
        }
        for file, rows in tables.items():
            write_text(tmp_path / part / file, "".join(f"{a}\t{b}\n" for a, b in rows))
    open_corpora.children(tmp_path, root := tmp_path / "laid")
    assert list(read_data_directory(root).by_speaker()) == ["s1", "s3", "s4", "s5"]
