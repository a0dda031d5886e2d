"""Error rates of scored trials. Equal scores are accepted or rejected together."""

from math import log
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus


class Roc(NamedTuple):
    """Error rates, as shares, while the threshold rises past each distinct score."""

    misses: Tensor  # from 0 to 1
    false_accepts: Tensor  # from 1 to 0

    @classmethod
    def of(cls, scores: Tensor, targets: Tensor) -> "Roc":
        """From `scores` [trials], and whether each trial is one of the `targets` [trials]."""
        if scores.isnan().any() or targets.all() or not targets.any():
            raise ValueError("error rates need target and nontarget scores, and no NaN")
        values, ranks = scores.unique(return_inverse=True)
        counts = (ranks[side].bincount(minlength=len(values)) for side in (targets, ~targets))
        return cls.of_counts(*counts)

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

    def min_dcf(self, prior: float = 0.01, miss_cost: float = 10, accept_cost: float = 1) -> float:
        """The least detection cost, over that of deciding without listening."""
        miss, accept = prior * miss_cost, (1 - prior) * accept_cost
        return float((miss * self.misses + accept * self.false_accepts).min()) / min(miss, accept)

    def min_cllr(self) -> float:
        """Cllr after the best monotonic calibration, whose bins are the convex hull's segments."""
        steps = torch.stack([self.misses.diff(), -self.false_accepts.diff()], 1)
        bins: list[list[float]] = []
        for targets, others in steps.tolist():
            while bins and bins[-1][0] * others >= targets * bins[-1][1]:
                merged = bins.pop()
                targets, others = targets + merged[0], others + merged[1]
            bins.append([targets, others])
        shares = steps.new_tensor(bins)
        return float(shares.xlogy(shares / shares.sum(1, keepdim=True)).sum().abs()) / log(4)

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
    costs = softplus(torch.where(targets, -scores, scores).double())
    return float(costs[targets].mean() + costs[~targets].mean()) / log(4)


def summary(scores: Tensor, targets: Tensor) -> dict[str, float]:
    """The figures that a run reports; rates are in percent."""
    roc = Roc.of(scores, targets)
    return {
        "eer": 100 * float(roc.equal_error_rate()),
        "fr_at_1_fa": 100 * float(roc.misses_at(0.01)),
        "min_dcf": roc.min_dcf(),
        "cllr": cllr(scores, targets),
        "min_cllr": roc.min_cllr(),
    }
