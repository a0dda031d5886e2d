"""Input that once gave a figure with no meaning, and no word of warning."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from benchmarks import planted
from spkver import InputError, Settings, Verifier, evaluate, train
from spkver.data.kaldi import read_data_directory
from spkver.estimation.growth import split
from spkver.interchange.kaldi_archives import read_archive, write_archive
from spkver.pipeline.export import export_features
from spkver.serving import model_files
from spkver.studies.report import paired
from tests import trees


@pytest.fixture
def copy(base, corpus, tmp_path):
    """A corpus that may be changed, and its settings."""
    root = shutil.copytree(corpus, tmp_path / "corpus")
    where = {"corpus.root": root, "protocol.dir": root / "protocol", "out": tmp_path / "out"}
    return root, base.updated(where)


def silence(root, names):
    known = read_data_directory(root).utterances
    for name in names:
        soundfile.write(known[name].source.path, np.zeros(8000), 8000)


def zero_the_middle(path):
    content = bytearray(path.read_bytes())
    start = (len(content) + 8 + int.from_bytes(content[:8], "little")) // 2
    content[start : start + 512] = bytes(len(content[start : start + 512]))
    path.write_bytes(content)


@pytest.mark.parametrize("cohort", [["s01-00"], ["s01-00", "s03-00"]], ids=["one", "silent"])
def test_z_norm_needs_a_cohort(copy, cohort):
    root, settings = copy
    (root / "protocol/cohort").write_text("".join(f"{name[:3]} {name}\n" for name in cohort))
    silence(root, cohort[1:])
    with pytest.raises(InputError, match="needs speech in two cohort utterances"):
        evaluate(settings.updated({"normalization": "znorm"}))


def test_no_error_rate_comes_of_silent_enrolments(copy):
    root, settings = copy
    enrolled = (root / "protocol/enroll").read_text().split()
    silence(root, [name for name in enrolled if "-" in name])
    with pytest.raises(InputError, match="no target trial could be scored"):
        evaluate(settings)


@pytest.mark.parametrize("system", ["dtw", "hmm_mllr", "hmm_map", "gmm_ubm", "hmm_jfa"])
def test_a_constant_feature_changes_little(base, corpus, tmp_path, system):
    script = export_features(Settings().updated({"corpus.root": corpus, "out": tmp_path}))
    settings = base.updated({"corpus.features": script, "system": system})
    plain, matrices = evaluate(settings)["eer"], list(read_archive(tmp_path / "feats.ark"))
    padded = [(name, np.c_[own, np.full(len(own), 100, own.dtype)]) for name, own in matrices]
    write_archive(tmp_path / "feats.ark", padded)
    assert evaluate(settings)["eer"] == pytest.approx(plain, abs=4)


def test_one_target_trial_shows_next_to_nothing(copy, tmp_path):
    root, settings = copy
    lines = (root / "protocol/trials").read_text().splitlines()
    kept = [own for own in lines if "nontarget" in own or own == "s00 s00-06 target"]
    (root / "protocol/trials").write_text("\n".join(kept))
    low, high = evaluate(settings)["eer_interval"]
    assert low < 1 and high > 75
    evaluate(settings.updated({"system": "dtw", "out": tmp_path / "dtw"}))
    difference = paired(settings.out, tmp_path / "dtw")
    assert difference.p_value == 1 and difference.low < -50 and difference.high > 50


@pytest.mark.parametrize("content", [b"\xff\xfe1\x000\x001\x00 \x00M\x00", b"101 M", None])
def test_the_thesiss_cohort_needs_every_gender(spkver, tmp_path, content):
    root = trees.yoho(tmp_path, 4, sessions=(1, 1), takes=(1, 1), silent=True)
    (root / "SPEAKER.DOC").write_bytes(content) if content else (root / "SPEAKER.DOC").unlink()
    status, _, error = spkver(
        "evaluate", "corpus=yoho", f"corpus.root={root}", "protocol=yoho_tnorm", f"out={root}"
    )
    assert status == 2 and "speaker.doc gives none for" in error


@pytest.mark.parametrize("bad", ["enrollment.utterances=999", "model.gaussians=0"])
def test_a_failed_run_leaves_no_results_and_loses_none(spkver, where, tmp_path, bad):
    command, out = ["evaluate", *where, "model.gaussians=2"], tmp_path / "out"
    assert spkver(*command)[0] == 0
    before = (out / "scores.txt").read_text()
    assert spkver(*command, bad)[0] == spkver(*command, bad)[0] == 2
    assert {path.suffix for path in out.iterdir() if path.is_file()} == {".old"}
    assert (out / "scores.txt.old").read_text() == before
    assert spkver(*command)[0] == 0 and not list(out.glob("*.old"))


def test_zeroed_bytes_in_the_cache_are_computed_again(base, tmp_path):
    settings = base.updated({"cache.dir": tmp_path / "cache", "out": tmp_path})
    evaluate(settings)
    before = np.loadtxt(tmp_path / "scores.txt", usecols=2)
    for path in tmp_path.glob("cache/**/*.safetensors"):
        zero_the_middle(path)
    evaluate(settings)
    assert np.loadtxt(tmp_path / "scores.txt", usecols=2) == pytest.approx(before, abs=1e-4)


@pytest.mark.parametrize("file", ["model.safetensors", "speakers/s00.safetensors"])
@pytest.mark.parametrize("format_", [1, 2])
def test_zeroed_bytes_in_a_store_are_refused(corpus, tmp_path, file, format_):
    store = shutil.copytree(Path(__file__).parents[1] / "serving/format1", tmp_path / "store")
    if format_ == 2:
        kind = model_files.Speaker if "speakers" in file else model_files.Model
        model_files.save(store / file, model_files.load(store / file, kind, "cpu"))
    zero_the_middle(store / file)
    test = read_data_directory(corpus).utterances["s00-07"]
    with pytest.raises(InputError, match="damaged"):
        Verifier(store).verify("s00", test.source.path, test.text)


def test_a_model_is_no_wider_than_its_speech_allows():
    model = planted.random_hmm(2, 3)
    assert split(model, 4096, 20, seed=0).means.shape[2] == model.occupancy.max() // 20 == 50


def test_a_stored_best_scores_as_it_was_evaluated(base, corpus, tmp_path):
    settings = base.updated({"system": "best", "model.gaussians": None, "out": tmp_path})
    evaluate(settings)
    rows = map(str.split, (tmp_path / "scores.txt").read_text().splitlines())
    expected = {name: float(score) for model, name, score in rows if model == "s00"}
    verifier, known = Verifier(tmp_path / "store", train(settings)), read_data_directory(corpus)
    said = {name: (own.source.path, own.text) for name, own in known.utterances.items()}
    verifier.enroll("s00", *zip(*(said[f"s00-0{take}"] for take in range(6)), strict=True))
    for name in ("s00-07", "s02-07", "s04-08"):
        assert verifier.verify("s00", *said[name]).llr == pytest.approx(expected[name], abs=0.2)


@pytest.mark.parametrize("system", ["hmm_mllr", "gmm_ubm"])
def test_pauses_and_clicks_leave_the_scores_of_evaluate(base, corpus, tmp_path, system):
    copy, rng = shutil.copytree(corpus, tmp_path / "corpus"), np.random.default_rng(0)
    for path in sorted(copy.glob("audio/*")):
        samples, rate = soundfile.read(path)
        before, after = rng.normal(0, samples[:400].std(), (2, 3 * rate))
        before[rate] = 0.9
        soundfile.write(path, np.concatenate([before, samples, after]), rate)
    scores = []
    for root in (corpus, copy):
        evaluate(base.updated({"system": system, "corpus.root": root, "out": tmp_path}))
        scores.append(np.loadtxt(tmp_path / "scores.txt", usecols=2))
    assert np.std(scores[0] - scores[1]) < 0.15 * np.std(scores[0])
