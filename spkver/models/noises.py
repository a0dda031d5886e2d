"""Pauses that may hold clicks, breaths and beeps, which no training set has enough of."""

from collections.abc import Sequence

import torch

from spkver.models.hmm_set import HmmSet

_WIDTHS = (1.0, 8.0)  # times the variance of all speech
_LOG_WEIGHTS = (-3.0, -3.0)


def with_noises(models: HmmSet, background: HmmSet, silent: Sequence[int]) -> HmmSet:
    """With broad Gaussians in the `silent` pdfs. A word still fits its own states far better."""
    weights = background.gaussian_occupancy.flatten()
    weights, means = weights / weights.sum(), background.means[0].flatten(0, 1)
    mean = weights @ means
    variance = weights @ (background.variances[0].flatten(0, 1) + (means - mean) ** 2)
    log_weights = mean.new_full((models.means.shape[1], len(_WIDTHS)), -torch.inf)
    log_weights[list(silent)] = mean.new_tensor(_LOG_WEIGHTS)
    added = {
        "log_weights": log_weights,
        "means": mean.expand(*log_weights.shape, -1),
        "variances": (mean.new_tensor(_WIDTHS)[:, None] * variance).expand(*log_weights.shape, -1),
    }
    old = {name: getattr(models, name) for name in added}
    return models.replace(
        **{
            name: torch.cat([old[name], new.expand(len(old[name]), *new.shape)], 2)
            for name, new in added.items()
        }
    )
