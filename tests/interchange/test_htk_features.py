import numpy as np
import pytest

from spkver.data.kaldi import read_script
from spkver.errors import InputError
from spkver.interchange.htk_features import HtkFeatures, read_htk, write_htk
from spkver.interchange.scripts import read_features, write_htk_files

FRAMES = np.c_[np.random.default_rng(0).normal(size=(9, 3)), np.full(9, 2)].astype("f4")


def test_a_file_of_hcopy_is_written_back_byte_for_byte(shared, tmp_path):
    original = shared / "formats/htk/test.wav.fea_htk.1"
    features = read_htk(original)
    assert (features.frames.shape, *features[1:]) == ((142, 39), "MFCC_D_A_0", 10)
    write_htk(tmp_path / "a", features)
    assert (tmp_path / "a").read_bytes() == original.read_bytes()


def test_compressed_deltas_are_the_slopes_of_the_cepstra(shared):
    frames, kind, _ = read_htk(shared / "formats/htk/voxforge/sample1.mfc")
    assert (frames.shape, kind) == ((980, 26), "MFCC_D_C_K_0")
    c = frames[:, :13]
    slopes = (c[3:-1] - c[1:-3] + 2 * (c[4:] - c[:-4])) / 10
    np.testing.assert_allclose(frames[2:-2, 13:], slopes, atol=1e-3)


@pytest.mark.parametrize("kind", ["USER", "MFCC_K_0", "FBANK_C", "MFCC_E_C_K"])
def test_round_trip_and_truncation(tmp_path, kind):
    write_htk(path := tmp_path / "a", HtkFeatures(FRAMES, kind, 12.5))
    assert read_htk(path)[1:] == (kind, 12.5)
    np.testing.assert_allclose(read_htk(path).frames, FRAMES, atol=1e-4 if "_C" in kind else 0)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="truncated"):
        read_htk(path)


def test_the_checksum_catches_a_changed_byte(tmp_path):
    write_htk(path := tmp_path / "a", HtkFeatures(FRAMES, "USER_K"))
    content = bytearray(path.read_bytes())
    content[30] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="checksum"):
        read_htk(path)


def test_mean_and_absolute_energy_are_removed_for_a_model():
    features = HtkFeatures(np.array([[1.0, 10, 3, 4], [3, 20, 5, 6]]), "MFCC_E_D_C")
    assert features.as_kind("MFCC_E_D_Z").tolist() == [[-1, 10, 3, 4], [1, 20, 5, 6]]
    assert features.as_kind("MFCC_D_N_E").tolist() == [[1, 3, 4], [3, 5, 6]]
    with pytest.raises(InputError, match="cannot be turned into PLP_E_D"):
        features.as_kind("PLP_E_D")


def test_names_stay_inside_the_folder_and_come_back(tmp_path):
    names = ["../../up", "/abs/a.wav", "..", "a\\b", "007", "José=1", "50%2F", "c:d"]
    out = tmp_path / "my out"
    script = write_htk_files(out / "htk.scp", ((name, HtkFeatures(FRAMES)) for name in names))
    assert [own.parent for own in tmp_path.rglob("*.htk")] == [out / "htk"] * len(names)
    assert list(listed := read_script(script)) == names
    assert all(np.array_equal(read_features(own), FRAMES) for own, _ in listed.values())
