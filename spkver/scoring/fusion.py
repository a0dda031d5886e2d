"""One score from several, with weights learnt on development trials."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from spkver.errors import ShortOfDataError
from spkver.evaluation.metrics import Roc
from spkver.serialization import storable

_NEWTON_STEPS = 50
_LEAST_CLLR = 0.03  # less is no surer a sign of a better system
_USUAL = (0.005, 0.995)  # the quantiles of a measure that bound it
_UPPER = 0.95  # the quantile of impostors' scores that is kept level
_SMOOTHING = 0.1  # of the quantile's loss, in deviations of the scores
_RIDGE_TRIALS = 20.0  # keep the slopes near 0 if trials are few


@storable
class Fusion(NamedTuple):
    weights: Tensor  # [systems], and then one for each measure of quality
    bias: Tensor  # []
    limits: Tensor | None = None  # [2, columns]: a measure counts only within the range it had

    def __call__(self, scores: Tensor) -> Tensor:
        """From [trials, systems]. A trial that one system cannot judge stays NaN."""
        scores = scores.double() if self.limits is None else scores.double().clamp(*self.limits)
        return scores @ self.weights + self.bias

    def calibrated(self, scores: Tensor, targets: Tensor) -> "Fusion":
        """Scaled and shifted to give log-likelihood ratios."""
        scale, shift, _ = logistic_fusion(self(scores)[:, None], targets)
        return self._replace(weights=scale * self.weights, bias=scale[0] * self.bias + shift)

    def levelled(self, scores: Tensor, measures: Tensor, weights: Tensor) -> "Fusion":
        """Less the part of impostors' highest scores that `measures` [trials, measures] predict.

        One threshold then lets as few pass in noise as in quiet. The trials are all impostors',
        and each counts by its weight.
        """
        fused = self(scores)
        judged = fused.isfinite() & measures.isfinite().all(1)
        limits = measures[judged].double().quantile(fused.new_tensor(_USUAL), 0)
        slopes = _upper_quantile_slopes(
            measures[judged].double().clamp(*limits), fused[judged], weights[judged]
        )
        free = fused.new_tensor([-torch.inf, torch.inf])[:, None].expand(-1, len(self.weights))
        return Fusion(torch.cat([self.weights, -slopes]), self.bias, torch.cat([free, limits], 1))


def sum_fusion(scores: Tensor, targets: Tensor) -> Fusion:
    """The sum of scores [trials, systems], once each system's impostors have mean 0, variance 1."""
    scores, targets = _judged(scores, targets)
    variance, mean = torch.var_mean(scores[~targets], 0, correction=0)
    weights = variance.clamp(min=1e-12).rsqrt()
    return Fusion(weights, -weights @ mean)


def merit_fusion(scores: Tensor, targets: Tensor) -> Fusion:
    """That sum, with each system weighted by the inverse square of its least Cllr.

    With a few dozen target trials, this holds on other speakers better than a regression does.
    """
    scores, targets = _judged(scores, targets)
    costs = scores.new_tensor([Roc.of(column, targets).min_cllr() for column in scores.T])
    merits = costs.clamp(min=_LEAST_CLLR) ** -2
    weights = sum_fusion(scores, targets).weights * merits / merits.mean()
    return Fusion(weights, -weights @ scores[~targets].mean(0))


def logistic_fusion(scores: Tensor, targets: Tensor) -> Fusion:
    """The weights of least Cllr, so that fused scores are log-likelihood ratios.

    Each class gets one imagined error, which keeps the weights finite if the classes are apart.
    """
    scores, targets = _judged(scores, targets)
    counts = targets.long().bincount()[targets.long()].double()
    wanted = torch.where(targets, counts + 1, 1) / (counts + 2)
    spread, centre = torch.std_mean(scores, 0)
    spread = spread.clamp(min=1e-12)
    inputs = pad((scores - centre) / spread, (0, 1), value=1)

    def loss(weights: Tensor) -> Tensor:
        return ((softplus(inputs @ weights) - wanted * (inputs @ weights)) / counts).sum()

    def newton_step(weights: Tensor) -> Tensor:
        chances = (inputs @ weights).sigmoid()
        curvature = inputs.T * (chances * (1 - chances) / counts) @ inputs
        return curvature.pinverse(1e-10) @ (inputs.T @ ((wanted - chances) / counts))

    weights = _minimum(loss, newton_step, inputs.new_zeros(inputs.shape[1]))
    return Fusion(weights[:-1] / spread, weights[-1] - weights[:-1] @ (centre / spread))


def _upper_quantile_slopes(inputs: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """Linear quantile regression, by Newton's method on a smoothed pinball loss."""
    spread, centre = torch.std_mean(inputs, 0)
    scale, spread = values.std().clamp(min=1e-12), spread.clamp(min=1e-6)
    inputs, values = pad((inputs - centre) / spread, (0, 1), value=1), values / scale
    weights = weights.double() / weights.mean()
    ridge = pad(torch.full_like(spread, _RIDGE_TRIALS), (0, 1), value=1e-6)

    def loss(slopes: Tensor) -> Tensor:
        over = inputs @ slopes - values
        pinball = softplus(over, 1 / _SMOOTHING) - _UPPER * over
        return weights @ pinball + ridge @ slopes**2 / 2

    def newton_step(slopes: Tensor) -> Tensor:
        below = ((inputs @ slopes - values) / _SMOOTHING).sigmoid()
        curvature = inputs.T * (weights * below * (1 - below) / _SMOOTHING) @ inputs
        gradient = inputs.T @ (weights * (below - _UPPER)) + ridge * slopes
        return -(curvature + ridge.diag()).pinverse(1e-10) @ gradient

    start = pad(values.quantile(_UPPER)[None], (len(spread), 0))
    return _minimum(loss, newton_step, start)[:-1] * scale / spread


def _minimum(loss: Callable, newton_step: Callable, start: Tensor) -> Tensor:
    """Of a convex loss. Each step goes as far as does most good."""
    for _ in range(_NEWTON_STEPS):
        step = newton_step(start)
        start = min((start + step / 4**shortened for shortened in range(4)), key=loss)
        if step.norm() < 1e-8:
            break
    return start


def _judged(scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    judged = scores.isfinite().all(1)
    if targets[judged].all() or not targets[judged].any():
        raise ShortOfDataError("too few development trials could be scored to fuse or calibrate")
    return scores[judged].double(), targets[judged]
