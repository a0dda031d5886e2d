"""Where an utterance is, and how long it may be."""

from typing import NamedTuple

from spkver.errors import InputError

LONGEST_SECONDS = 300


class Distortion(NamedTuple):
    """A simulated channel."""

    seed: int
    harsh: bool = False


class Source(NamedTuple):
    path: str
    channel: int | None = None  # from 0; by default, the mean of all
    start: float = 0.0  # seconds
    end: float | None = None
    offset: int | None = None  # for ready-made features: their first byte in the file
    distortion: Distortion | None = None  # to pass it through
    rate: int | None = None  # to resample it to


def check_length(name: str, seconds: float) -> None:
    if seconds > LONGEST_SECONDS:
        raise InputError(f"{name}: longer than the limit of {LONGEST_SECONDS} s for one utterance")
