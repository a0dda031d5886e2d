"""A corpus of synthetic speech: eSpeak NG's voices reading prompts like YOHO's or BioSec's."""

import ctypes
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.signal import lfilter, resample_poly

from spkver.data.designs import generate
from spkver.data.kaldi import read_data_directory, write_data_directory
from spkver.errors import InputError
from spkver.files import write_text
from spkver.language.lexicon import Lexicon

RATE = 8000
_TAKES = 16
_VOICES = {"en": "en-us", "es": "es"}
_SYNCHRONOUS, _UTF8, _SPEED, _PITCH = 2, 1, 1, 3  # from eSpeak's speak_lib.h
_Callback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p
)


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
    espeak = Espeak()
    for index, variant in enumerate(rng.permutation(espeak.variants)[:speakers]):
        speaker, speed, pitch = f"s{index:02}", rng.uniform(140, 180), rng.uniform(35, 65)
        for take in range(_TAKES):
            pairs = ", ".join(f"{tens}{units}" for tens, units in rng.integers((2, 1), 10, (3, 2)))
            text = pairs if language == "en" else " ".join(map(str, rng.integers(10, size=8)))
            mood = rng.uniform(0.85, 1.15, 2)
            voice = espeak.say(text, f"{_VOICES[language]}+{variant}", *(mood * (speed, pitch)))
            yield f"{speaker}-{take:02}", speaker, text, _recorded(voice, espeak.rate, rng)


def _recorded(voice: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """The voice with pauses around it, through a random room and microphone, in noise."""
    signal = np.pad(resample_poly(voice, RATE, rate), rng.integers(RATE // 10, RATE // 3, 2))
    room = rng.standard_normal(200) * np.exp(-np.arange(200) / 50) * rng.uniform(0.02, 0.2)
    signal += np.convolve(signal, room)[: len(signal)]
    noise = lfilter([1], [1, -rng.uniform(0, 0.9)], rng.standard_normal(len(signal)))
    signal += noise * signal.std() / noise.std() * 10 ** (-rng.uniform(8, 25) / 20)
    return signal * rng.uniform(0.2, 0.9) / np.abs(signal).max()


class Espeak:
    def __init__(self) -> None:
        try:
            import espeakng_loader
        except ImportError:
            raise InputError("the demo needs eSpeak NG: pip install espeakng-loader") from None
        data = Path(espeakng_loader.get_data_path())
        self.variants = sorted(path.name for path in (data / "voices" / "!v").iterdir())
        self.library = ctypes.CDLL(espeakng_loader.get_library_path())
        self.rate = self.library.espeak_Initialize(_SYNCHRONOUS, 0, bytes(data), 0)
        self.pieces: list[bytes] = []
        self.callback = _Callback(self._hear)  # kept, so that it outlives the call below
        self.library.espeak_SetSynthCallback(self.callback)

    def say(self, text: str, voice: str, speed: float, pitch: float) -> np.ndarray:
        self.pieces.clear()
        self.library.espeak_SetVoiceByName(voice.encode())
        self.library.espeak_SetParameter(_SPEED, round(speed), 0)
        self.library.espeak_SetParameter(_PITCH, round(pitch), 0)
        encoded = text.encode()
        size = ctypes.c_size_t(len(encoded) + 1)
        self.library.espeak_Synth(encoded, size, 0, 1, 0, _UTF8, None, None)
        return np.frombuffer(b"".join(self.pieces), np.int16) / 32768

    def _hear(self, samples: ctypes.c_void_p, count: int, _: object) -> int:
        self.pieces.append(ctypes.string_at(samples, 2 * count) if count else b"")
        return 0
