"""Running a front-end over many recordings, in batches of similar length."""

from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torchaudio.transforms import Resample

from spkver.batching import budget, padded_batches
from spkver.errors import InputError
from spkver.frontend.mfcc import Mfcc
from spkver.frontend.silence import audible

_RECORDINGS_AT_ONCE = 512


class Recording(NamedTuple):
    name: str
    samples: np.ndarray  # mono, full scale 1
    rate: int


class Features(NamedTuple):
    """The frames of many phrases, without padding."""

    frames: Tensor  # [frames, dim]
    starts: Tensor  # [phrases]
    lengths: Tensor  # [phrases]

    @classmethod
    def of(cls, phrases: Iterable[Tensor]) -> "Features":
        """From each phrase's [frames, dim]."""
        phrases = list(phrases)
        lengths = torch.tensor([len(phrase) for phrase in phrases], device=phrases[0].device)
        return cls(torch.cat(phrases).float(), lengths.cumsum(0) - lengths, lengths)


@torch.no_grad()
def extract(frontend: Mfcc, recordings: Iterable[Recording], device: torch.device) -> Features:
    """Features in the order given. A silent recording has no frames."""
    frontend, pending = frontend.to(device), iter(recordings)
    phrases: list[Tensor] = []
    while group := list(islice(pending, _RECORDINGS_AT_ONCE)):
        done: dict[int, Tensor] = {}
        for rate in sorted({recording.rate for recording in group}):
            members = [i for i, recording in enumerate(group) if recording.rate == rate]
            if rate < frontend.sample_rate:
                raise InputError(
                    f"{group[members[0]].name}: {rate} Hz audio lacks the band of a front-end at"
                    f" {frontend.sample_rate} Hz; set frontend.sample_rate={rate}"
                )
            signals = [audible(group[i].samples, rate) for i in members]
            for batch in padded_batches([(len(s), 1) for s in signals], budget(device) // 32):
                features = _features(frontend, [signals[i] for i in batch], rate, device)
                done.update(zip((members[i] for i in batch), features, strict=True))
        phrases += [done[i] for i in range(len(group))]
    return Features.of(phrases)


def _features(
    frontend: Mfcc, signals: list[np.ndarray], rate: int, device: torch.device
) -> list[Tensor]:
    padded = np.zeros((len(signals), max(1, *map(len, signals))), np.float32)
    for row, signal in zip(padded, signals, strict=True):
        row[: len(signal)] = signal
    ratio = Fraction(frontend.sample_rate, rate).limit_denominator(1000)
    waveforms = _resampler(ratio, device)(torch.from_numpy(padded).to(device))
    lengths = torch.tensor([ceil(len(signal) * ratio) for signal in signals], device=device)
    features, lengths = frontend(waveforms, lengths)
    return [own[:length] for own, length in zip(features, lengths.tolist(), strict=True)]


@lru_cache(maxsize=8)
def _resampler(ratio: Fraction, device: torch.device) -> nn.Module:
    with torch.device("cpu"):
        resampler = Resample(
            ratio.denominator, ratio.numerator, "sinc_interp_kaiser", 32, rolloff=0.97, beta=8.0
        )
    return resampler.to(device)
