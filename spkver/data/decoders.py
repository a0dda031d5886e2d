"""Decoding audio, whatever the file's name: by soundfile, which is quick, or else by PyAV."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import SEEK_END, BytesIO
from typing import Any, BinaryIO

import numpy as np
import soundfile

from spkver.data.source import LONGEST_SECONDS, Source, check_length
from spkver.errors import InputError

_UNKNOWN_SIZE = 0x7FFF0000  # programs that stream a WAV declare this many bytes or more
_UNKNOWN_FRAMES = 2**62  # and libsndfile reports as many for a streamed FLAC
_MPEG = (b"ID3", b"\xff")  # libsndfile guesses their length, and writes to stderr
_CONTAINERS = "nistsphere,mov,aac,matroska,amr,mp3,wav,flac,caf"  # none can open a file or a URL
_CODEC_DELAY_SECONDS = 0.3
_SLACK_SECONDS = {"nistsphere": 1e-6, "mp3": 0.03}  # whose headers allow for any delay
_WEBM_TAIL_BYTES = 32  # around the last packet of a whole stream
_TRUNCATED = "truncated; it holds fewer samples than its header says"


def decode(source: Source, content: bytes | None = None) -> tuple[np.ndarray, int]:
    """The source's span of its file, [samples, channels] at full scale 1, and its sample rate.

    With `content`, the source's path is only a name for messages.
    """
    with _opened(source.path, content) as (file, raw):
        if isinstance(file, soundfile.SoundFile):
            return _by_soundfile(file, source)
        return _by_av(file, source, raw)


def sample_rate(path: str) -> int:
    with _opened(path, None) as (file, _):
        return file.samplerate if isinstance(file, soundfile.SoundFile) else file.cctx.sample_rate


@contextmanager
def _opened(path: str, content: bytes | None) -> Iterator[tuple[Any, BinaryIO]]:
    """A `SoundFile` or a PyAV stream, and the bytes under it."""
    try:
        raw = open(path, "rb", buffering=0) if content is None else BytesIO(content)  # noqa: PTH123, SIM115
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    with raw:
        head = raw.read(1024)
        raw.seek(0)
        if not head:
            raise InputError(f"{path}: empty file")
        file = None if head.startswith(_MPEG) else _sound_file(raw)
        if file is None:
            raw.seek(0)
            with _av_stream(raw, path, head) as stream:
                yield stream, raw
            return
        try:
            with file:
                if file.frames < _sphere_samples(head):
                    raise InputError(f"{path}: {_TRUNCATED}")
                yield file, raw
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path}: damaged or truncated ({error.error_string})") from None


def _sound_file(raw: BinaryIO) -> soundfile.SoundFile | None:
    """None unless libsndfile knows both the format and the length."""
    with suppress(soundfile.LibsndfileError):
        file = soundfile.SoundFile(raw if isinstance(raw, BytesIO) else os.dup(raw.fileno()))
        if 0 < file.frames < _UNKNOWN_FRAMES:
            return file
        file.close()
    return None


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


@contextmanager
def _av_stream(raw: BinaryIO, path: str, head: bytes) -> Iterator[Any]:
    import av

    if b"ulaw,embedded-shorten" in head:
        raise InputError(f"{path}: shorten-compressed mu-law is not supported; run sph2pipe on it")
    options = {"format_whitelist": _CONTAINERS}
    try:
        with av.open(raw, "r", options=options) as container:
            if not container.streams.audio or not container.streams.audio[0].cctx:
                raise InputError(f"{path}: holds no sound")
            yield container.streams.audio[0]
    except av.FFmpegError as error:
        raise InputError(f"{path}: damaged, truncated or not audio ({error.strerror})") from None


def _by_av(stream: Any, source: Source, raw: BinaryIO) -> tuple[np.ndarray, int]:
    """Decodes no further than the source's end, or the limit of its length."""
    import av

    rate, floats = stream.cctx.sample_rate, av.AudioResampler("fltp")
    first = round(source.start * rate)
    last = round(min(source.end or np.inf, source.start + LONGEST_SECONDS + 1) * rate)
    pieces, count, read = [np.empty((stream.cctx.channels, 0), np.float32)], 0, 0
    for packet in stream.container.demux(stream):
        read = max(read, (packet.pos or 0) + packet.size)
        for frame in packet.decode():
            pieces += [
                converted.to_ndarray()[:, max(0, first - count) :]
                for converted in floats.resample(frame)
            ]
            count += frame.samples
        if count >= last:
            break
    else:
        if _is_cut_short(stream, count / rate, raw.seek(0, SEEK_END) - read):
            raise InputError(f"{source.path}: {_TRUNCATED}")
    if source.end:
        check_length(source.path, source.end - source.start)
    first, stop = _span(source, rate, count)
    return np.concatenate(pieces, 1).T[: stop - first], rate


def _is_cut_short(stream: Any, seconds: float, unread_bytes: int) -> bool:
    """FFmpeg guesses the length of a bare stream from its bit rate, and that proves nothing."""
    container, kind = stream.container, stream.container.format.name
    if kind in ("aac", "amr", "wav") or (kind == "mp3" and not stream.start_time):
        return False
    if stream.duration:
        stated = stream.duration * stream.time_base
    elif container.duration and len(container.streams) == 1:
        stated = container.duration / 1e6
    else:
        return "webm" in kind and len(container.streams) == 1 and unread_bytes > _WEBM_TAIL_BYTES
    return seconds < stated - _SLACK_SECONDS.get(kind, _CODEC_DELAY_SECONDS)


def _sphere_samples(head: bytes) -> int:
    found = head.startswith(b"NIST") and re.search(rb"sample_count -i (\d+)", head)
    return int(found[1]) if found else 0
