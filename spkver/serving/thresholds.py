"""From impostors' scores to a threshold, and how sure its error rates are."""

from math import ceil, sqrt
from statistics import NormalDist
from typing import NamedTuple

from torch import Tensor

from spkver.evaluation.confidence import Key, rate_interval
from spkver.settings.changes import within

_RAREST = 0.1  # percent, that may be asked of however few trials


def threshold_for(impostors: Tensor, false_accepts: float) -> float:
    """The score that so many percent of the sorted `impostors` pass.

    If they are too few to show that, a normal tail is followed past the highest of them.
    """
    count = len(impostors)
    within("the false-accept rate in percent", false_accepts, min(100 / count, _RAREST), 50)
    if count * false_accepts >= 100:
        return float(impostors[-ceil(count * false_accepts / 100)])
    deviation = float(impostors.std()) if count > 1 else 0.0
    reach = NormalDist().inv_cdf(1 - false_accepts / 100) * (1 + 2 / sqrt(count))
    return max(float(impostors[-1]), float(impostors.mean()) + reach * deviation, 0.0)


class Rate(NamedTuple):
    """How many trials of one kind pass."""

    trials: int
    percent: float
    low: float  # the 95% interval, from resampling speakers
    high: float

    @classmethod
    def of(cls, passed: Tensor, key: Key, among: Tensor) -> "Rate":
        percent = 100 * float(passed[among].double().mean())
        return cls(int(among.sum()), percent, *rate_interval(passed[among], key.speakers[among]))


class Calibrated(NamedTuple):
    threshold: float
    speakers: int
    impostors: Rate
    users: Rate
