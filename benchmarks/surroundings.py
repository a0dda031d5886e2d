"""What ordinary recordings hold besides speech. No augmentation in the package makes any of it.

Each function takes samples and a random generator, and returns the changed samples.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter, resample_poly

from benchmarks.harness import CORPORA
from spkver.data.audio import read_audio
from spkver.data.distortion import convolved, mixed

RATE = 8000
type Change = Callable[[np.ndarray, Generator], np.ndarray]


def unchanged(samples: np.ndarray, rng: Generator) -> np.ndarray:
    return samples


def hiss(seconds: float, level: float, rng: Generator) -> np.ndarray:
    return rng.normal(0, level, round(seconds * RATE)).astype(np.float32)


def with_pauses(samples: np.ndarray, rng: Generator) -> np.ndarray:
    level = samples.std() * 10 ** (-rng.uniform(25, 45) / 20)
    return np.concatenate([hiss(3, level, rng), samples, hiss(3, level, rng)])


def beside(sound: Callable[[Generator], np.ndarray], loudness: float) -> Change:
    """Up to half a second before or after the speech, at so many times its peak."""

    def change(samples: np.ndarray, rng: Generator) -> np.ndarray:
        made, faint = sound(rng), samples.std() / 100
        made = made / np.abs(made).max() * min(1, loudness * np.abs(samples).max())
        made = made.astype(np.float32) + hiss(len(made) / RATE, faint, rng)
        parts = [hiss(0.2, faint, rng), made, hiss(rng.uniform(0.05, 0.5), faint, rng), samples]
        return np.concatenate(parts[:: rng.choice([1, -1])])

    return change


def click(rng: Generator) -> np.ndarray:
    times = np.arange(RATE // 8) / RATE
    return rng.normal(size=len(times)) * np.exp(-times / rng.uniform(0.001, 0.02))


def beep(rng: Generator) -> np.ndarray:
    times = np.arange(round(rng.uniform(0.1, 0.5) * RATE)) / RATE
    return np.sin(2 * np.pi * rng.uniform(400, 2000) * times)


def breath(rng: Generator) -> np.ndarray:
    length = round(rng.uniform(0.3, 0.6) * RATE)
    return _resonating(rng.normal(size=length), (600, 1600, 2600), 500) * np.hanning(length)


def um(rng: Generator) -> np.ndarray:
    """Synthetic: a neutral vowel that closes into a hum."""
    length = round(rng.uniform(0.3, 0.55) * RATE)
    cycles = np.cumsum(np.linspace(1, 0.88, length) * rng.uniform(95, 140) / RATE)
    voice = lfilter([1], [1, -0.9], np.diff(cycles // 1, prepend=0) - cycles[0])
    vowel, hum = _resonating(voice, (600, 1200, 2500), 110), _resonating(voice, (270, 1100), 150)
    closed = np.clip(np.linspace(-6, 4, length), 0, 1)
    sound = (1 - closed) * vowel / vowel.std() + closed * hum / hum.std() / 2
    return sound * np.hanning(length) ** 0.3


def _resonating(source: np.ndarray, hertz: tuple[int, ...], width: float) -> np.ndarray:
    radius = np.exp(-np.pi * width / RATE)
    for centre in hertz:
        source = lfilter(
            [1], [1, -2 * radius * np.cos(2 * np.pi * centre / RATE), radius**2], source
        )
    return source


def in_noise(noise: Callable[[int, Generator], np.ndarray], snr_db: float) -> Change:
    return lambda samples, rng: mixed(samples, noise(len(samples), rng), snr_db)


def white(length: int, rng: Generator) -> np.ndarray:
    return rng.normal(size=length)


def pink(length: int, rng: Generator) -> np.ndarray:
    spectrum = np.fft.rfft(rng.normal(size=length))
    return np.fft.irfft(spectrum / np.sqrt(np.arange(len(spectrum)) + 20), length)


def crowd(length: int, rng: Generator) -> np.ndarray:
    """Eight real talkers at once."""
    talk = _arabic_talk()
    return sum(
        talk.take(rng.integers(len(talk)) + np.arange(length), mode="wrap") for _ in range(8)
    )


@cache
def _arabic_talk() -> np.ndarray:
    paths = sorted((CORPORA / "arabic-digits/dataset").rglob("*.flac"))[::13]
    words = (resample_poly(read_audio(path).samples, 1, 2) for path in paths)
    return np.concatenate([word / word.std() for word in words])


def in_room(size: tuple[float, float, float], ringing: float, distance: float) -> Change:
    """By the image method. `ringing` is the seconds that echoes take to fall by 60 dB."""

    @cache
    def response() -> np.ndarray:
        import pyroomacoustics as acoustics

        absorption, order = acoustics.inverse_sabine(ringing, size)
        walls = acoustics.Material(absorption)
        room = acoustics.ShoeBox(size, RATE, materials=walls, max_order=min(order, 40))
        room.add_source([1.1, 1.4, 1.5])
        room.add_microphone([1.1 + 0.8 * distance, 1.4 + 0.6 * distance, 1.3])
        room.compute_rir()
        return room.rir[0][0] / np.linalg.norm(room.rir[0][0])

    return lambda samples, rng: convolved(np.pad(samples, (0, RATE // 4)), response())
