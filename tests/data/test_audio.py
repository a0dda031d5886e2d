import re
from io import BytesIO, RawIOBase

import av
import numpy as np
import pytest
import soundfile

from spkver.data.audio import lowest_rate, read_audio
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
    assert rate == lowest_rate([Source(str(path))]) == RATE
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
    assert lowest_rate([Source(str(path))]) == expected.rate

    path.write_bytes(content[:-900])
    with pytest.raises(InputError, match="truncated"):
        read_audio(path)


class Pipe(RawIOBase):
    """An encoder cannot go back in it to write down the length."""

    content = b""

    def writable(self):
        return True

    def write(self, data):
        self.content += data
        return len(data)


def streamed(container, codec):
    with av.open(pipe := Pipe(), "w", container) as file:
        stream = file.add_stream(codec, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(TONE[None], "fltp", "mono")
        frame.rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return pipe.content


@pytest.mark.parametrize(
    ("container", "codec", "cut_shows"),
    [
        ("webm", "libopus", True),
        ("adts", "aac", True),
        ("flac", "flac", True),
        ("mp3", "libmp3lame", False),
        ("wav", "pcm_s16le", False),
    ],
)
def test_streams_that_state_no_length(tmp_path, capfd, container, codec, cut_shows):
    content = streamed(container, codec)
    if container == "wav":
        content = re.sub(rb"(RIFF|data)\xff{4}", lambda found: found[1] + bytes(4), content)
    (path := tmp_path / "upload").write_bytes(content)
    for _, samples, rate in (read_audio(path), read_audio("upload", content)):
        assert len(samples) / rate == pytest.approx(3, abs=0.15)
        assert samples.std() == pytest.approx(TONE.std(), rel=0.1)
    assert len(read_audio(Source(str(path), None, 1, 2)).samples) == rate
    if cut_shows:
        with pytest.raises(InputError, match="truncated"):
            read_audio("upload", content[: len(content) * 4 // 5])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("container", [None, "3gp"])
def test_amr_bare_and_in_3gp(container):
    """PyAV has no encoder for it, but any bits make a frame of 20 ms."""
    rng = np.random.default_rng(0)
    content = b"#!AMR\n" + b"".join(b"\x3c" + rng.bytes(31) for _ in range(100))
    if container:
        with av.open(BytesIO(content)) as bare, av.open(file := BytesIO(), "w", container) as box:
            stream = box.add_stream_from_template(bare.streams.audio[0], opaque=True)
            for packet in (packet for packet in bare.demux() if packet.size):
                packet.stream = stream
                box.mux(packet)
        content = file.getvalue()
    _, samples, rate = read_audio("memo", content)
    assert (len(samples), rate) == (16000, 8000)


def test_channels_in_opposite_phase_do_not_cancel(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.c_[TONE, -TONE / 2], RATE, "FLOAT")
    np.testing.assert_allclose(read_audio(path).samples, 0.75 * TONE, atol=1e-6)
