"""A corpus of synthetic speech: eSpeak NG's voices reading prompts like YOHO's or BioSec's."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.signal import lfilter, resample_poly

from spkver.data.designs import generate
from spkver.data.kaldi import read_data_directory, write_data_directory
from spkver.files import write_text
from spkver.language.espeak import espeak
from spkver.language.lexicon import Lexicon

RATE = 8000
_TAKES = 16
_VOICES = {"en": "en-us", "es": "es"}


def synthesize_corpus(root: Path, speakers: int = 90, seed: int = 0, language: str = "en") -> None:
    """Write a data directory, and a protocol in `root/protocol` that enrols half the speakers."""
    write_data_directory(root, _speech(speakers, np.random.default_rng(seed), language), RATE)
    entries = Lexicon.built_in(language).entries
    lines = (f"{word} {phones}\n" for word, spellings in entries.items() for phones in spellings)
    write_text(root / "lexicon.txt", "".join(lines))
    generate("fold1", read_data_directory(root), seed).write(root / "protocol")


def _speech(
    speakers: int, rng: np.random.Generator, language: str
) -> Iterator[tuple[str, str, str, np.ndarray]]:
    """Three pairs of digits in English, and eight single digits in Spanish."""
    voices = espeak()
    for index, variant in enumerate(rng.permutation(voices.variants)[:speakers]):
        speaker, speed, pitch = f"s{index:02}", rng.uniform(140, 180), rng.uniform(35, 65)
        for take in range(_TAKES):
            pairs = ", ".join(f"{tens}{units}" for tens, units in rng.integers((2, 1), 10, (3, 2)))
            text = pairs if language == "en" else " ".join(map(str, rng.integers(10, size=8)))
            mood = rng.uniform(0.85, 1.15, 2)
            voice = voices.say(text, f"{_VOICES[language]}+{variant}", *(mood * (speed, pitch)))
            yield f"{speaker}-{take:02}", speaker, text, _recorded(voice, voices.rate, rng)


def _recorded(voice: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """The voice with pauses around it, through a random room and microphone, in noise."""
    signal = np.pad(resample_poly(voice, RATE, rate), rng.integers(RATE // 10, RATE // 3, 2))
    room = rng.standard_normal(200) * np.exp(-np.arange(200) / 50) * rng.uniform(0.02, 0.2)
    signal += np.convolve(signal, room)[: len(signal)]
    noise = lfilter([1], [1, -rng.uniform(0, 0.9)], rng.standard_normal(len(signal)))
    signal += noise * signal.std() / noise.std() * 10 ** (-rng.uniform(8, 25) / 20)
    return signal * rng.uniform(0.2, 0.9) / np.abs(signal).max()
