"""Recordings as checked mono samples. The decoders are imported late, as GPU images lack them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkver.data.distortion import distorted
from spkver.data.source import Source, check_length
from spkver.errors import InputError


class Recording(NamedTuple):
    name: str
    samples: np.ndarray  # mono float32, full scale 1
    rate: int


def read_audio(source: Source | Path | str) -> Recording:
    from spkver.data.decoders import decode

    source = source if isinstance(source, Source) else Source(str(source))
    samples, rate = decode(source)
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
    check_length(name, len(samples) / rate)
    if not np.isfinite(samples).all():
        raise InputError(f"{name}: holds samples that are not finite numbers")
    return recording


def sample_rate(path: str) -> int:
    from spkver.data.decoders import sample_rate

    return sample_rate(path)
