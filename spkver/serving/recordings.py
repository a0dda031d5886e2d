"""From the audio that users hold to phrases, and from frames back to seconds."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spkver.data.audio import Recording, checked, mixed_down, read_audio
from spkver.errors import InputError
from spkver.frontend.extraction import extract
from spkver.frontend.features import Features
from spkver.frontend.silence import kept_samples
from spkver.language.lexicon import Prompt
from spkver.recognition.alignment import Span
from spkver.recognition.phrases import Phrases
from spkver.serving.model_files import StoredSystem

Audio = str | PathLike | bytes | bytearray | memoryview | BinaryIO | np.ndarray | Tensor
"""A file by its path, its bytes or open; or samples, with channels on either axis.

Samples are integers, or floats at full scale 1.
"""


class Timed(NamedTuple):
    """A word or one of its units."""

    label: str
    start: float  # seconds
    end: float
    parts: list["Timed"]


def recording_of(audio: Audio, rate: int | None, name: str = "the audio") -> Recording:
    if isinstance(audio, str | PathLike):
        return read_audio(str(audio))
    content = audio.read() if hasattr(audio, "read") else audio
    if isinstance(content, bytes | bytearray | memoryview):
        return read_audio(name, bytes(content))
    if content is not audio:
        raise InputError(f"{name}: open the file in binary mode, and not for async reading")
    if not rate or rate < 0:
        raise InputError(f"{name}: samples need their rate, as in rate=16000")
    samples: Any = audio.detach().cpu() if isinstance(audio, Tensor) else np.asarray(audio)
    samples = np.asarray(
        samples.float() if getattr(audio, "dtype", 0) is torch.bfloat16 else samples
    )
    if samples.dtype.kind not in "iuf" or samples.ndim not in (1, 2):
        raise InputError(f"{name}: expected numbers, as [samples] or with an axis of channels")
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype if samples.itemsize <= 4 else np.int16)
        samples = (samples - float(limits.min)) / ((limits.max - limits.min + 1) / 2) - 1
    if samples.ndim == 2 and samples.size:
        samples = mixed_down(samples.T if len(samples) <= samples.shape[1] else samples)
    return checked(Recording(name, samples.astype(np.float32).ravel(), int(rate)))


def phrases_of(
    part: StoredSystem,
    recordings: Sequence[Recording],
    prompts: Sequence[Prompt],
    device: torch.device,
) -> Phrases:
    return Phrases(Features.of(extract(part.frontend, recordings, device)), prompts)  # type: ignore[arg-type]


def in_seconds(spans: Sequence[Span], part: StoredSystem, recording: Recording) -> list[Timed]:
    """The words, at their times in the recording, of which the frames leave some out."""
    frontend: Any = part.frontend
    _, samples, rate = recording
    kept = np.flatnonzero(kept_samples(samples, rate, frontend.pause_ms))
    samples_per_frame = rate * frontend.shift / frontend.sample_rate

    def timed(span: Span) -> Timed:
        first = min(round(span.start * samples_per_frame), len(kept) - 1)
        last = min(round(span.stop * samples_per_frame), len(kept)) - 1
        start, end = int(kept[first]) / rate, int(kept[last] + 1) / rate
        return Timed(span.label, round(start, 3), round(end, 3), [*map(timed, span.parts)])

    return [timed(span) for span in spans if span.label]
