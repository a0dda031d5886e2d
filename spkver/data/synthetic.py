"""A corpus of synthetic speech: eSpeak NG's voices reading YOHO-style prompts."""

import ctypes
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter, resample_poly

from spkver.errors import InputError
from spkver.files import write_text
from spkver.language.numbers import ENGLISH_PRONUNCIATIONS

_RATE = 8000
_ENROLMENT, _TESTS = 6, 10
_SYNCHRONOUS, _UTF8, _SPEED, _PITCH = 2, 1, 1, 3  # from eSpeak's speak_lib.h
_Callback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p
)


def synthesize_corpus(root: Path, speakers: int = 90, seed: int = 0) -> None:
    """Write a data directory, and a protocol in `root/protocol` that enrols half the speakers."""
    rng, espeak = np.random.default_rng(seed), _Espeak()
    (root / "audio").mkdir(parents=True, exist_ok=True)
    lines: dict[str, list[str]] = defaultdict(list)
    phrases = {}
    for index, variant in enumerate(rng.permutation(espeak.variants)[:speakers]):
        speaker, speed, pitch = f"s{index:02}", rng.uniform(140, 180), rng.uniform(35, 65)
        phrases[speaker] = [f"{speaker}-{take:02}" for take in range(_ENROLMENT + _TESTS)]
        for name in phrases[speaker]:
            pairs = [f"{tens}{units}" for tens, units in rng.integers((2, 1), 10, (3, 2))]
            mood = rng.uniform(0.85, 1.15, 2)
            voice = espeak.say(", ".join(pairs), f"en-us+{variant}", *(mood * (speed, pitch)))
            soundfile.write(root / f"audio/{name}.wav", _recorded(voice, espeak.rate, rng), _RATE)
            lines["wav.scp"].append(f"{name} audio/{name}.wav")
            lines["text"].append(f"{name} {' '.join(pairs)}")
            lines["utt2spk"].append(f"{name} {speaker}")

    clients = list(phrases)[1::2]
    for speaker, own in phrases.items():
        model = " ".join([speaker, *own[:_ENROLMENT]])
        lines["protocol/enroll" if speaker in clients else "protocol/cohort"].append(model)
        lines["protocol/background"] += [] if speaker in clients else own
    lines["protocol/trials"] = [
        f"{model} {name} {'target' if speaker == model else 'nontarget'}"
        for model in clients
        for speaker in clients
        for name in phrases[speaker][_ENROLMENT:]
    ]
    lines["lexicon.txt"] = [
        f"{word} {phones}" for word, own in ENGLISH_PRONUNCIATIONS.items() for phones in own
    ]
    for name, own in lines.items():
        write_text(root / name, "\n".join(own) + "\n")


def _recorded(voice: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """The voice with pauses around it, through a random room and microphone, in noise."""
    signal = np.pad(resample_poly(voice, _RATE, rate), rng.integers(_RATE // 10, _RATE // 3, 2))
    room = rng.standard_normal(200) * np.exp(-np.arange(200) / 50) * rng.uniform(0.02, 0.2)
    signal += np.convolve(signal, room)[: len(signal)]
    noise = lfilter([1], [1, -rng.uniform(0, 0.9)], rng.standard_normal(len(signal)))
    signal += noise * signal.std() / noise.std() * 10 ** (-rng.uniform(8, 25) / 20)
    return signal * rng.uniform(0.2, 0.9) / np.abs(signal).max()


class _Espeak:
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
