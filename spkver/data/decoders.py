"""Decoding audio files: by soundfile, and by PyAV for shorten and M4A, which that cannot decode."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import soundfile

from spkver.data.source import LONGEST_SECONDS, Source, check_length
from spkver.errors import InputError

_UNKNOWN_SIZE = 0x7FFF0000  # programs that stream a WAV declare this many bytes or more
_CONTAINERS = "nistsphere,mov,aac,matroska,amr"  # none of which can open another file or a URL
_TRUNCATED = "truncated; it holds fewer samples than its header says"


def decode(source: Source) -> tuple[np.ndarray, int]:
    """The source's span of its file, [samples, channels] at full scale 1, and its sample rate."""
    with _opened(source.path) as file:
        return (_by_soundfile if isinstance(file, soundfile.SoundFile) else _by_av)(file, source)


def sample_rate(path: str) -> int:
    with _opened(path) as file:
        return file.samplerate if isinstance(file, soundfile.SoundFile) else file.cctx.sample_rate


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
    check_length(source.path, stop / rate - source.start)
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

    codec = stream.cctx
    declared = round((stream.duration or 0) * stream.time_base * codec.sample_rate)
    first, stop = _span(source, codec.sample_rate, declared or LONGEST_SECONDS * codec.sample_rate)
    floats = av.AudioResampler("fltp")
    pieces, count = [np.empty((codec.channels, 0), np.float32)], 0
    for frame in stream.container.decode(stream):
        pieces += [own.to_ndarray() for own in floats.resample(frame)]
        if (count := count + frame.samples) > stop:
            break
    slack = 0 if codec.name == "shorten" else 4096  # a lossy codec's delay
    if declared and count < stop - slack:
        raise InputError(f"{source.path}: {_TRUNCATED}")
    check_length(source.path, (stop if declared else count) / codec.sample_rate - source.start)
    return np.concatenate(pieces, 1).T[first:stop], codec.sample_rate


def _sphere_samples(head: bytes) -> int:
    found = head.startswith(b"NIST") and re.search(rb"sample_count -i (\d+)", head)
    return int(found[1]) if found else 0
