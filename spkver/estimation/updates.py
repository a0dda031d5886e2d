"""The M-steps that move each Gaussian by its own data: Baum-Welch and MAP."""

from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor

from spkver.estimation.statistics import Statistics
from spkver.models.hmm_set import HmmSet
from spkver.models.maximization import FEWEST_FRAMES, maximised
from spkver.settings.methods import PARAMETERS

_LEAST_TRANSITION = 1e-3
_LEAST_VARIANCE = 1e-6


def variance_floor(model: HmmSet, share: float) -> Tensor:
    """A share of the variance [dim] of all the speech that the background model has seen."""
    weights = model.gaussian_occupancy.double().flatten()
    weights, means = weights / weights.sum(), model.means[0].double().flatten(0, 1)
    spread = model.variances[0].flatten(0, 1) + (means - weights @ means) ** 2
    return (share * weights @ spread).clamp(min=_LEAST_VARIANCE)


def baum_welch(
    model: HmmSet,
    statistics: Statistics,
    floor: Tensor,
    parameters: Collection[str] = PARAMETERS,
    fewest_visits: float = 0.0,
) -> HmmSet:
    """Maximum-likelihood `parameters`, with variances no lower than `floor` [dim].

    A state that was entered fewer than `fewest_visits` times stays as it was.
    """
    if fewest_visits:
        visits = statistics.counts.sum(2) - statistics.stays
        statistics = replace(
            statistics, counts=statistics.counts * (visits > fewest_visits - 0.5)[..., None]
        )
    return _reestimate(model, statistics, floor, parameters, 0.0)


def map_adapt(
    prior: HmmSet,
    statistics: Statistics,
    floor: Tensor,
    tau: float,
    parameters: Collection[str] = ("means",),
) -> HmmSet:
    """Each parameter between the data and the `prior`, which weighs as much as `tau` frames."""
    return _reestimate(prior, statistics, floor, parameters, tau)


def _reestimate(
    old: HmmSet,
    statistics: Statistics,
    floor: Tensor,
    parameters: Collection[str],
    tau: float,
) -> HmmSet:
    """Maximum likelihood after adding `tau` frames drawn from the old Gaussian or state."""
    new = maximised(old, statistics.moments, floor, parameters, tau)
    if "transitions" in parameters:
        frames, fewest = statistics.counts.sum(2), 0.0 if tau else FEWEST_FRAMES
        stay = (statistics.stays + tau * old.log_stay.exp()) / (frames + tau)
        estimate = stay.clamp(_LEAST_TRANSITION, 1 - _LEAST_TRANSITION).log()
        new["log_stay"] = torch.where(frames >= fewest, estimate, old.log_stay)
    return old.replace(**new)
