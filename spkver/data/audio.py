"""Reading recordings."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from spkver.errors import InputError

_UNKNOWN_SIZE = 0x7FFF0000  # programs that stream a WAV declare this many bytes or more


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """Float32 samples at full scale 1, with channels averaged, and their rate."""
    with _opened(path) as file:
        declared = re.search(r"^data : (\d+) \(should be", file.extra_info, re.MULTILINE)
        samples = file.read(dtype="float32")
        if len(samples) < file.frames or (declared and int(declared[1]) < _UNKNOWN_SIZE):
            raise InputError(f"{path}: truncated; it holds fewer samples than its header says")
        if not np.isfinite(samples).all():
            raise InputError(f"{path}: holds samples that are not finite numbers")
        return samples.mean(1) if samples.ndim > 1 else samples, file.samplerate


def sample_rate(path: Path) -> int:
    with _opened(path) as file:
        return file.samplerate


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        with soundfile.SoundFile(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        cause = f"unreadable audio: {error.error_string}" if path.exists() else "no such file"
        raise InputError(f"{path}: {cause}") from None
