"""Other microphones, rooms, noises and codecs, simulated."""

from io import BytesIO

import numpy as np
from numpy.random import Generator

_RIPPLES = 6
_RIPPLE_DB = 4.0
_SNR_DB = (12.0, 36.0)
_HARSH_SNR_DB = (5.0, 25.0)
_RINGING_SECONDS = (0.15, 0.9)  # until a room's echoes are 60 dB down
_DIRECT_DB = (-8.0, 10.0)  # the direct sound, over all its echoes
_CODEC_RATES = (8000, 16000, 48000)


def distorted(samples: np.ndarray, rate: int, seed: int, harsh: bool = False) -> np.ndarray:
    """Through a random smooth filter, at a random level, in random steady noise.

    A `harsh` channel may have a room, a louder and less steady noise, and a codec.
    """
    rng = np.random.default_rng(seed)
    if harsh:
        return _harshly_distorted(samples, rate, rng)
    speech = _filtered(samples, rate, rng)
    noise = _filtered(rng.standard_normal(len(samples), np.float32), rate, rng, rng.uniform(0, 30))
    return _at_random_level(mixed(speech, noise, rng.uniform(*_SNR_DB)), rng)


def mixed(speech: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    gain = speech.std() / max(noise.std(), 1e-9) * 10 ** (-snr_db / 20)
    return speech + (gain * noise).astype(np.float32)


def convolved(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """As long as the `samples`."""
    size = 1 << (len(samples) + len(response)).bit_length()
    spectrum = np.fft.rfft(samples, size) * np.fft.rfft(response.astype(np.float32), size)
    return np.fft.irfft(spectrum)[: len(samples)]


def _harshly_distorted(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """One seed gives every recording the same kind of noise, but another stretch of it."""
    in_room, noisy, coded = rng.random(3) < (0.5, 0.65, 0.15)
    stretch = np.random.default_rng([int(rng.integers(2**32)), len(samples)])
    heard = _filtered(samples, rate, rng)
    if in_room:
        heard = convolved(heard, _room(rate, rng))
    if noisy:
        kind = rng.choice(["steady", "swelling", "babble", "hum"], p=(0.5, 0.2, 0.2, 0.1))
        noise = stretch.standard_normal(len(samples), np.float32)
        if kind == "hum":  # one random period over and over, as of a motor
            period = rng.standard_normal(round(rate / rng.uniform(40, 400)), np.float32)
            noise = 0.3 * noise + np.resize(period, len(samples))
        noise = _filtered(noise, rate, rng, rng.uniform(0, 30))
        if kind == "swelling":
            noise *= _swell(len(samples), rate, stretch)
        noise = _babble(samples, stretch) if kind == "babble" else noise
        heard = mixed(heard, noise, rng.uniform(*_HARSH_SNR_DB))
    heard *= np.abs(samples).max() / max(np.abs(heard).max(), 1e-9)
    return _at_random_level(_coded(heard, rate, rng) if coded else heard, rng)


def _at_random_level(samples: np.ndarray, rng: Generator) -> np.ndarray:
    return samples * np.float32(10 ** (rng.uniform(-12, 3) / 20))


def _filtered(samples: np.ndarray, rate: int, rng: Generator, tilt_db: float = 0) -> np.ndarray:
    """By gains that ripple along the mel scale, and fall by `tilt_db` over the band."""
    size, orders = 1 << len(samples).bit_length(), np.arange(1, _RIPPLES + 1)
    mels = np.log1p(np.linspace(0, rate / 2, 64) / 700)
    mels /= mels[-1]
    ripples = rng.normal(0, _RIPPLE_DB / np.sqrt(orders)) @ np.cos(np.pi * np.outer(orders, mels))
    bins = np.linspace(0, 63, size // 2 + 1)
    gains = np.interp(bins, np.arange(64), 10 ** ((ripples - tilt_db * mels) / 20))
    return np.fft.irfft(np.fft.rfft(samples, size) * gains.astype(np.float32))[: len(samples)]


def _babble(samples: np.ndarray, rng: Generator) -> np.ndarray:
    """A crowd, made of the speech itself: backwards, and faster or slower."""
    steps, crowd = np.arange(len(samples)), np.zeros_like(samples)
    for speed in rng.choice([0.7, 1.3], 5) * rng.uniform(0.85, 1.15, 5):
        times = (rng.integers(len(samples)) - speed * steps) % len(samples)
        crowd += np.interp(times, steps, samples).astype(np.float32)
    return crowd


def _swell(length: int, rate: int, rng: Generator) -> np.ndarray:
    """Gains that wander, as traffic and clatter do."""
    knots = 2 + round(length / rate * rng.uniform(1, 12))
    decibels = np.interp(np.linspace(0, knots - 1, length), range(knots), rng.normal(0, 6, knots))
    return 10 ** (decibels / 20)


def _room(rate: int, rng: Generator) -> np.ndarray:
    """An impulse response: the direct sound, a few early echoes, and noise that dies away."""
    ringing = rng.uniform(*_RINGING_SECONDS)
    times = np.arange(round(0.8 * ringing * rate)) / rate
    density = np.clip(times / rng.uniform(0.005, 0.06), 0.01, 1) ** 2
    echoes = rng.standard_normal(len(times)) * (rng.random(len(times)) < density) / density**0.5
    echoes = _filtered(echoes * 1000 ** (-times / ringing), rate, rng, rng.uniform(0, 8))
    echoes *= 10 ** (-rng.uniform(*_DIRECT_DB) / 20) / np.linalg.norm(echoes)
    echoes[0] += 1
    return echoes


def _coded(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Through a real encoder at a low bit rate."""
    import soundfile  # late, as GPU images lack it

    codecs = [("WAV", "GSM610", None), ("OGG", "VORBIS", 0.9), ("OGG", "OPUS", 0.97)]
    container, codec, compression = codecs[rng.integers(2 + (rate in _CODEC_RATES))]
    file = BytesIO()
    soundfile.write(file, samples, rate, codec, format=container, compression_level=compression)
    file.seek(0)
    return soundfile.read(file, len(samples), dtype="float32", fill_value=0)[0]
