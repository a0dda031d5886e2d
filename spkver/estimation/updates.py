"""The M-steps that move each Gaussian by its own data: Baum-Welch and MAP."""

from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor

from spkver.estimation.statistics import Statistics
from spkver.models.hmm import Hmm
from spkver.settings.methods import PARAMETERS

_FEWEST_FRAMES = 3.0  # with fewer, Baum-Welch leaves a Gaussian or a state as it was
_LEAST_WEIGHT = 1e-5
_LEAST_TRANSITION = 1e-3
_LEAST_VARIANCE = 1e-6


def variance_floor(model: Hmm, share: float) -> Tensor:
    """A share of the variance [dim] of all the speech that the background model has seen."""
    weights = model.gaussian_occupancy.double().flatten()
    weights, means = weights / weights.sum(), model.means[0].double().flatten(0, 1)
    spread = model.variances[0].flatten(0, 1) + (means - weights @ means) ** 2
    return (share * weights @ spread).clamp(min=_LEAST_VARIANCE)


def baum_welch(
    model: Hmm,
    statistics: Statistics,
    floor: Tensor,
    parameters: Collection[str] = PARAMETERS,
    fewest_visits: float = 0.0,
) -> Hmm:
    """Maximum-likelihood `parameters`, with variances no lower than `floor` [dim].

    A state that was entered fewer than `fewest_visits` times stays as it was.
    """
    if fewest_visits:
        visits = statistics.counts.sum(2) - statistics.stays
        statistics = replace(
            statistics, counts=statistics.counts * (visits > fewest_visits - 0.5)[..., None]
        )
    return _reestimate(model, statistics, floor, parameters, 0.0, _FEWEST_FRAMES)


def map_adapt(
    prior: Hmm,
    statistics: Statistics,
    floor: Tensor,
    tau: float,
    parameters: Collection[str] = ("means",),
) -> Hmm:
    """Each parameter between the data and the `prior`, which weighs as much as `tau` frames."""
    return _reestimate(prior, statistics, floor, parameters, tau, 0.0)


def _reestimate(
    old: Hmm,
    statistics: Statistics,
    floor: Tensor,
    parameters: Collection[str],
    tau: float,
    fewest: float,
) -> Hmm:
    """Maximum likelihood after adding `tau` frames drawn from the old Gaussian or state."""
    counts = statistics.counts[..., None]
    frames = statistics.counts.sum(2)
    old_means = old.means.double()
    means, new = old_means.expand_as(statistics.sums), {}
    if "means" in parameters:
        estimate = (statistics.sums + tau * old_means) / (counts + tau)
        means = torch.where(counts >= fewest, estimate, old_means)
    if "variances" in parameters:
        scatter = statistics.squares - means * (2 * statistics.sums - counts * means)
        estimate = (scatter + tau * (old.variances + (old_means - means) ** 2)) / (counts + tau)
        new["variances"] = torch.where(counts >= fewest, estimate.maximum(floor), old.variances)
    if "weights" in parameters:
        weights = (statistics.counts + tau * old.log_weights.exp()) / (frames[..., None] + tau)
        weights = weights.clamp(min=_LEAST_WEIGHT) * old.log_weights.isfinite()
        estimate = (weights / weights.sum(2, keepdim=True)).log()
        new["log_weights"] = torch.where(frames[..., None] >= fewest, estimate, old.log_weights)
    if "transitions" in parameters:
        stay = (statistics.stays + tau * old.log_stay.exp()) / (frames + tau)
        estimate = stay.clamp(_LEAST_TRANSITION, 1 - _LEAST_TRANSITION).log()
        new["log_stay"] = torch.where(frames >= fewest, estimate, old.log_stay)
    return old.replace(means=means, **new)
