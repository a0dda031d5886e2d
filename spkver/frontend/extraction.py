"""Running a front-end over many recordings, in batches of similar length."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchaudio.transforms import Resample

from spkver.batching import budget, padded_batches
from spkver.data.audio import Recording
from spkver.errors import InputError
from spkver.frontend.padding import Padded, unpadded
from spkver.frontend.silence import all_audible

Frontend = Any
"""An `nn.Module` from waveforms [batch, samples] and their lengths to features and theirs.

It has a `sample_rate`, a `shift` in samples from one frame to the next, and the `pause_ms` that it
hears on each side of speech.
"""


@torch.no_grad()
def extract(
    frontend: Frontend,
    recordings: Sequence[Recording],
    device: torch.device,
    keep_on: torch.device | None = None,
    cut: bool = True,
) -> list[Tensor]:
    """Each recording's [frames, dim], by a front-end on `device`. A silent one has no frames.

    Each batch moves to the device that it is to be kept on before the next is made.
    Pauses are `cut` short, unless that has been done.
    """
    done: dict[int, Tensor] = {}
    for rate in sorted({recording.rate for recording in recordings}):
        members = [i for i, recording in enumerate(recordings) if recording.rate == rate]
        if rate < frontend.sample_rate:
            raise InputError(
                f"{recordings[members[0]].name}: {rate} Hz audio is narrower than the model's"
                f" band (frontend.sample_rate={frontend.sample_rate})"
            )
        signals = [recordings[i].samples for i in members]
        signals = all_audible(signals, rate, frontend.pause_ms) if cut else signals
        for batch in padded_batches([(len(s), 1) for s in signals], budget(device) // 64):
            features, lengths = _features(frontend, [signals[i] for i in batch], rate, device)
            phrases = unpadded(features.to(keep_on or device), lengths)
            done.update(zip((members[i] for i in batch), phrases, strict=True))
    return [done[i] for i in range(len(recordings))]


def resampled(waveforms: Tensor, lengths: Tensor, old: int, new: int) -> tuple[Tensor, Tensor]:
    """From one sample rate to another."""
    ratio = Fraction(new, old).limit_denominator(1000)
    lengths = -(-lengths * ratio.numerator // ratio.denominator)
    if ratio == 1:
        return waveforms, lengths
    # cuDNN may run a float32 convolution in TF32, whose rounding is noise only 66 dB down.
    dtype = torch.float32 if waveforms.device.type == "cpu" else torch.float64
    return _resampler(ratio, waveforms.device, dtype)(waveforms.to(dtype)).float(), lengths


def _features(
    frontend: Frontend, signals: list[np.ndarray], rate: int, device: torch.device
) -> Padded:
    padded = np.zeros((len(signals), max(1, *map(len, signals))), np.float32)
    for row, signal in zip(padded, signals, strict=True):
        row[: len(signal)] = signal
    lengths = torch.tensor([len(signal) for signal in signals], device=device)
    waveforms = torch.from_numpy(padded).to(device)
    return frontend(*resampled(waveforms, lengths, rate, frontend.sample_rate))


@lru_cache(maxsize=8)
@torch.inference_mode(False)  # it may outlive such a block, and meet gradients
def _resampler(ratio: Fraction, device: torch.device, dtype: torch.dtype) -> nn.Module:
    with torch.device("cpu"):
        resampler = Resample(
            ratio.denominator, ratio.numerator, "sinc_interp_kaiser", 32, rolloff=0.97, beta=8.0
        )
    return resampler.to(device, dtype)
