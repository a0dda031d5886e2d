"""eSpeak NG, for its voices and its letter-to-sound rules."""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np

_SYNCHRONOUS, _UTF8, _SPEED, _PITCH, _IPA = 2, 1, 1, 3, 2  # from its speak_lib.h
_Callback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p
)


class _Espeak:
    def __init__(self) -> None:
        import espeakng_loader  # late, as GPU images lack it

        data = Path(espeakng_loader.get_data_path())
        self.variants = sorted(path.name for path in (data / "voices" / "!v").iterdir())
        self.library = ctypes.CDLL(espeakng_loader.get_library_path())
        self.rate = self.library.espeak_Initialize(_SYNCHRONOUS, 0, bytes(data), 0)
        self.pieces: list[bytes] = []
        self.callback = _Callback(self._collect)  # kept, so that it outlives the call below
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

    def phonemes(self, word: str, voice: str) -> list[str]:
        """In the IPA."""
        self.library.espeak_SetVoiceByName(voice.encode())
        self.library.espeak_TextToPhonemes.restype = ctypes.c_char_p
        text = ctypes.pointer(ctypes.c_char_p(word.encode()))
        return (
            self.library.espeak_TextToPhonemes(text, _UTF8, _IPA | ord(" ") << 8).decode().split()
        )

    def _collect(self, samples: ctypes.c_void_p, count: int, _: object) -> int:
        self.pieces.append(ctypes.string_at(samples, 2 * count) if count else b"")
        return 0


espeak = cache(_Espeak)  # the library has one state, so a second would break the first
