"""Trials, data directories and corpora as other toolkits and evaluations write them."""

import json
import shutil

import pytest

from spkver import InputError, evaluate
from spkver.data.audio import read_audio
from spkver.data.kaldi import read_data_directory
from spkver.data.pipes import piped_source
from spkver.data.source import Source
from spkver.language.dictionary import by_rules, pronunciations


@pytest.fixture
def copy(corpus, tmp_path):
    return shutil.copytree(corpus, tmp_path / "corpus")


def rows(path):
    return [line.split() for line in path.read_text().splitlines()]


def rewrite(path, lines):
    path.write_text("".join(" ".join(line) + "\n" for line in lines))


def run(base, root, **changes):
    where = {"corpus.root": root, "protocol.dir": root / "protocol", "out": root / "out"}
    return evaluate(base.updated(where | changes)), rows(root / "out/scores.txt")


def test_unlabelled_trials_get_the_same_scores(base, copy):
    _, expected = run(base, copy)
    rewrite(copy / "protocol/trials", [row[:2] for row in rows(copy / "protocol/trials")])
    results, scores = run(base, copy)
    assert scores == expected and "eer" not in results and not (copy / "out/key.txt").exists()


def test_pairs_of_paths_need_no_enrolment_list_and_no_text(base, copy):
    first = {model: name for model, name, *_ in rows(copy / "protocol/enroll")}
    rewrite(copy / "protocol/enroll", first.items())
    expected, _ = run(base, copy, system="gmm_ubm")
    paths, trials = dict(rows(copy / "wav.scp")), rows(copy / "protocol/trials")
    pairs = [[str(int(kind == "target")), paths[first[m]], paths[t]] for m, t, kind in trials]
    rewrite(copy / "protocol/trials", pairs)
    for unneeded in ("protocol/enroll", "text"):
        (copy / unneeded).unlink()
    results, scores = run(base, copy, system="gmm_ubm")
    assert results["eer"] == pytest.approx(expected["eer"])
    assert [row[:2] for row in scores] == [pair[1:] for pair in pairs]
    with pytest.raises(InputError, match="has no text"):
        run(base, copy)


def test_a_wrong_phrase_is_no_impostor_however_it_is_labelled(base, copy):
    texts = {name: words for name, *words in rows(copy / "text")}
    claims = rows(copy / "protocol/trials")
    other = ["11", "22", "33"]
    right = [[m, t, "TC" if kind == "target" else "IC", *texts[t]] for m, t, kind in claims]
    wrong = [[m, t, "TW" if kind == "target" else "IW", *other] for m, t, kind in claims]
    rewrite(copy / "protocol/trials", right + wrong)
    expected, _ = run(base, copy)
    assert len(expected["by_kind"]) == 4
    plain = [[m, t, "non" * (kind != "TC") + "target", *w] for m, t, kind, *w in right + wrong]
    rewrite(copy / "protocol/trials", plain)
    assert run(base, copy)[0]["by_kind"] == expected["by_kind"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("flac -c -d -s a.flac |", Source("a.flac")),
        ("/usr/bin/sox 'a b.mp3' -t wav -r 16k -c 1 - |", Source("a b.mp3", rate=16000)),
        ("sox a.wav -t wav - remix 2 rate 8000 |", Source("a.wav", 1, rate=8000)),
        ("ffmpeg -v 8 -i a.m4a -f wav -acodec pcm_s16le - |", Source("a.m4a")),
        ("sox a.wav -t wav - speed 0.9 |", None),
        ("ffmpeg -i a.m4a -ss 3 -f wav - |", None),
        ("flac -c -d a.flac | sox - -t wav - |", None),
        ("flac -c -d $(date) |", None),
    ],
)
def test_pipes_that_only_decode_are_read(line, expected):
    if expected:
        assert piped_source(line) == expected
    else:
        with pytest.raises(InputError, match="never run"):
            piped_source(line)


def test_kaldis_own_directory(corpus, tmp_path, monkeypatch):
    name, path = rows(corpus / "wav.scp")[0]
    (data := tmp_path / "data/train").mkdir(parents=True)
    shutil.copy(corpus / path, tmp_path / "call.wav")
    rewrite(data / "wav.scp", [["call", "sox call.wav -t wav -r 4000 - |"]])
    rewrite(data / "segments", [[name, "call 0.5 1.0 0"]])
    rewrite(data / "utt2spk", [[name, "s"]])
    monkeypatch.chdir(tmp_path)
    _, samples, rate = read_audio(read_data_directory(data).utterances[name].source)
    assert (len(samples), rate) == (2000, 4000)


def test_check_groups_a_repeated_problem(spkver, copy):
    rewrite(copy / "text", rows(copy / "text")[40:])
    short, whole = (spkver("check", copy, *option)[1] for option in ([], ["--all"]))
    assert whole.count("has no text") >= 40 > 10 > short.count("has no text")


def test_english_needs_no_lexicon(base, copy):
    assert pronunciations("password") == ["P AE S W ER D"]
    assert pronunciations("blick") != [] and by_rules("sprocket") == "S P R AA K IH T"
    (copy / "lexicon.txt").unlink(missing_ok=True)
    (first, *rest) = rows(copy / "text")
    rewrite(copy / "text", [[first[0], "my zorblat"], *rest])
    assert run(base, copy)[0]["eer"] < 30


def recordings(corpus, root, place, raw=False):
    """Three speakers of two sessions, as files at `place`."""
    paths = dict(rows(corpus / "wav.scp"))
    for speaker in range(3):
        for session in range(2):
            (path := root / place.format(speaker, session)).parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_bytes((corpus / paths[f"s0{speaker}-0{session}"]).read_bytes()[44 * raw :])


@pytest.mark.parametrize(
    ("name", "place", "lists", "protocol"),
    [
        ("rsr2015", "sph/male/m00{0}/m00{0}_0{1}_001.sph", "key/part1/{0}/male.{0}", "part1/male"),
        ("reddots", "pcm/m000{0}/2015010{1}_m000{0}_31.pcm", "ndx/m_part_01.{0}", "m_part_01"),
    ],
)
def test_published_lists_become_protocols(spkver, corpus, tmp_path, name, place, lists, protocol):
    recordings(corpus, tmp_path, place, name == "reddots")
    claims = f"a,{place.format(0, 1)},Y,N,N,N\na,{place.format(1, 1)},N,N,Y,N\n"
    for kind, text in {"trn": f"a {place.format(0, 0)}\n", "ndx": claims}.items():
        (path := tmp_path / lists.format(kind)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    out = tmp_path / "laid"
    assert spkver("prepare", name, tmp_path, "--to", out)[0] == 0
    assert [row[2] for row in rows(out / protocol / "trials")] == ["TC", "IC"]
    where = f"corpus.root={out}", f"protocol.dir={out / protocol}", f"out={out}/run"
    assert spkver("evaluate", *where, "system=gmm_ubm", "model.gaussians=4")[0] == 0
    assert json.loads((out / "run/results.json").read_text())["trials"] == {
        "target": 1,
        "nontarget": 1,
    }


def test_sdsv_becomes_a_blind_protocol(spkver, corpus, tmp_path):
    for folder in ("train", "enrollment", "evaluation"):
        recordings(corpus, tmp_path, f"wav/{folder}/{folder}{{0}}{{1}}.wav")
    (docs := tmp_path / "docs").mkdir()
    (docs / "train_labels.txt").write_text("file speaker phrase\ntrain20 spk2 01\n")
    (docs / "model_enrollment.txt").write_text("model phrase file\nmodel0 01 enrollment00\n")
    (docs / "trials.txt").write_text("model file\nmodel0 evaluation01\nmodel0 evaluation11\n")
    out = tmp_path / "laid"
    assert spkver("prepare", "sdsv", tmp_path, "--to", out)[0] == 0
    where = f"corpus.root={out}", f"protocol.dir={out}/task1", f"out={out}/run"
    assert spkver("evaluate", *where, "system=gmm_ubm", "model.gaussians=4")[0] == 0
    assert [row[1] for row in rows(out / "run/scores.txt")] == ["evaluation01", "evaluation11"]
