"""Running a front-end over many recordings, in batches of similar length."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torchaudio.transforms import Resample

from spkver.batching import budget, padded_batches
from spkver.errors import InputError
from spkver.frontend.padding import unpadded
from spkver.frontend.silence import audible

if TYPE_CHECKING:  # models must work where soundfile is not installed
    from spkver.data.audio import Recording

Frontend = Any
"""An `nn.Module` from waveforms [batch, samples] and their lengths to features and theirs.

It has a `sample_rate`, and a `shift` in samples from one frame to the next.
"""


@torch.no_grad()
def extract(
    frontend: Frontend, recordings: Sequence["Recording"], device: torch.device
) -> list[Tensor]:
    """Each recording's [frames, dim], by a front-end on `device`. A silent one has no frames."""
    done: dict[int, Tensor] = {}
    for rate in sorted({recording.rate for recording in recordings}):
        members = [i for i, recording in enumerate(recordings) if recording.rate == rate]
        if rate < frontend.sample_rate:
            raise InputError(
                f"{recordings[members[0]].name}: {rate} Hz audio is narrower than the model's"
                f" band (frontend.sample_rate={frontend.sample_rate})"
            )
        signals = [audible(recordings[i].samples, rate) for i in members]
        for batch in padded_batches([(len(s), 1) for s in signals], budget(device) // 64):
            features = _features(frontend, [signals[i] for i in batch], rate, device)
            done.update(zip((members[i] for i in batch), features, strict=True))
    return [done[i] for i in range(len(recordings))]


def resampled(waveforms: Tensor, lengths: Tensor, old: int, new: int) -> tuple[Tensor, Tensor]:
    """From one sample rate to another."""
    ratio = Fraction(new, old).limit_denominator(1000)
    lengths = -(-lengths * ratio.numerator // ratio.denominator)
    return _resampler(ratio, waveforms.device)(waveforms), lengths


def _features(
    frontend: Frontend, signals: list[np.ndarray], rate: int, device: torch.device
) -> list[Tensor]:
    padded = np.zeros((len(signals), max(1, *map(len, signals))), np.float32)
    for row, signal in zip(padded, signals, strict=True):
        row[: len(signal)] = signal
    lengths = torch.tensor([len(signal) for signal in signals], device=device)
    waveforms = torch.from_numpy(padded).to(device)
    return unpadded(*frontend(*resampled(waveforms, lengths, rate, frontend.sample_rate)))


@lru_cache(maxsize=8)
def _resampler(ratio: Fraction, device: torch.device) -> nn.Module:
    with torch.device("cpu"):
        resampler = Resample(
            ratio.denominator, ratio.numerator, "sinc_interp_kaiser", 32, rolloff=0.97, beta=8.0
        )
    return resampler.to(device)
