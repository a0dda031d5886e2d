"""From the audio that users hold to phrases, and from frames back to seconds."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spkver.data.audio import Recording, checked, read_audio
from spkver.errors import InputError
from spkver.frontend.extraction import extract
from spkver.frontend.features import Features
from spkver.frontend.silence import kept_samples
from spkver.language.lexicon import Prompt
from spkver.recognition.alignment import Span
from spkver.recognition.phrases import Phrases
from spkver.systems.stored import Part

Audio = str | PathLike | np.ndarray | Tensor
"""A file, or samples: integers, or floats at full scale 1, with channels on either axis."""


class Timed(NamedTuple):
    """A word or one of its units."""

    label: str
    start: float  # seconds
    end: float
    parts: list["Timed"]


def recording_of(audio: Audio, rate: int | None, name: str = "the audio") -> Recording:
    if isinstance(audio, str | PathLike):
        return read_audio(str(audio))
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
        samples = samples.mean(int(np.argmin(samples.shape)))
    return checked(Recording(name, samples.astype(np.float32).ravel(), int(rate)))


def phrases_of(
    part: Part, recordings: Sequence[Recording], prompts: Sequence[Prompt], device: torch.device
) -> Phrases:
    return Phrases(Features.of(extract(part.frontend, recordings, device)), prompts)  # type: ignore[arg-type]


def in_seconds(spans: Sequence[Span], part: Part, recording: Recording) -> list[Timed]:
    """The words, at their times in the recording: digital silence has no frames, but takes time."""
    frontend: Any = part.frontend
    kept, step = (
        kept_samples(recording.samples, recording.rate),
        frontend.shift / frontend.sample_rate,
    )

    def timed(span: Span) -> Timed:
        first, last = (
            min(round(own * step * recording.rate), len(kept)) for own in (span.start, span.stop)
        )
        start, end = int(kept[first]) / recording.rate, int(kept[last - 1] + 1) / recording.rate
        return Timed(span.label, round(start, 3), round(end, 3), [timed(own) for own in span.parts])

    return [timed(span) for span in spans if span.label]
