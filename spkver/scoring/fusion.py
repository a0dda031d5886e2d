"""One score from several, with weights learnt on development trials."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from spkver.errors import ShortOfDataError
from spkver.storage import storable

_NEWTON_STEPS = 50


@storable
class Fusion(NamedTuple):
    weights: Tensor  # [systems]
    bias: Tensor  # []

    def __call__(self, scores: Tensor) -> Tensor:
        """From [trials, systems]. A trial that one system cannot judge stays NaN."""
        return scores.double() @ self.weights + self.bias

    def calibrated(self, scores: Tensor, targets: Tensor) -> "Fusion":
        """Scaled and shifted to give log-likelihood ratios."""
        scale, shift = logistic_fusion(self(scores)[:, None], targets)
        return Fusion(scale * self.weights, scale[0] * self.bias + shift)


def sum_fusion(scores: Tensor, targets: Tensor) -> Fusion:
    """The sum of scores [trials, systems], once each system's impostors have mean 0, variance 1."""
    scores, targets = _judged(scores, targets)
    variance, mean = torch.var_mean(scores[~targets], 0, correction=0)
    weights = variance.clamp(min=1e-12).rsqrt()
    return Fusion(weights, -weights @ mean)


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

    weights = inputs.new_zeros(inputs.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = (inputs @ weights).sigmoid()
        curvature = inputs.T * (chances * (1 - chances) / counts) @ inputs
        step = curvature.pinverse(1e-10) @ (inputs.T @ ((wanted - chances) / counts))
        weights = min((weights + step / 4**halved for halved in range(4)), key=loss)
        if step.norm() < 1e-8:
            break
    return Fusion(weights[:-1] / spread, weights[-1] - weights[:-1] @ (centre / spread))


def _judged(scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    judged = scores.isfinite().all(1)
    if targets[judged].all() or not targets[judged].any():
        raise ShortOfDataError("too few development trials could be scored to fuse or calibrate")
    return scores[judged].double(), targets[judged]
