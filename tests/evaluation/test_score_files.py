"""`spkver.metrics` and the verbs `metrics` and `fuse`, against sums written out by hand."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression

from spkver import InputError, metrics


def drawn(seed, count=400, gap=2.0):
    rng = np.random.default_rng(seed)
    labels = (np.arange(count) % 4 == 0).astype(int)
    return rng.normal(size=count) + gap * labels, labels


def plain_cllr(ratios, labels):
    misses, alarms = np.logaddexp(0, -ratios[labels == 1]), np.logaddexp(0, ratios[labels == 0])
    return (misses.mean() + alarms.mean()) / 2 / np.log(2)


def plain_dcf(scores, labels, threshold, prior, miss):
    missed = (scores[labels == 1] < threshold).mean()
    accepted = (scores[labels == 0] >= threshold).mean()
    return (prior * miss * missed + (1 - prior) * accepted) / min(prior * miss, 1 - prior)


@given(st.integers(0, 999), st.sampled_from([1, 6]))
def test_costs_agree_with_enumeration(seed, decimals):
    scores, labels = drawn(seed)
    scores = scores.round(decimals)
    for name, prior, miss in (("sre08", 0.01, 10), ("sre10", 0.001, 1), ("voxsrc", 0.05, 1)):
        least = min(plain_dcf(scores, labels, t, prior, miss) for t in (*scores, np.inf))
        bayes = plain_dcf(scores, labels, np.log((1 - prior) / prior / miss), prior, miss)
        assert metrics.min_dcf(scores, labels, name) == pytest.approx(least)
        assert metrics.actual_dcf(scores, labels, name) == pytest.approx(bayes)
    posteriors = IsotonicRegression().fit_transform(scores, labels).clip(1e-15, 1 - 1e-15)
    ratios = np.log(posteriors / (1 - posteriors) * 3)
    assert metrics.cllr(scores, labels) == pytest.approx(plain_cllr(scores, labels))
    assert metrics.min_cllr(scores, labels) == pytest.approx(plain_cllr(ratios, labels), abs=1e-6)


@pytest.mark.skipif(not shutil.which("compute-eer"), reason="Kaldi is not on the PATH")
def test_the_eer_is_kaldis():
    scores, labels = drawn(0, 40000)
    lines = "".join(f"{s} {'non' * (1 - t)}target\n" for s, t in zip(scores, labels, strict=True))
    done = subprocess.run(["compute-eer", "-"], input=lines, text=True, capture_output=True)
    assert metrics.eer(scores, labels) == pytest.approx(float(done.stdout), abs=0.02)


@pytest.mark.parametrize(
    ("scores", "labels"), [([1, 2], [1, 1]), ([1, 2], [1, 2]), ([1], [0, 1]), ([1, np.nan], [0, 1])]
)
def test_what_cannot_be_measured_is_refused(scores, labels):
    with pytest.raises(InputError):
        metrics.measure(scores, labels)


def write(path, values, form="m{0} t{0} {1}\n", head="", shuffled=False):
    lines = [form.format(*pair) for pair in enumerate(values)]
    path.write_bytes((head + "".join(lines[::-1] if shuffled else lines)).encode())
    return path


@pytest.mark.parametrize(
    ("form", "head"),
    [
        ("m{0} t{0} {1}\n", ""),
        ("m{0}\tt{0}\t{1}\r\n\r\n", "\ufeff"),
        ("{1} m{0} t{0}\r", ""),
        ('"m{0}","t{0}",{1}\n', "model,test,value\n"),
    ],
)
def test_files_in_any_order_and_form_give_the_same(spkver, tmp_path, form, head):
    scores, labels = drawn(1)
    listed = write(tmp_path / "scores", scores, form, head, shuffled=True)
    key = write(tmp_path / "key", labels, form, head)
    status, text, _ = spkver("metrics", listed, "--key", key, "--json", "--cost", "sre16")
    expected = metrics.measure(scores, labels, "sre16")
    assert status == 0 and expected.items() <= json.loads(text).items()


def test_each_kind_of_nontarget_has_its_eer(spkver, tmp_path):
    key = write(tmp_path / "key", ["TC", "TC", "TW", "TW", "IC", "IC", "IW", "IW"])
    scores = write(tmp_path / "scores", [2.0, 4.0, 1.0, 3.0, 0.0, 1.0, 5.0, 6.0])
    _, text, _ = spkver("metrics", scores, "--key", key, "--json", "--det", tmp_path / "det.pdf")
    by_kind = {kind: found["eer"] for kind, found in json.loads(text)["by_kind"].items()}
    assert by_kind == {"TW": 50, "IC": 0, "IW": 100}
    assert (tmp_path / "det.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ("m0 t0 1.5\n", "lacks 1 of the trials"),
        ("m1 t1 1.5\nm0 t0 2.5\nm1 t1 0.5\n", "lists a trial twice: m1 t1"),
        ("m0 t0 1.5\nm1 t1 high\n", "scores:2: expected"),
        ("m0 t0 1.5\nm1 t1 nan\n", "m1 t1 is not a number"),
        ("", "expected UTF-8"),
    ],
)
def test_a_bad_file_gets_one_line(spkver, tmp_path, lines, named):
    (tmp_path / "scores").write_text(lines)
    key = write(tmp_path / "key", ["target", "nontarget"])
    status, _, errors = spkver("metrics", tmp_path / "scores", "--key", key)
    assert status == 2 and errors.count("\n") == 1 and named in errors


def test_fusion_finds_the_planted_ratio(spkver, tmp_path):
    """Two independent Gaussian systems, whose log-likelihood ratios are 2x - 2 and x - 0.5."""
    (first, labels), (second, _) = drawn(2, 20000), drawn(3, 20000, gap=1.0)
    files = write(tmp_path / "a", 7 * first), write(tmp_path / "b", second + 3, shuffled=True)
    key, out = write(tmp_path / "key", labels), tmp_path / "fused"
    assert spkver("fuse", *files, "--key", key, "--apply", *files, "--out", out)[0] == 0
    ratios = np.loadtxt(out, usecols=2)
    assert np.abs(ratios - (2 * first + second - 2.5)).mean() < 0.1
    assert spkver("fuse", *files, "--key", key, "--apply", *files, "--out", key)[0] == 2
