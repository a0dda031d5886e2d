"""Reading recordings: by soundfile, and by PyAV for shorten and M4A, which that cannot decode."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from spkver.data.distortion import distorted
from spkver.errors import InputError

LONGEST_SECONDS = 300
_UNKNOWN_SIZE = 0x7FFF0000  # programs that stream a WAV declare this many bytes or more
_CONTAINERS = "nistsphere,mov,aac,matroska,amr"  # none of which can open another file or a URL
_TRUNCATED = "truncated; it holds fewer samples than its header says"


class Source(NamedTuple):
    """Where an utterance is."""

    path: str
    channel: int | None = None  # from 0; by default, the mean of all
    start: float = 0.0  # seconds
    end: float | None = None
    offset: int | None = None  # for ready-made features: their first byte in the file
    distortion: int | None = None  # the seed of a simulated channel to hear it through


class Recording(NamedTuple):
    name: str
    samples: np.ndarray  # mono float32, full scale 1
    rate: int


def read_audio(source: Source | Path | str) -> Recording:
    source = source if isinstance(source, Source) else Source(str(source))
    with _opened(source.path) as file:
        decode = _by_soundfile if isinstance(file, soundfile.SoundFile) else _by_av
        samples, rate = decode(file, source)
    if (source.channel or 0) >= samples.shape[1]:
        raise InputError(f"{source.path}: has no channel {(source.channel or 0) + 1}")
    mono = source.channel is not None or samples.shape[1] == 1
    samples = samples[:, source.channel or 0] if mono else samples.mean(1)
    recording = checked(Recording(source.path, samples, rate))
    if source.distortion is None:
        return recording
    return recording._replace(samples=distorted(samples, rate, source.distortion))


def checked(recording: Recording) -> Recording:
    name, samples, rate = recording
    if not len(samples):
        raise InputError(f"{name}: empty; it holds no samples")
    _check_length(name, len(samples) / rate)
    if not np.isfinite(samples).all():
        raise InputError(f"{name}: holds samples that are not finite numbers")
    return recording


def sample_rate(path: str) -> int:
    with _opened(path) as file:
        return file.samplerate if isinstance(file, soundfile.SoundFile) else file.rate


def _check_length(name: str, seconds: float) -> None:
    if seconds > LONGEST_SECONDS:
        raise InputError(f"{name}: longer than the limit of {LONGEST_SECONDS} s for one utterance")


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    """A `SoundFile` or a PyAV stream, by the content whatever the extension."""
    try:
        raw = open(path, "rb", buffering=0)  # noqa: PTH123, SIM115
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    with raw:
        head = raw.read(1024)
        raw.seek(0)
        if not head:
            raise InputError(f"{path}: empty file")
        if head[4:8] == b"ftyp" or (head.startswith(b"NIST") and b"shorten" in head):
            yield from _av_stream(raw, path, head)
            return
        try:
            with soundfile.SoundFile(raw.fileno(), closefd=False) as file:
                if (declared := _sphere_samples(head)) and file.frames < declared:
                    raise InputError(f"{path}: {_TRUNCATED}")
                yield file
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path}: damaged or not audio ({error.error_string})") from None


def _by_soundfile(file: soundfile.SoundFile, source: Source) -> tuple[np.ndarray, int]:
    log = file.extra_info
    declared = re.search(r"^ *(?:data|SSND) : (\d+) \(should be", log, re.MULTILINE)
    if (declared and int(declared[1]) < _UNKNOWN_SIZE) or "end-of-stream" in log.lower():
        raise InputError(f"{source.path}: {_TRUNCATED}")
    first, stop = _span(source, file.samplerate, file.frames)
    if first:
        file.seek(first)
    if file.subtype == "PCM_16":  # libsndfile converts these slowly, a few at a time
        whole = np.frombuffer(file.buffer_read(stop - first, "int16"), np.int16)
        samples = np.multiply(whole.reshape(-1, file.channels), 2.0**-15, dtype=np.float32)
    else:
        samples = file.read(stop - first, "float32", True)
    if len(samples) < stop - first:
        raise InputError(f"{source.path}: {_TRUNCATED}")
    return samples, file.samplerate


def _span(source: Source, rate: int, samples: int) -> tuple[int, int]:
    """A segment may overshoot the end by half a second, as in Kaldi."""
    stop = samples if source.end is None else round(source.end * rate)
    if stop > samples + rate / 2 or source.start * rate > samples:
        raise InputError(f"{source.path}: ends at {samples / rate:.2f} s, before its segment does")
    _check_length(source.path, stop / rate - source.start)
    return round(source.start * rate), min(stop, samples)


def _av_stream(raw: Any, path: str, head: bytes) -> Iterator[Any]:
    import av

    if b"ulaw,embedded-shorten" in head:
        raise InputError(f"{path}: shorten-compressed mu-law is not supported; run sph2pipe on it")
    try:
        with av.open(raw, "r", options={"format_whitelist": _CONTAINERS}) as container:
            if not container.streams.audio:
                raise InputError(f"{path}: holds no sound")
            yield container.streams.audio[0]
    except av.FFmpegError as error:
        raise InputError(f"{path}: damaged or truncated ({error.strerror})") from None


def _by_av(stream: Any, source: Source) -> tuple[np.ndarray, int]:
    import av

    declared = round((stream.duration or 0) * stream.time_base * stream.rate)
    first, stop = _span(source, stream.rate, declared or LONGEST_SECONDS * stream.rate)
    floats = av.AudioResampler("fltp")
    pieces, count = [np.empty((stream.channels, 0), np.float32)], 0
    for frame in stream.container.decode(stream):
        pieces += [own.to_ndarray() for own in floats.resample(frame)]
        if (count := count + frame.samples) > stop:
            break
    slack = 0 if stream.codec.name == "shorten" else 4096  # a lossy codec's delay
    if declared and count < stop - slack:
        raise InputError(f"{source.path}: {_TRUNCATED}")
    _check_length(source.path, (stop if declared else count) / stream.rate - source.start)
    return np.concatenate(pieces, 1).T[first:stop], stream.rate


def _sphere_samples(head: bytes) -> int:
    found = head.startswith(b"NIST") and re.search(rb"sample_count -i (\d+)", head)
    return int(found[1]) if found else 0
