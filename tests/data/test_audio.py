import av
import numpy as np
import pytest
import soundfile

from spkver.data.audio import read_audio, sample_rate
from spkver.data.source import Source
from spkver.errors import InputError

RATE = 16000
TONE = (0.4 * np.sin(np.arange(3 * RATE) ** 1.2 / 50)).astype(np.float32)
FORMATS = [
    *(("WAV", kind) for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW", "ALAW")),
    *(("FLAC", "PCM_16"), ("NIST", "PCM_16"), ("AIFF", "PCM_16"), ("OGG", "VORBIS")),
    *(("MP3", "MPEG_LAYER_III"), ("M4A", "aac")),
]


def write(path, kind, subtype):
    if kind != "M4A":
        return soundfile.write(path, TONE, RATE, subtype, format=kind)
    with av.open(str(path), "w", "ipod", options={"movflags": "faststart"}) as container:
        stream = container.add_stream(subtype, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(TONE[None], "fltp", "mono")
        frame.rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.mark.parametrize(("kind", "subtype"), FORMATS)
def test_the_content_decides_and_truncation_is_named(tmp_path, kind, subtype):
    write(path := tmp_path / "mi canción.RAW", kind, subtype)
    _, samples, rate = read_audio(path)
    assert rate == sample_rate(str(path)) == RATE
    assert np.std(samples[: len(TONE)] - TONE) < 0.03

    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(InputError, match=r"canción\.RAW: .*(truncated|damaged)"):
        read_audio(path)


def test_channels_and_segments(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.c_[TONE, 0 * TONE], RATE, "FLOAT")
    np.testing.assert_array_equal(read_audio(path).samples, TONE / 2)
    np.testing.assert_array_equal(
        read_audio(Source(str(path), 0, 1, 2)).samples, TONE[RATE : 2 * RATE]
    )
    with pytest.raises(InputError, match="no channel 3"):
        read_audio(Source(str(path), 2))
    with pytest.raises(InputError, match="before its segment"):
        read_audio(Source(str(path), None, 1, 9))


@pytest.mark.parametrize(
    ("samples", "cause"),
    [([], "empty"), ([0, np.nan], "not finite"), (np.zeros(301 * 2000), "limit of 300 s")],
)
def test_unusable_samples_are_refused(tmp_path, samples, cause):
    soundfile.write(tmp_path / "a.wav", np.array(samples), 2000, "FLOAT")
    with pytest.raises(InputError, match=cause):
        read_audio(tmp_path / "a.wav")


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty file"), (b"hello" * 99, "not audio")])
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_audio(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("sphere", "plain"),
    [("1pcle_shn", "1pcle"), ("1pcbe_shn", "1pcle"), ("2pcle_shn", "2pcle"), ("2alaw", "2alaw")],
)
def test_sphere_named_wav_is_decoded_exactly(shared, tmp_path, sphere, plain):
    content = (shared / f"formats/sphere/123_{sphere}.sph").read_bytes()
    (path := tmp_path / "62_31_53.wav").write_bytes(content)
    expected = read_audio(shared / f"formats/sphere/123_{plain}.wav")
    np.testing.assert_array_equal(read_audio(path).samples, expected.samples)
    assert sample_rate(str(path)) == expected.rate

    path.write_bytes(content[:-900])
    with pytest.raises(InputError, match="truncated"):
        read_audio(path)
