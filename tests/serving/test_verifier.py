import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import resample_poly

from spkver import InputError, Recognizer, Verifier, serialization, train
from spkver.data.audio import read_audio
from spkver.language.lexicon import Lexicon
from spkver.serving import model_files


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
        assert (
            verifier.enroll("bit by bit", *recording, add=index > 0, force=index > 0) == index + 1
        )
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
    assert (status, error) == (2, f"spkver: José 2 is not enrolled in {store}\n")
    assert (store / "speakers").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("name", ["../model", "a/b", "/abs", "..", "", "a\nb", "a\\b", "x" * 300])
def test_a_name_cannot_leave_the_store(store, said, name):
    verifier = Verifier(store)
    for act in (lambda: verifier.enroll(name, *said("s00-00")), lambda: verifier.delete(name)):
        with pytest.raises(InputError, match="cannot be a name"):
            act()


def test_files_that_do_not_belong_are_refused_by_name(store, said, tmp_path):
    with pytest.raises(InputError, match=r"belongs to the model \w+, not \w+ .*english"):
        Verifier(store, model_files.ENGLISH)
    path, test = store / "speakers/alice.safetensors", said("s00-07")
    shutil.copytree(store / "speakers", tmp_path / "english/speakers")
    with pytest.raises(InputError, match="alice was enrolled with the model"):
        Verifier(tmp_path / "english").verify("alice", *test)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"alice\.safetensors: damaged"):
        Verifier(store).verify("alice", *test)
    serialization.save(path, None, spkver="Speaker", format="3")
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
    assert [
        part.settings["system"] for part in (verifier.model.text_checker, *verifier.model.members)
    ] == [
        "hmm_mllr_map",
        "hmm_mllr",
        "gmm_jfa",
    ]
    own, other = (verifier.verify("s00", *said(name)) for name in ("s00-07", "s02-07"))
    assert (own.llr, other.llr, own.threshold) == pytest.approx((1.24, -2.37, 2.47), abs=0.5)
    assert own.text_ok


def test_a_tone_is_rejected_even_if_voice_and_words_would_pass(store):
    verifier, time = Verifier(store), np.arange(12000) / 8000
    verifier._judge.model = verifier.model._replace(least_seconds=0, least_clarity=0)
    verifier.threshold, verifier.model.text["threshold"] = -np.inf, np.inf
    tone = np.sin(5000 * time) * (abs(time - 0.75) < 0.38) / 3 + np.random.default_rng(0).normal(
        0, 1e-3, 12000
    )
    assert (
        verifier.verify("alice", tone, "seven", 8000).reason
        == "the recording does not sound like the text"
    )


def test_a_recording_of_other_words_is_not_enrolled_unless_trusted(store, said):
    verifier, (path, _) = Verifier(store), said("s00-07")
    verifier._judge.listener.check.penalty = (
        1000.0  # this small model tells words apart only weakly
    )
    with pytest.raises(InputError, match="does not seem to say 'one one "):
        verifier.enroll("eve", path, "1" * 12)
    assert verifier.speakers() == ["José 2", "alice"]
    assert verifier.enroll("eve", path, "1" * 12, trust_text=True) == 1


@pytest.mark.parametrize("name", ["राहुल", "สมศักดิ์", "O\u2019Brien", "علی\u200cپور", "𠮷" * 60])
def test_names_of_any_script(store, said, name):
    verifier = Verifier(store)
    verifier.enroll(name, *said("s00-00"))
    assert name in verifier.speakers()
    verifier.delete(name.replace("\u2019", "'"))
    assert verifier.speakers() == ["José 2", "alice"]


def test_bytes_and_open_files_are_audio(store, said):
    verifier, (path, text) = Verifier(store), said("s00-08")
    expected = verifier.verify("alice", path, text)
    with Path(path).open("rb") as file:
        for audio in (file, Path(path).read_bytes(), BytesIO(Path(path).read_bytes())):
            assert verifier.verify("alice", audio, text) == expected
    with pytest.raises(InputError, match=r"the audio: .*not audio"):
        verifier.verify("alice", b"hello" * 99, text)


def test_another_voice_is_added_only_by_force(spkver, store, said):
    verifier, before = Verifier(store), (store / "speakers/alice.safetensors").read_bytes()
    strangers = [said(f"s02-0{i}") for i in (6, 7, 8)]
    for clips in (strangers, [said("s00-07"), said("s00-08"), said("s00-09"), strangers[0]]):
        with pytest.raises(InputError, match="does not sound like alice"):
            verifier.enroll("alice", *zip(*clips, strict=True), add=True)
    assert (store / "speakers/alice.safetensors").read_bytes() == before
    assert verifier.enroll("alice", *said("s00-07"), add=True) == 7
    path, text = strangers[0]
    adding = "enroll", "alice", path, "--text", text, "--store", store, "--add"
    assert [spkver(*adding, *flag)[0] for flag in ([], ["--force"])] == [2, 0]


def test_a_damaged_speaker_stops_no_other(spkver, store, said):
    (store / "speakers/bob.safetensors").write_bytes(b"not a speaker")
    path, text = said("s00-07")
    best, other, damaged = Verifier(store).identify(path, text)
    assert (best.name, best.accepted, other.name) == ("alice", True, "José 2")
    assert (damaged.name, damaged.accepted, damaged.llr) == ("bob", False, None)
    assert "not tried: bob" in spkver("identify", path, "--text", text, "--store", store)[1]


def test_deleting_leaves_nothing_of_a_killed_enrolment(store, said):
    for name in (".tmpA1b2C3", ".carol.0123abcd.partial"):
        shutil.copy(store / "speakers/alice.safetensors", store / "speakers" / name)
    Verifier(store).challenge("alice")
    Verifier(store).delete("alice")
    left = [path.name for folder in ("speakers", "prompts") for path in (store / folder).iterdir()]
    assert left == ["José 2.safetensors"]


def test_a_full_disk_is_one_line_and_loses_nothing(store, said):
    path, text = said("s00-07")
    before = {file: file.read_bytes() for file in (store / "speakers").iterdir()}
    limited = 'ulimit -f 8; trap "" XFSZ; exec "$0" -m spkver "$@"'
    arguments = "enroll", "alice", path, "--text", text, "--store", store, "--overwrite"
    done = subprocess.run(["sh", "-c", limited, sys.executable, *arguments], capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"cannot write" in done.stderr
    assert {file: file.read_bytes() for file in (store / "speakers").iterdir()} == before


def test_a_prompt_serves_once_and_expires(spkver, store, said, monkeypatch):
    (path, text), worker, other_worker = said("s00-07"), Verifier(store), Verifier(store)
    monkeypatch.setattr(Verifier, "prompt", lambda *_: text)
    assert not worker.answer("alice", path)
    worker.challenge("alice")
    with ThreadPoolExecutor(4) as pool:
        assert sum(map(bool, pool.map(other_worker.answer, ["alice"] * 4, [path] * 4))) == 1
    worker.challenge("alice", seconds=0)
    assert "expired" in worker.answer("alice", path).reason
    assert worker.challenge("nobody") == text
    assert not worker.answer("nobody", path)

    assert spkver("prompt", "alice", "--store", store)[1] == f"{text}\n"
    answering = "verify", "alice", path, "--prompted", "--store", store
    assert [spkver(*answering)[0] for _ in range(2)] == [0, 1]


def test_a_threshold_may_be_given(spkver, store, said):
    path, text = said("s00-07")
    llr = Verifier(store).verify("alice", path, text).llr
    assert Verifier(store, threshold=llr - 0.01).verify("alice", path, text)
    claim = "verify", "alice", path, "--text", text, "--store", store
    assert spkver(*claim, "--threshold", llr + 0.01)[0] == 1
    for wrong in ({"threshold": np.nan}, {"threshold": 1.0, "false_accepts": 1.0}):
        with pytest.raises(InputError, match="finite threshold or"):
            Verifier(store, **wrong)


def test_calibration_lets_the_asked_share_of_its_impostors_pass(spkver, store, said, tmp_path):
    labels = {"s00": "Alice", "s02": "José 2", "s04": "s04", "s06": "s06"}
    clips = [(label, *said(f"{s}-{i:02}")) for s, label in labels.items() for i in range(6, 10)]
    rows = "".join(f'{label},{path},"{text}"\n' for label, path, text in clips)
    (listed := tmp_path / "list.csv").write_text(f"speaker,path,text\n{rows}", encoding="utf-8")
    status, _, error = spkver("calibrate", listed, "--store", store)
    assert status == 2
    assert "24 impostor trials, and 1% needs 100" in error

    _, out, _ = spkver("calibrate", listed, "--store", store, "--false-accepts", 25, "--json")
    report, verifier = json.loads(out), Verifier(store)
    assert verifier.threshold == report["threshold"]
    ratios = [
        verifier.verify(name, path, text).llr
        for name in verifier.speakers()
        for label, path, text in clips
        if label.casefold() != name.casefold()
    ]
    assert sorted(ratios)[-6] == pytest.approx(verifier.threshold, abs=0.3)
    impostors = report["impostors"]
    assert impostors["low"] < impostors["percent"] == pytest.approx(500 / 24)
    assert impostors["high"] > 50  # four speakers show little
    assert report["users"]["trials"] == 8


def test_four_speakers_train_a_model_that_enrols(base, corpus, said, tmp_path):
    names = [f"s{speaker:02}-{i:02}" for speaker in (1, 3, 5, 7) for i in range(8)]
    (tmp_path / "background").write_text("\n".join(names))
    settings = base.updated({"protocol.dir": tmp_path, "out": tmp_path, "system": "hmm_map"})
    verifier = Verifier(tmp_path / "store", train(settings))
    assert len(verifier.model.impostors) < 100
    assert verifier.threshold >= verifier.model.impostors.max()
    assert verifier.enroll("alice", *zip(*(said(f"s00-0{i}") for i in range(6)), strict=True)) == 6
    assert not verifier.verify("alice", *said("s02-07"))


def test_a_model_keeps_its_whole_dictionary(base, tmp_path):
    known = Lexicon.built_in().entries
    lines = [f"{word} {phones}" for word in known for phones in known[word]]
    lines += [f"filler{i} W AH N" for i in range(2100)]
    lines += [
        "uno UW N OW",
        "dos T OW S",
        "knights N AY T S",
        "x-ray EH K S R EY",
        "azure AE ZH ER",
    ]
    (tmp_path / "lexicon").write_text("\n".join(lines))
    model = train(base.updated({"corpus.lexicon": tmp_path / "lexicon", "out": tmp_path}))
    lexicon = Verifier(tmp_path / "store", model).lexicon
    assert lexicon.words("Knights, x-ray 2") == ("knights", "x-ray", "two")
    assert lexicon.pronunciations("knights") == [["N", "AY", "T", "S"]]
    assert "azure" not in lexicon  # nobody said its phones
    assert "knight" not in lexicon


def test_a_model_that_would_run_code_needs_trust(spkver, base, said, tmp_path, monkeypatch):
    (tmp_path / "marked.py").write_text(
        "from torch import nn\n"
        "class Bands(nn.Module):\n"
        "    def forward(self, waveforms, lengths):\n"
        "        return waveforms.unfold(1, 80, 80)[..., :8].abs(), lengths // 80\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    model = train(base.updated({"frontend.module": "marked.Bands", "out": tmp_path}))
    monkeypatch.delitem(sys.modules, "marked")
    status, _, error = spkver("recognize", said("s00-00")[0], "--model", model)
    assert (status, "--trust-code" in error, "marked" in sys.modules) == (2, True, False)
    assert spkver("recognize", said("s00-00")[0], "--model", model, "--trust-code")[0] == 0
    assert Verifier(tmp_path / "store", model, trust_code=True).speakers() == []


def test_a_store_of_format_1_is_safe_from_pauses(said):
    verifier, rng = Verifier(Path(__file__).parent / "format1"), np.random.default_rng(0)
    path, text = said("s02-07")
    samples = read_audio(path).samples
    before, after = rng.normal(0, samples[:400].std(), (2, 24000))
    padded = verifier.verify("s00", np.concatenate([before, samples, after]), text, 8000)
    assert padded.llr == pytest.approx(verifier.verify("s00", path, text).llr, abs=0.3)
