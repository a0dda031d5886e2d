import pickle
import struct

import kaldiio
import numpy as np
import pytest

from spkver.data.kaldi import read_script
from spkver.data.source import Source
from spkver.errors import InputError
from spkver.interchange.kaldi_archives import read_archive, write_archive
from spkver.interchange.scripts import read_features

RANDOM = np.random.default_rng(0)
MATRICES = {name: RANDOM.normal(size=(n, 5)).astype("f4") for name, n in (("007", 20), ("é", 3))}


def listed(script):
    return {name: read_features(source) for name, (source, _) in read_script(script).items()}


def assert_same(found, expected, tolerance):
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=tolerance, rtol=0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "options", [{}, {"text": True}, *({"compression_method": n} for n in (2, 3, 5))]
)
def test_reads_what_kaldiio_writes(tmp_path, dtype, options):
    ark, scp = tmp_path / "a.ark", tmp_path / "a.scp"
    kaldiio.save_ark(
        str(ark), {k: v.astype(dtype) for k, v in MATRICES.items()}, str(scp), **options
    )
    expected = dict(kaldiio.load_ark(str(ark)))
    assert_same(dict(read_archive(ark)), expected, 1e-5)
    assert_same(listed(scp), expected, 1e-5)


@pytest.mark.parametrize("form", ["float", "double", "text", "compressed"])
def test_kaldiio_reads_what_we_write(tmp_path, form):
    scp = write_archive(tmp_path / "my feats.ark", MATRICES.items(), form)
    tolerance = 1e-4 if form == "compressed" else 0
    assert_same(dict(kaldiio.load_scp(str(scp))), MATRICES, tolerance)
    assert_same(listed(scp), MATRICES, tolerance)


@pytest.mark.parametrize("form", ["float", "text", "compressed"])
def test_a_truncated_archive_is_named(tmp_path, form):
    ark = tmp_path / "a.ark"
    write_archive(ark, [("none", np.empty((0, 5))), *MATRICES.items()], form)
    assert not dict(read_archive(ark))["none"].size
    ark.write_bytes(ark.read_bytes()[:-5])
    with pytest.raises(InputError, match=r"a\.ark: truncated"):
        list(read_archive(ark))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PKL" + pickle.dumps(np.ones((2, 2))), "expected a Kaldi matrix"),
        (b"\0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 2**31 - 1), "truncated"),
        (b"\0BFV " + struct.pack("<bif", 4, 1, 1), "expected a Kaldi matrix"),
        (b" [\n 1 2\n 3 ]\n", "different lengths"),
        (b" [\n 1 nan ]\n", "not finite"),
    ],
)
def test_what_is_not_features_is_refused(tmp_path, content, cause):
    (tmp_path / "a.ark").write_bytes(b"a " + content)
    with pytest.raises(InputError, match=cause):
        read_features(Source(str(tmp_path / "a.ark"), offset=2))


@pytest.mark.parametrize("entry", ["touch ran |", "| touch ran", "a.ark:2[0:9]"])
def test_commands_and_ranges_are_refused(tmp_path, entry):
    (tmp_path / "a.scp").write_text(f"a {entry}\n")
    with pytest.raises(InputError, match=r"a\.scp:1: .*never run"):
        read_script(tmp_path / "a.scp")
