"""Error rates of scored trials. Equal scores are accepted or rejected together."""

from math import log
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, softplus


class Cost(NamedTuple):
    """An operating point of the detection cost function."""

    prior: float  # of a target
    miss: float = 1.0
    false_accept: float = 1.0

    @property
    def threshold(self) -> float:
        """The best one for natural-log likelihood ratios."""
        return log((1 - self.prior) * self.false_accept / (self.prior * self.miss))

    def of(self, misses: Tensor, false_accepts: Tensor) -> Tensor:
        """Normalised, so that deciding without listening costs 1."""
        miss, accept = self.prior * self.miss, (1 - self.prior) * self.false_accept
        return (miss * misses + accept * false_accepts) / min(miss, accept)


class Roc(NamedTuple):
    """Error rates, as shares, while the threshold rises past each distinct score."""

    misses: Tensor  # from 0 to 1
    false_accepts: Tensor  # from 1 to 0

    @classmethod
    def of(cls, scores: Tensor, targets: Tensor) -> "Roc":
        """From `scores` [trials], and whether each trial is one of the `targets` [trials]."""
        if scores.isnan().any() or targets.all() or not targets.any():
            raise ValueError("error rates need target and nontarget scores, and no NaN")
        values, flags = scores.detach().cpu().numpy(), targets.cpu().numpy()
        distinct, trials = np.unique(values, return_counts=True)  # NumPy sorts several times faster
        places = np.searchsorted(distinct, np.sort(values[flags]))
        wanted = np.bincount(places, minlength=len(distinct))
        return cls.of_counts(torch.from_numpy(wanted), torch.from_numpy(trials - wanted))

    @classmethod
    def of_counts(cls, targets: Tensor, others: Tensor) -> "Roc":
        """From how many trials of each kind have each score, [..., scores] in rising order."""
        rejected = (pad(counts.double().cumsum(-1), (1, 0)) for counts in (targets, others))
        misses, correct = (count / count[..., -1:] for count in rejected)
        return cls(misses, 1 - correct)

    def equal_error_rate(self) -> Tensor:
        return self._misses_where(self.misses - self.false_accepts)

    def misses_at(self, false_accepts: float = 0.01) -> Tensor:
        """The miss rate at a false-accept rate."""
        return self._misses_where(false_accepts - self.false_accepts)

    def min_dcf(self, prior: float = 0.01, miss_cost: float = 10, accept_cost: float = 1) -> Tensor:
        """The least detection cost, over that of deciding without listening."""
        return Cost(prior, miss_cost, accept_cost).of(self.misses, self.false_accepts).amin(-1)

    def min_cllr(self) -> float:
        """Cllr after the best monotonic calibration, whose bins are the convex hull's segments."""
        bins = torch.stack([self.misses.diff(), -self.false_accepts.diff()], 1)  # targets, others
        while not (rises := bins[:-1, 0] * bins[1:, 1] < bins[1:, 0] * bins[:-1, 1]).all():
            pool = pad(rises.cumsum(0), (1, 0))  # neighbours whose ratio fails to rise are pooled
            bins = bins.new_zeros(int(pool[-1]) + 1, 2).index_add_(0, pool, bins)
        return float(bins.xlogy(bins / bins.sum(1, keepdim=True)).sum().abs()) / log(4)

    def _misses_where(self, rising: Tensor) -> Tensor:
        """Interpolate to where `rising` first reaches zero."""
        after = (rising < -1e-12).sum(-1, keepdim=True).clamp(1, rising.shape[-1] - 1)
        around = torch.cat([after - 1, after], -1)
        (low, high), (fewer, more) = (
            curve.gather(-1, around).unbind(-1) for curve in (rising, self.misses)
        )
        return fewer.lerp(more, (low / (low - high)).where(low != high, 0))


def cllr(scores: Tensor, targets: Tensor) -> float:
    """The cost, in bits, of taking the scores for natural-log likelihood ratios."""
    costs = log_costs(scores, targets)
    return float(costs[targets].mean() + costs[~targets].mean()) / 2


def log_costs(scores: Tensor, targets: Tensor) -> Tensor:
    """Each trial's part in `cllr`."""
    return softplus(torch.where(targets, -scores, scores).double()) / log(2)


def summary(scores: Tensor, targets: Tensor) -> dict[str, float]:
    """The figures that a run reports; rates are in percent."""
    roc = Roc.of(scores, targets)
    return {
        "eer": 100 * float(roc.equal_error_rate()),
        "fr_at_1_fa": 100 * float(roc.misses_at(0.01)),
        "min_dcf": float(roc.min_dcf()),
        "cllr": cllr(scores, targets),
        "min_cllr": roc.min_cllr(),
    }
