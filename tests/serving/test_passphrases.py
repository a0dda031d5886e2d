"""Enrolling with no text, on synthetic speech."""

import json

import pytest
import soundfile

from spkver import InputError, Verifier, evaluate, train
from spkver.data.kaldi import write_data_directory
from tests.trees import Voices

PHRASES = [
    "open the little garden gate",
    "quick brown foxes jump high",
    "seven ships sail to Spain",
]


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    """A new recording of a phrase by a voice."""
    folder, voices, count = tmp_path_factory.mktemp("takes"), Voices(), iter(range(9999))

    def say(voice, phrase=0):
        voices.write(
            path := folder / f"{next(count)}.wav", PHRASES[phrase], voice, 8000, kind="WAV"
        )
        return path

    return say


def test_it_takes_both_the_voice_and_the_phrase(spkver, said, tmp_path):
    store = "--store", tmp_path
    assert spkver("enroll", "ana", said(1), said(1), said(1), *store)[0] == 0
    assert spkver("enroll", "ana", said(1), "--add", *store)[1].endswith("from 4 recordings\n")
    assert spkver("enroll", "ben", said(2, 1), said(2, 1), said(2, 1), *store)[0] == 0
    assert spkver("verify", "ana", said(1), *store)[0] == 0
    status, text, _ = spkver("verify", "ana", said(1, 1), *store)
    assert status == 1 and "the pass-phrase was not said" in text
    status, text, _ = spkver("verify", "ana", said(2), "--json", *store)
    assert status == 1 and json.loads(text)["llr"] < json.loads(text)["threshold"]
    assert spkver("identify", said(2, 1), *store)[1].startswith("ACCEPT ben")
    assert spkver("identify", said(2, 0), *store)[0] == 1


def test_takes_must_be_three_of_one_phrase(said, tmp_path):
    verifier, odd = Verifier(tmp_path), said(1, 2)
    with pytest.raises(InputError, match=f"{odd.name}: does not say the same pass-phrase"):
        verifier.enroll("ana", [said(1), odd, said(1)])
    with pytest.raises(InputError, match="give the text, or 3 takes"):
        verifier.enroll("ana", [said(1), said(1)])
    assert verifier.speakers() == []
    verifier.enroll("ana", [said(1), said(1), said(1)])
    with pytest.raises(InputError, match="does not say the same"):
        verifier.enroll("ana", odd, add=True, force=True)


def test_a_text_and_a_pass_phrase_never_stand_in_for_each_other(said, tmp_path):
    verifier, takes = Verifier(tmp_path), [said(1), said(1), said(1)]
    verifier.enroll("ana", takes)
    verifier.enroll("ben", takes, PHRASES[0])
    for name, text, cause in (("ana", PHRASES[0], "give no text"), ("ben", None, "give the text")):
        with pytest.raises(InputError, match=cause):
            verifier.verify(name, takes[0], text)
        with pytest.raises(InputError, match=cause):
            verifier.enroll(name, takes[0], text, add=True)
        assert name not in [found.name for found in verifier.identify(takes[0], text) if found]


def test_the_system_needs_no_text(base, said, tmp_path):
    names = {
        f"s{v}-{p}-{take}": (f"s{v}", "", soundfile.read(said(v, p))[0])
        for v in range(8)
        for p in range(2)
        for take in range(4)
    }
    write_data_directory(tmp_path, ((name, *rest) for name, rest in names.items()), 8000)
    (tmp_path / "text").unlink()
    kinds = {(True, 0): "TC", (True, 1): "TW", (False, 0): "IC", (False, 1): "IW"}
    lists = {
        "background": [name for name in names if name >= "s3"],
        "enroll": [f"m{v} s{v}-0-0 s{v}-0-1 s{v}-0-2" for v in range(3)],
        "trials": [
            f"m{m} s{v}-{p}-3 {kinds[m == v, p]}"
            for m in range(3)
            for v in range(3)
            for p in (0, 1)
        ],
    }
    for file, lines in lists.items():
        (tmp_path / file).write_text("\n".join(lines))
    where = {"corpus.root": tmp_path, "protocol.dir": tmp_path, "out": tmp_path / "out"}
    settings = base.updated(where | {"system": "passphrase", "model.gaussians": 32})
    by_kind = evaluate(settings)["by_kind"]
    assert by_kind["target, right text"]["text_passed"] == 100
    assert by_kind["target, wrong text"]["text_passed"] == 0

    verifier = Verifier(tmp_path / "store", train(settings))
    verifier.enroll("ana", [said(1), said(1), said(1)])
    assert [verifier.verify("ana", said(1, phrase)).text_ok for phrase in (0, 1)] == [True, False]
    with pytest.raises(InputError, match="only pass-phrases"):
        verifier.enroll("ben", said(1), "one two")
