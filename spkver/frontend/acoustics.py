"""How a recording was made, whoever speaks in it."""

import numpy as np
import torch
from torch import Tensor

from spkver.frontend.silence import audible, speech_and_clarity

_PAUSE_MS = 50.0
_WINDOW_SECONDS = 0.128  # which gives bins of 7.8 Hz at any sample rate
_BINS = slice(43, 455)  # to 3.5 kHz, from above the lowest harmonics of a voice
_SMOOTHING_BINS = 15


def acoustics(samples: np.ndarray, rate: int) -> Tensor:
    """Seconds of speech, its clarity in decibels, and then the signature of its surroundings."""
    samples = audible(samples, rate, _PAUSE_MS)
    signature = _signature(torch.from_numpy(samples), rate)
    return torch.cat([signature.new_tensor(speech_and_clarity(samples, rate)), signature])


def _signature(samples: Tensor, rate: int) -> Tensor:
    """The fine ripple of the mean log spectrum: a room's resonances, or a hum's harmonics.

    A voice leaves next to none, because its pitch moves.
    """
    size = round(rate * _WINDOW_SECONDS)
    frames = torch.nn.functional.pad(samples, (0, size // 2 + max(0, size - len(samples))))
    frames = frames.unfold(0, size, size // 2) * torch.hann_window(size, device="cpu")
    spectra = torch.fft.rfft(frames)[:, _BINS]
    power = spectra.real**2 + spectra.imag**2
    mean = (power + 1e-10).log().mean(0).unfold(0, _SMOOTHING_BINS, 1)
    return mean[:, _SMOOTHING_BINS // 2] - mean.mean(1)
