"""HTK's parameter files."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkver.errors import InputError
from spkver.files import write_bytes
from spkver.interchange.binary import opened, take

BASE_KINDS = {
    **{1: "LPC", 2: "LPREFC", 3: "LPCEPSTRA", 4: "LPDELCEP", 6: "MFCC"},
    **{7: "FBANK", 8: "MELSPEC", 9: "USER", 11: "PLP"},
}
_QUALIFIERS = {letter: 64 << bit for bit, letter in enumerate("ENDACZK0VT")}
_MODULUS = 36897  # of the checksum
_LARGEST = 32767  # of a compressed value
_SCALE_ROWS = 4  # that the scales and offsets of a compressed file count as


class HtkFeatures(NamedTuple):
    frames: np.ndarray  # [frames, dim]
    kind: str = "USER"  # such as MFCC_D_0; _C compresses the file and _K adds a checksum
    shift_ms: float = 10.0

    def as_kind(self, kind: str) -> np.ndarray:
        """The frames for a model that may also want no mean (_Z) and no absolute energy (_N)."""
        have, wanted = (set(qualified.split("_")) - {"C", "K"} for qualified in (self.kind, kind))
        if not have <= wanted <= have | {"Z", "N"}:
            raise InputError(f"{self.kind} features cannot be turned into {kind}")
        frames = self.frames.copy()
        statics = (frames.shape[1] + ("N" in have)) // (1 + len(have & set("DAT")))
        if "Z" in wanted - have and len(frames):
            cepstra = frames[:, : statics - bool(have & {"E", "N"})]
            cepstra -= cepstra.mean(0)
        return np.delete(frames, statics - 1, 1) if "N" in wanted - have else frames


def read_htk(path: Path | str) -> HtkFeatures:
    with opened(path) as file:
        rows, period, width, code = take(file, ">i4,>i4,>u2,>u2", 1).item()
        qualifiers = [letter for letter, bit in _QUALIFIERS.items() if code & bit]
        size = 2 if "C" in qualifiers else 4
        if code % 64 not in BASE_KINDS or "V" in qualifiers or not width or width % size:
            raise ValueError("not continuous features in HTK's big-endian format")
        body = take(file, "u1", rows, width)
        if "K" in qualifiers and take(file, ">u2", 1) != _checksum(body.tobytes()):
            raise ValueError("damaged; its checksum is wrong")
        if "C" in qualifiers:
            scales, offsets = body[:_SCALE_ROWS].reshape(2, 2 * width).view(">f4")
            frames = (body[_SCALE_ROWS:].view(">i2") + offsets) / scales
        else:
            frames = body.view(">f4")
    kind = "_".join([BASE_KINDS[code % 64], *qualifiers])
    return HtkFeatures(frames.astype(np.float32), kind, period / 1e4)


def write_htk(path: Path, features: HtkFeatures) -> None:
    frames, (base, *qualifiers) = features.frames, features.kind.split("_")
    code = {name: number for number, name in BASE_KINDS.items()}[base]
    code += sum(_QUALIFIERS[letter] for letter in qualifiers)
    rows, width, body = len(frames), 4 * frames.shape[1], frames.astype(">f4").tobytes()
    if "C" in qualifiers:
        rows, width, body = rows + _SCALE_ROWS, width // 2, _compressed(frames)
    header = struct.pack(">iiHH", rows, round(features.shift_ms * 1e4), width, code)
    checksum = _checksum(body).to_bytes(2) if "K" in qualifiers else b""
    write_bytes(path, header + body + checksum)


def _compressed(frames: np.ndarray) -> bytes:
    low, high = frames.min(0), frames.max(0)
    scales = 2 * _LARGEST / np.where(high > low, high - low, 1)
    offsets = scales * (high + low) / 2
    codes = np.rint(frames * scales - offsets).clip(-_LARGEST, _LARGEST)
    return np.array([scales, offsets], ">f4").tobytes() + codes.astype(">i2").tobytes()


def _checksum(body: bytes) -> int:
    return int.from_bytes(body) % _MODULUS
