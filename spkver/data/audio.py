"""Recordings as checked mono samples. The decoders are imported late, as GPU images lack them."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkver.data.distortion import distorted
from spkver.data.source import Source, check_length
from spkver.errors import InputError

_OPPOSED = 0.3  # as a correlation; two unrelated talkers have far less


class Recording(NamedTuple):
    name: str
    samples: np.ndarray  # mono float32, full scale 1
    rate: int


def read_audio(source: Source | Path | str, content: bytes | None = None) -> Recording:
    """From a file, or from its `content`, for which the source is only a name."""
    from spkver.data.decoders import decode

    source = source if isinstance(source, Source) else Source(str(source))
    samples, rate = decode(source, content)
    if (source.channel or 0) >= samples.shape[1]:
        raise InputError(f"{source.path}: has no channel {(source.channel or 0) + 1}")
    samples = mixed_down(samples) if source.channel is None else samples[:, source.channel]
    recording = checked(Recording(source.path, samples, rate))
    if source.rate not in (None, rate):
        from scipy.signal import resample_poly

        samples, rate = resample_poly(samples, source.rate, rate), source.rate or rate
        recording = Recording(source.path, samples, rate)
    if source.distortion is None:
        return recording
    return recording._replace(samples=distorted(samples, rate, *source.distortion))


def mixed_down(samples: np.ndarray) -> np.ndarray:
    """The mean of [samples, channels], with any channel that opposes the loudest turned over."""
    if samples.shape[1] == 1 or not len(samples):
        return samples[:, 0]
    centred = np.nan_to_num(samples - samples.mean(0), posinf=0, neginf=0)
    products = centred.T @ centred
    sizes = np.sqrt(products.diagonal())
    opposed = products[sizes.argmax()] < -_OPPOSED * sizes.max() * sizes
    return samples @ np.where(opposed, -1, 1).astype(samples.dtype) / samples.shape[1]


def checked(recording: Recording) -> Recording:
    name, samples, rate = recording
    if not len(samples):
        raise InputError(f"{name}: empty; it holds no samples")
    check_length(name, len(samples) / rate)
    if not np.isfinite(samples).all():
        raise InputError(f"{name}: holds samples that are not finite numbers")
    return recording


def lowest_rate(sources: Iterable[Source]) -> int:
    from spkver.data.decoders import sample_rate

    files = dict.fromkeys((source.path, source.rate) for source in sources)
    return min(rate or sample_rate(path) for path, rate in files)
