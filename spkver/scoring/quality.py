"""What moves the scores of all impostors: length, noise, and a shared room or text."""

from collections import Counter
from dataclasses import dataclass
from math import log, log1p

from torch import Tensor

from spkver.language.lexicon import Lexicon, Prompt
from spkver.language.units import in_context
from spkver.serialization import storable

_CLEAR_DB = 27.0  # more clarity makes no difference
_ROOM = (0.03, 0.08)  # the covariance of two signatures: from more than chance, to a whole room
_CHANCE_SKEW, _FAINT_HUM = 0.02, 0.1  # the skew that they share


@storable
@dataclass(frozen=True)
class Quality:
    """Of one recording, or of several together: they add with `+`."""

    seconds: float  # of speech
    clarity: float  # decibels
    signature: Tensor  # of the surroundings, as `frontend.acoustics` gives it
    distance: float  # from the background, as `System.distances` gives it
    sounds: dict[str, int]  # how often each phone is said between each two others

    @classmethod
    def of(cls, acoustics: Tensor, distance: float, prompt: Prompt, lexicon: Lexicon) -> "Quality":
        seconds, clarity = acoustics[:2].tolist()
        sounds = Counter(
            f"{left} {phone} {right}"
            for word in prompt
            for phone, (left, right) in in_context(lexicon.pronunciations(word)[0])
        )
        return cls(seconds, clarity, acoustics[2:], distance, dict(sounds) or {"pass-phrase": 1})

    def __add__(self, other: "Quality") -> "Quality":
        seconds = self.seconds + other.seconds
        share = other.seconds / seconds if seconds else 0
        return Quality(
            seconds,
            self.clarity + share * (other.clarity - self.clarity),
            self.signature.lerp(other.signature.to(self.signature), share),
            self.distance + share * (other.distance - self.distance),
            dict(Counter(self.sounds) + Counter(other.sounds)),
        )


def quality_measures(enrolment: Quality, test: Quality) -> list[float]:
    """The numbers that calibration weighs beside a trial's scores."""
    murkier, clearer = sorted(min(side.clarity, _CLEAR_DB) for side in (enrolment, test))
    enrolled = (enrolment.sounds.get(sound, 0) for sound in test.sounds)
    familiar = sum(n * m / (m + 0.5) for n, m in zip(test.sounds.values(), enrolled, strict=True))
    one, other = enrolment.signature.cpu().numpy(), test.signature.cpu().numpy()
    products = one * other
    ripple, peaks = float(products.mean()), float(products @ (one + other)) / (2 * len(one))
    return [
        log(0.1 + test.seconds),
        log(0.1 + enrolment.seconds),
        familiar / sum(test.sounds.values()),
        min(max(ripple, _ROOM[0]), _ROOM[1]),
        log1p(
            max(0, peaks - _CHANCE_SKEW) / _FAINT_HUM
        ),  # a hum has peaks where a room has notches
        clearer,  # noise or echoes on both sides make any two voices alike
        clearer - murkier,  # and on one side, unlike
        min(enrolment.distance, test.distance),
    ]
