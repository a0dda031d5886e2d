import shutil

import numpy as np
import pytest
import soundfile

from spkver.data.kaldi import write_data_directory
from spkver.interchange.kaldi_archives import write_archive

LISTS = {
    "background": "c0\nc1\n",
    "enroll": "a a0\nb b0\n",
    "trials": "a a1 target\na b1 nontarget\n",
}


@pytest.fixture
def root(tmp_path):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (12, 2000))
    names = [f"{speaker}{take}" for speaker in "abc" for take in range(4)]
    speech = ((name, name[0], "26", own) for name, own in zip(names, noise, strict=True))
    write_data_directory(tmp_path, speech, 8000)
    (tmp_path / "fold").mkdir()
    for name, text in LISTS.items():
        (tmp_path / "fold" / name).write_text(text)
    return tmp_path


def append(path, text):
    path.write_text(path.read_text() + text)


def problems(spkver, root, *arguments):
    status, out, _ = spkver("check", *arguments or [root])
    assert status == 1
    return out.replace(f"{root}/", "").splitlines()[:-1]


def test_a_sound_corpus_is_clean(spkver, root):
    assert spkver("check", root) == (0, "no problems in 12 utterances and 1 protocol\n", "")


def test_every_problem_is_listed_at_once(spkver, root):
    audio = sorted((root / "audio").iterdir())
    audio[0].unlink()
    audio[1].write_bytes(audio[1].read_bytes()[:999])
    audio[2].write_text("not sound")
    shutil.copy(audio[3], audio[4])
    soundfile.write(audio[5], np.ones(99) / 2, 16000)
    soundfile.write(audio[6], np.zeros(99), 8000)
    append(root / "wav.scp", "a0 again.wav\nd0 d.wav\ne0 cat e.wav |\n")
    (root / "text").write_text((root / "text").read_text().replace("c3 26", "c3 one три\nf0 1"))
    append(root / "fold/background", "a3\nnothing\n")
    append(root / "fold/trials", "b b0 target\nb a1 target\na a1 target\nz a1 target\n")
    append(root / "fold/trials", "b b1 target один\n")
    expected = [
        "wav.scp:13: a0 is already on line 1",
        "wav.scp:15: expected a recording and its file; commands are never run",
        "wav.scp:14: d0 has no text",
        "wav.scp:14: d0 has no speaker",
        "text:13: f0 has no audio",
        "wav.scp:1: audio/00000.wav: No such file",
        "wav.scp:14: d.wav: No such file",
        "wav.scp:2: audio/00001.wav: truncated",
        "wav.scp:3: audio/00002.wav: damaged, truncated or not audio",
        "wav.scp:5: b0 is the same recording as a3",
        "wav.scp:7: b2 is silent",
        "wav.scp:6: b1 has 16000 Hz audio, but most have 8000 Hz",
        "text:12: not in the lexicon: 'три' (word 2 of c3)",
        "fold/trials:5: this trial is repeated from line 1",
        "fold/trials:6: the model z is not enrolled",
        "fold/background:4: the corpus lacks the audio of nothing",
        "fold/trials:3: models are tested on their own enrolment utterances: b0",
        "fold/background:3: the background list holds evaluation utterances: a3",
        "fold/background:3: the background list holds evaluation speakers: a",
        "fold/trials:4: wrong label; a speaks, and b is a model of b",
        "fold/trials:7: not in the lexicon: 'один'",
    ]
    found = problems(spkver, root)
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected


def test_a_missing_list_hides_nothing_else(spkver, root):
    for name in ("utt2spk", "audio/00003.wav", "fold/enroll"):
        (root / name).unlink()
    (root / "lexicon.txt").touch()
    places = [line.split(": ")[0] for line in problems(spkver, root)]
    assert places == ["utt2spk", "lexicon.txt", "wav.scp:4", "fold/enroll"]


def test_a_manifest_and_a_layout(spkver, root):
    (root / "m.csv").write_text("path,speaker,text\naudio/00000.wav,a,1\nno.wav,a,2\nx.wav,,3\n")
    shutil.rmtree(root / "fold")
    found = problems(spkver, root, root / "m.csv")
    assert found == ["m.csv:4: no speaker", "m.csv:3: no.wav: No such file or directory"]
    (root / "7_ann_0.wav").touch()
    assert problems(spkver, root, root, "--layout", "fsdd") == ["7_ann_0.wav: empty file"]


def test_ready_made_features(spkver, root):
    names = [line.split()[0] for line in (root / "text").read_text().splitlines()]
    matrices = [(name, np.full((5, 3 + (name == "c0")), i + 1)) for i, name in enumerate(names)]
    script = write_archive(root / "feats.ark", matrices[:-1])
    assert problems(spkver, root, root, "--features", script) == [
        "text:12: c3 has no features",
        "feats.scp:9: c0 has features of 4 dimensions, but most have features of 3 dimensions",
    ]


def test_no_such_folder_is_an_error(spkver, root):
    for arguments in ([root / "no"], [root, "--protocol", root / "no"]):
        assert spkver("check", *arguments) == (
            2,
            "",
            f"spkver: {root}/no: no such file or directory\n",
        )


@pytest.mark.parametrize("name", ["an4", "arabic-digits", "fsdd"])
def test_real_corpora_are_clean(spkver, shared, name):
    status, out, _ = spkver("check", shared / "corpora" / name)
    assert (status, out[:11]) == (0, "no problems"), out
