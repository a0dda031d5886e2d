"""Measuring a score against those of a cohort of impostors."""

from math import exp, lgamma, sqrt

import torch
from torch import Tensor

from spkver.batching import sums
from spkver.scoring.trials import UnitScores

_LEAST_VARIANCE = 1e-12
_LEAST_SHARE = 0.01  # of a phrase's mean variance: a unit that no model has adapted has none


def t_norm(scores: UnitScores, cohort: UnitScores, top: int | None = None) -> UnitScores:
    """Standardise each unit by the scores of the cohort's models, each on every phrase in turn.

    With `top`, only so many models count: those that score highest on the whole phrase.
    """
    sizes = scores.sizes
    counted = _highest(cohort.averages().view(-1, len(sizes)), top)
    values = cohort.values.view(len(counted), int(sizes.sum()))
    mean, variance = _moments(values, counted.repeat_interleave(sizes, 1))
    floor = (_LEAST_SHARE * sums(variance, sizes) / sizes).repeat_interleave(sizes)
    units = scores.units
    return scores._replace(
        values=(scores.values - mean[units]) / variance.maximum(floor).sqrt()[units]
    )


def z_norm(scores: Tensor, speakers: Tensor, impostors: Tensor, top: int | None = None) -> Tensor:
    """Standardise trials by their speakers' scores on `impostors` [speakers, phrases]."""
    mean, variance = _moments(impostors.T, _highest(impostors.T, top))
    return (scores - mean[speakers]) / variance.sqrt()[speakers]


def inflation(speakers: int) -> float:
    """By how much so small a cohort enlarges standard scores: the mean of `1 / deviation`."""
    n = max(speakers, 4)  # below which that mean is hardly bounded
    return sqrt(n / 2) * exp(lgamma(n / 2 - 1) - lgamma(n / 2 - 0.5))


def _highest(scores: Tensor, top: int | None) -> Tensor:
    """Which scores [cohort, columns] are numbers, and among their column's `top`."""
    counted = scores.isfinite()
    if top is None or top >= len(scores):
        return counted
    return counted & (scores >= scores.where(counted, -torch.inf).topk(top, 0).values[-1])


def _moments(values: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
    """Of each column's counted values; NaN where there are fewer than two."""
    count = counted.sum(0)
    mean = values.where(counted, 0).sum(0) / count
    variance = (values - mean).where(counted, 0).square().sum(0) / count
    return mean, variance.clamp(min=_LEAST_VARIANCE).where(count > 1, torch.nan)
