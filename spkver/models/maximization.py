"""The M-step of diagonal mixtures, which EM, Baum-Welch and MAP share."""

from collections.abc import Collection
from typing import Protocol

import torch
from torch import Tensor

from spkver.kernels import Moments

FEWEST_FRAMES = 3.0
"""With fewer, maximum likelihood leaves a Gaussian or a state as it was."""

_LEAST_WEIGHT = 1e-5


class Mixtures(Protocol):
    log_weights: Tensor
    means: Tensor
    variances: Tensor


def maximised(
    old: Mixtures,
    moments: Moments,
    floor: Tensor,
    parameters: Collection[str] = ("means", "variances", "weights"),
    tau: float = 0.0,
) -> dict[str, Tensor]:
    """The likeliest `parameters` [speakers, pdfs, mixtures, ...], by a model's names for them.

    Each Gaussian's frames are joined by `tau` more that are drawn from the old one. No variance
    falls below `floor` [dim].
    """
    fewest = 0.0 if tau else FEWEST_FRAMES
    counts, old_means = moments.counts[..., None], old.means.double()
    means = old_means.expand_as(moments.sums)
    if "means" in parameters:
        estimate = (moments.sums + tau * old_means) / (counts + tau)
        means = torch.where(counts >= fewest, estimate, old_means)
    new = {"means": means}
    if "variances" in parameters:
        scatter = moments.squares - means * (2 * moments.sums - counts * means)
        estimate = (scatter + tau * (old.variances + (old_means - means) ** 2)) / (counts + tau)
        new["variances"] = torch.where(counts >= fewest, estimate.maximum(floor), old.variances)
    if "weights" in parameters:
        frames = moments.counts.sum(2, keepdim=True)
        weights = (moments.counts + tau * old.log_weights.exp()) / (frames + tau)
        weights = weights.clamp(min=_LEAST_WEIGHT) * old.log_weights.isfinite()
        estimate = (weights / weights.sum(2, keepdim=True)).log()
        new["log_weights"] = torch.where(frames >= fewest, estimate, old.log_weights)
    return new
