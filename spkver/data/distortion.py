"""Other microphones and rooms, simulated."""

import numpy as np

_RIPPLES = 6
_RIPPLE_DB = 4.0
_SNR_DB = (12.0, 36.0)


def distorted(samples: np.ndarray, rate: int, seed: int) -> np.ndarray:
    """Through a random smooth filter, at a random level, in random steady noise."""
    rng, size = np.random.default_rng(seed), 1 << len(samples).bit_length()
    mels = np.log1p(np.linspace(0, rate / 2, 64) / 700)
    orders, bins = np.arange(1, _RIPPLES + 1), np.linspace(0, 63, size // 2 + 1)

    def filtered(signal: np.ndarray, tilt_db: float) -> np.ndarray:
        ripples = rng.normal(0, _RIPPLE_DB / np.sqrt(orders)) @ np.cos(
            np.pi * np.outer(orders, mels / mels[-1])
        )
        gains = np.interp(bins, np.arange(64), 10 ** ((ripples - tilt_db * mels / mels[-1]) / 20))
        return np.fft.irfft(np.fft.rfft(signal, size) * gains.astype(np.float32))[: len(samples)]

    speech = filtered(samples, 0)
    noise = filtered(rng.standard_normal(len(samples), np.float32), rng.uniform(0, 30))
    noise *= speech.std() / max(noise.std(), 1e-9) * 10 ** (-rng.uniform(*_SNR_DB) / 20)
    return (speech + noise) * np.float32(10 ** (rng.uniform(-12, 3) / 20))
