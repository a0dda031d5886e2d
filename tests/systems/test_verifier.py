import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import resample_poly

from benchmarks import everyday
from spkver import InputError, Recognizer, Verifier, storage, train
from spkver.data.audio import read_audio
from spkver.data.kaldi import read_data_directory
from spkver.systems import stored


@pytest.fixture(scope="module")
def model(base, tmp_path_factory):
    """Trained on the background list alone, so that the clients are new to it."""
    return train(
        base.updated(
            {
                "system": "fusion",
                "fusion.members": ["hmm_mllr_map", "gmm_jfa"],
                "out": tmp_path_factory.mktemp("model"),
            }
        )
    )


@pytest.fixture(scope="module")
def said(corpus):
    known = read_data_directory(corpus).utterances
    return lambda name: (known[name].source.path, known[name].text)


@pytest.fixture(scope="module")
def enrolled(model, said, tmp_path_factory):
    verifier = Verifier(tmp_path_factory.mktemp("store"), model)
    for name, speaker in (("alice", "s00"), ("José 2", "s02")):
        verifier.enroll(name, *zip(*(said(f"{speaker}-{i:02}") for i in range(6)), strict=True))
    return verifier.store.folder


@pytest.fixture
def store(enrolled, tmp_path):
    return shutil.copytree(enrolled, tmp_path / "store")


def test_both_the_voice_and_the_text_must_match(spkver, store, said, tmp_path):
    (own, text), (other, theirs) = said("s00-07"), said("s02-07")
    status, out, _ = spkver("verify", "alice", own, "--text", text, "--store", store, "--json")
    assert (status, json.loads(out)["accepted"]) == (0, True)
    wrong = text[:-1] + str((int(text[-1]) + 2) % 9 + 1)
    status, out, _ = spkver("verify", "alice", own, "--text", wrong, "--store", store)
    assert (status, out.splitlines()[0]) == (1, "REJECT alice: the text was not said")
    plot = ("--plot", tmp_path / "why.png")
    status, out, _ = spkver("verify", "alice", other, "--text", theirs, "--store", store, *plot)
    assert (status, out.splitlines()[0]) == (1, "REJECT alice: the voice does not match")
    assert plot[1].read_bytes().startswith(b"\x89PNG")
    assert spkver("identify", other, "--text", theirs, "--store", store)[1].startswith(
        "ACCEPT José 2"
    )


def test_paths_arrays_and_tensors_agree(store, said):
    path, text = said("s00-08")
    verifier, samples = Verifier(store), read_audio(path).samples
    expected = verifier.verify("alice", Path(path), text).llr
    forms = (
        samples,
        torch.from_numpy(samples)[None],
        np.c_[samples, samples],
        (samples * 32768).astype(np.int16),
    )
    for form in forms:
        assert verifier.verify("alice", form, text, 8000).llr == pytest.approx(expected, abs=1e-3)
    assert verifier.verify("alice", resample_poly(samples, 6, 1), text, 48000)
    assert verifier.identify(path, text)[0].llr == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="6000 Hz audio is narrower"):
        verifier.verify("alice", samples, text, 6000)


@pytest.mark.parametrize("text", ["35 72 49", "eight"])
def test_it_fails_closed(store, said, text):
    verifier, rng, time = (
        Verifier(store),
        np.random.default_rng(0),
        np.arange(24000) / 8000,
    )
    bursts = np.sin(9 * time).clip(0.01) ** 2
    sounds = [
        0 * time,
        rng.normal(0, 0.1, 24000),
        rng.normal(0, 0.1, 24000) * bursts,
        np.sin(2000 * time) * bursts,
        time[:1],
    ]
    for samples in sounds:
        assert not verifier.verify("alice", samples, text, 8000)
        assert not any(verifier.identify(samples, text, 8000))
    short = verifier.verify("alice", read_audio(said("s00-07")[0]).samples[:4500], "35 72 49", 8000)
    assert (short.llr, short.reason) == (None, "the recording is too short for the text")
    with pytest.raises(InputError, match="not finite"):
        verifier.verify("alice", time * np.nan, text, 8000)


def test_more_recordings_add_up_and_nothing_is_overwritten_in_silence(store, said):
    verifier, recordings = Verifier(store), [said(f"s00-{i:02}") for i in range(6)]
    for index, recording in enumerate(recordings):
        assert verifier.enroll("bit by bit", *recording, add=index > 0) == index + 1
    test = said("s00-09")
    expected = verifier.verify("alice", *test).llr
    assert verifier.verify("bit by bit", *test).llr == pytest.approx(expected, abs=1e-2)
    with pytest.raises(InputError, match="already enrolled"):
        verifier.enroll("alice", *said("s02-00"))
    with pytest.raises(InputError, match="holds no speech"):
        verifier.enroll("alice", np.zeros(9000), "1", 8000, overwrite=True)
    assert verifier.verify("alice", *test).llr == expected
    Verifier(store).enroll("alice", *said("s02-00"), overwrite=True)
    assert not verifier.verify("alice", *test)


def test_speakers_are_listed_and_deleted(spkver, store, said):
    assert spkver("speakers", "--store", store)[1] == "José 2\nalice\n"
    assert spkver("speakers", "--store", store, "--delete", "Jose\u0301 2")[0] == 0
    path, text = said("s02-07")
    status, _, error = spkver("verify", "José 2", path, "--text", text, "--store", store)
    assert (status, error) == (2, f"spkver: José 2 is not enrolled in {store}; it has alice\n")
    assert (store / "speakers").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("name", ["../model", "a/b", "/abs", "..", "", "a\nb", "a\\b", "x" * 300])
def test_a_name_cannot_leave_the_store(store, said, name):
    verifier = Verifier(store)
    for act in (lambda: verifier.enroll(name, *said("s00-00")), lambda: verifier.delete(name)):
        with pytest.raises(InputError, match="cannot be a name"):
            act()


def test_files_that_do_not_belong_are_refused_by_name(store, said, tmp_path):
    with pytest.raises(InputError, match=r"belongs to the model \w+, not \w+ .*english"):
        Verifier(store, stored.ENGLISH)
    path, test = store / "speakers/alice.safetensors", said("s00-07")
    shutil.copytree(store / "speakers", tmp_path / "english/speakers")
    with pytest.raises(InputError, match="alice was enrolled with the model"):
        Verifier(tmp_path / "english").verify("alice", *test)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"alice\.safetensors: damaged"):
        Verifier(store).verify("alice", *test)
    storage.save(path, None, spkver="Speaker", format="3")
    with pytest.raises(InputError, match="has format 3; upgrade"):
        Verifier(store).verify("alice", *test)


def test_stricter_rates_raise_the_threshold_and_prompts_vary(store):
    verifier = Verifier(store)
    assert Verifier(store, false_accepts=20).threshold < verifier.threshold
    with pytest.raises(InputError, match="false-accept rate"):
        Verifier(store, false_accepts=1e-6)
    prompts = {verifier.prompt(8) for _ in range(5)}
    assert [len(own.split()) for own in prompts] == [8] * 5


def test_times_skip_digital_silence(spkver, model, said, tmp_path):
    path, text = said("s00-07")
    recognizer, samples = Recognizer(model), read_audio(path).samples
    plain = recognizer.align(path, text)
    assert (
        recognizer.recognize([path], grammar=f"words:21 21 21,{text.replace(',', '')}")[0].words
        == plain.words
    )
    soundfile.write(padded := tmp_path / "a b.wav", np.pad(samples, 8000), 8000)
    outputs = ("--ctm", tmp_path / "a.ctm", "--textgrid", tmp_path)
    assert spkver("align", padded, "--text", text, "--model", model, *outputs)[0] == 0
    rows = [line.split() for line in (tmp_path / "a.ctm").read_text().splitlines()]
    assert [(own[0], own[4]) for own in rows] == [("a_b", word.label) for word in plain.words]
    assert [float(own[2]) for own in rows] == pytest.approx(
        [word.start + 1 for word in plain.words], abs=0.011
    )

    tiers = (tmp_path / "a b.TextGrid").read_text().split("intervals: size")[1:]
    for tier in tiers:
        lines = tier.split("item [")[0].splitlines()
        times = [float(line.split()[2]) for line in lines if line.startswith(("xmin", "xmax"))]
        assert times[1:-1:2] == times[2::2]
        assert (times[0], times[-1]) == (0, pytest.approx(len(samples) / 8000 + 2))
    assert len(tiers) == 2


def test_systems_that_need_the_recordings_cannot_be_stored(base):
    with pytest.raises(InputError, match="system=dtw needs the recordings"):
        train(base.updated({"system": "dtw"}))


def test_a_store_of_format_1_opens_whole(said):
    """Made once from the synthetic corpus. It must never be made again."""
    verifier = Verifier(Path(__file__).parent / "format1")
    assert verifier.store.read("s00").recordings == 6
    assert [part.settings["system"] for part in verifier.parts] == [
        "hmm_mllr_map",
        "hmm_mllr",
        "gmm_jfa",
    ]
    own, other = (verifier.verify("s00", *said(name)) for name in ("s00-07", "s02-07"))
    assert (own.llr, other.llr, own.threshold) == pytest.approx((1.24, -2.37, 2.47), abs=0.5)
    assert own.text_ok


def test_the_english_model_on_real_voices(shared, tmp_path):
    counts = everyday.decisions(shared / "corpora/fsdd", tmp_path, gap=0.3, draws=1, tests=10)
    assert counts[True, True] >= 0.9 * 60
    assert counts[False, True] <= 0.02 * 300


def test_a_tone_is_rejected_even_if_voice_and_words_would_pass(store):
    verifier, time = Verifier(store), np.arange(12000) / 8000
    verifier.threshold, verifier.model.text["threshold"] = -np.inf, np.inf
    tone = np.sin(5000 * time) * (abs(time - 0.75) < 0.3) / 3 + np.random.default_rng(0).normal(
        0, 1e-3, 12000
    )
    assert (
        verifier.verify("alice", tone, "seven", 8000).reason
        == "the recording does not sound like the text"
    )


def test_a_recording_of_other_words_is_not_enrolled_unless_trusted(store, said):
    verifier, (path, _) = Verifier(store), said("s00-07")
    verifier.model.text["word_penalty"] = 1000.0  # this small model tells words apart only weakly
    with pytest.raises(InputError, match="does not seem to say 'one one "):
        verifier.enroll("eve", path, "1" * 12)
    assert verifier.speakers() == ["José 2", "alice"]
    assert verifier.enroll("eve", path, "1" * 12, trust_text=True) == 1
