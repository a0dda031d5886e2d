"""How sure an error rate is, by resampling speakers: trials that share one are not independent."""

from collections.abc import Callable, Sequence
from math import sqrt
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from spkver.batching import slices
from spkver.evaluation.metrics import Roc, log_costs

REPLICATES = 500
_FEW_TRIALS, _FEW_SPEAKERS = 30, 3


class Key(NamedTuple):
    """The truth about some trials."""

    targets: Tensor  # [trials]
    speakers: Tensor  # [trials, 2], the claimed and the real one, numbered from 0

    @classmethod
    def of(cls, targets: Sequence[bool], speakers: Sequence[tuple[str, str]]) -> "Key":
        number = {name: i for i, name in enumerate(sorted({n for pair in speakers for n in pair}))}
        pairs = torch.tensor([(number[claimed], number[real]) for claimed, real in speakers])
        return cls(torch.tensor(targets), pairs)


class Difference(NamedTuple):
    """Of two systems' EERs on the same trials, in percentage points."""

    points: float
    low: float  # the 95% interval
    high: float
    p_value: float  # two-sided


def interval(
    scores: Tensor, key: Key, rate: Callable[[Roc], Tensor] = Roc.equal_error_rate
) -> tuple[float, float]:
    """The 95% interval of a rate, in percent.

    Resampling shows only errors that were seen. So with few trials or speakers, or with no spread,
    the interval also covers Wilson's for that many observations.
    """
    low, high = _middle(rate(_resampled(scores, key)))
    if _scarce(key) or not low < high:
        least, most = _wilson(float(rate(Roc.of(scores, key.targets))), _observations(key))
        return min(least, low), max(most, high)
    return low, high


def compare(scores: Tensor, others: Tensor, key: Key) -> Difference:
    """A paired test: both systems meet the same resampled speakers."""
    first, second = (Roc.of(system, key.targets).equal_error_rate() for system in (scores, others))
    gaps = _resampled(scores, key).equal_error_rate() - _resampled(others, key).equal_error_rate()
    gaps = gaps[gaps.isfinite()]
    rarer = min(int((gaps <= 0).sum()), int((gaps >= 0).sum()))
    least_p = 2.0 ** (1 - _claimed_speakers(key))  # a sign test's, if all speakers agree
    p_value = min(1, max(least_p, 2 * (rarer + 1) / (len(gaps) + 1)))
    points, (low, high) = 100 * float(first - second), _middle(gaps)
    if _scarce(key):
        one, other = (_wilson(float(rate), _observations(key)) for rate in (first, second))
        low, high = min(one[0] - other[1], low), max(one[1] - other[0], high)
    return Difference(points, low, high, p_value)


def cllr_interval(scores: Tensor, key: Key) -> tuple[float, float]:
    """The 95% interval, in bits."""
    draws, costs, means = _Draws.of(key.speakers), log_costs(scores, key.targets), []
    for side in (key.targets, ~key.targets):
        pairs, pair = key.speakers[side].unique(dim=0, return_inverse=True)
        weights = draws.weights(pairs).double()
        means.append(pair.bincount(costs[side]) @ weights / (pair.bincount().double() @ weights))
    return _middle((means[0] + means[1]) / 200)


def rate_interval(happened: Tensor, speakers: Tensor) -> tuple[float, float]:
    """The 95% interval, in percent, of how often something `happened` [trials].

    `speakers` is as in `Key`. It also covers Wilson's interval with each pair of speakers as one
    trial if those are few, since resampling shows only the voices that were heard.
    """
    pairs, pair = speakers.unique(dim=0, return_inverse=True)
    weights = _Draws.of(speakers).weights(pairs).double()
    counts = (pair.bincount(column.double()) for column in (happened, torch.ones_like(happened)))
    events, trials = (count @ weights for count in counts)
    low, high = _middle(events / trials)
    few = len(speakers.unique()) < _FEW_TRIALS
    least, most = _wilson(float(happened.double().mean()), len(pairs) if few else len(happened))
    return min(least, low), max(most, high)


class _Draws(NamedTuple):
    times: Tensor  # [speakers + 1, REPLICATES], how often each was drawn; then ones

    @classmethod
    def of(cls, speakers: Tensor) -> "_Draws":
        count, generator = int(speakers.max()) + 1, torch.Generator().manual_seed(0)
        draws = torch.randint(count, (count, REPLICATES), generator=generator)
        times = torch.zeros(draws.shape).scatter_add_(0, draws, torch.ones(draws.shape))
        return cls(pad(times, (0, 0, 0, 1), value=1))

    def weights(self, speakers: Tensor) -> Tensor:
        """[trials, REPLICATES]. A trial counts as often as its speakers were drawn, each once."""
        claimed, real = speakers.T
        real = real.where(real != claimed, len(self.times) - 1)
        return self.times.index_select(0, claimed) * self.times.index_select(0, real)


def _claimed_speakers(key: Key) -> int:
    return len(key.speakers[key.targets, 0].unique())


def _observations(key: Key) -> int:
    """The trials of the rarer kind; or the speakers, if they are too few to resample."""
    trials, speakers = int(key.targets.long().bincount().min()), _claimed_speakers(key)
    return min(trials, speakers) if speakers < _FEW_SPEAKERS else trials


def _scarce(key: Key) -> bool:
    return _observations(key) < _FEW_TRIALS


def _wilson(share: float, count: int) -> tuple[float, float]:
    """The score interval of a share of `count` observations, in percent."""
    prior = 1.96**2 / count
    centre, radius = share + prior / 2, sqrt(prior * (share * (1 - share) + prior / 4))
    return max(0, 100 * (centre - radius) / (1 + prior)), min(
        100, 100 * (centre + radius) / (1 + prior)
    )


def _middle(rates: Tensor) -> tuple[float, float]:
    low, high = (100 * rates).nanquantile(rates.new_tensor([0.025, 0.975])).tolist()
    return low, high


def _resampled(scores: Tensor, key: Key) -> Roc:
    """Curves [REPLICATES, points]."""
    draws = _Draws.of(key.speakers)

    # Nothing between two neighbouring target scores needs telling apart.
    steps = scores[key.targets].unique()
    steps = steps[:: -(-len(steps) // 1000)].contiguous()
    bins = torch.searchsorted(steps, scores) + torch.searchsorted(steps, scores, right=True)
    counts = torch.zeros(2 * (2 * len(steps) + 1), REPLICATES)
    for part in slices(len(scores), REPLICATES, 2**18):
        counts.index_add_(0, 2 * bins[part] + key.targets[part], draws.weights(key.speakers[part]))
    return Roc.of_counts(counts[1::2].T, counts[::2].T)
