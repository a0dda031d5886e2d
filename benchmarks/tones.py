"""A corpus of synthetic tones, for machines with no speech and no audio library."""

import sys
import wave
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.planted import LEXICON
from spkver.data.kaldi import write_data_directory
from spkver.data.source import Source

RATE = 16000
_PHONES = sorted({phone for (spelling,) in LEXICON.entries.values() for phone in spelling.split()})


class Bands(nn.Module):
    """A small network, to serve as a front-end or to be pooled into an embedding."""

    sample_rate = 8000

    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Conv1d(1, 12, 160, 160)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return self.filters(waveforms[:, None]).square().add(1e-3).log().mT, lengths // 160


def write_corpus(root: Path, speakers: int = 8, phrases: int = 8) -> None:
    """Each phone is a chord, which each speaker tunes and colours in a way of their own."""
    rng = np.random.default_rng(0)
    chords = dict(zip(_PHONES, rng.uniform(200, 3400, (len(_PHONES), 3, 1)), strict=True))
    speech = []
    for speaker in range(speakers):
        tuning, gains = rng.uniform(0.95, 1.05), rng.uniform(0.03, 0.2, 3)
        for take in range(phrases):
            words = np.roll(list(LEXICON.entries), 3 * take)[:4]
            pieces = [np.zeros(RATE // 10)]
            for phone in " ".join(LEXICON.entries[word][0] for word in words).split():
                times = np.arange(rng.integers(RATE // 20, RATE // 10)) / RATE
                pieces.append(gains @ np.sin(2 * np.pi * tuning * chords[phone] * times))
            samples = np.concatenate([*pieces, pieces[0]])
            samples += rng.normal(0, 0.01, len(samples))
            speech.append((f"s{speaker}-{take}", f"s{speaker}", " ".join(words), samples))
    write_data_directory(root, speech, RATE)


def provide_decoder() -> None:
    """Where soundfile is missing, read this corpus's files with the standard library."""

    def decode(source: Source, content: bytes | None = None) -> tuple[np.ndarray, int]:
        with wave.open(source.path) as file:
            samples = np.frombuffer(file.readframes(-1), np.int16)
        return samples[:, None] / np.float32(2**15), RATE

    if not find_spec("soundfile"):
        decoders: Any = SimpleNamespace(decode=decode, sample_rate=lambda path: RATE)
        sys.modules["spkver.data.decoders"] = decoders


def numbers_in(folder: Path) -> Tensor:
    """A run's scores."""
    return torch.from_numpy(np.loadtxt(folder / "scores.txt", usecols=2))
