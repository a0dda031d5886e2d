"""Mixture log-likelihoods and statistics, cell by cell."""

from collections.abc import Iterator

import torch
from torch import Tensor

from spkver.kernels.operands import Gaussians, Moments, Runs

_BUDGET = 2**22  # cells x mixtures x dim at a time


def log_likelihoods(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    emissions = features.new_empty(runs.cells)
    for cells, _, _, log_components in _components(gaussians, features, runs):
        emissions[cells] = log_components.logsumexp(1).float()
    return emissions


def moments(
    gaussians: Gaussians,
    features: Tensor,
    runs: Runs,
    emissions: Tensor,
    occupancies: Tensor,
    speakers: int,
) -> Moments:
    total = Moments.zeros(speakers, gaussians.means)
    for cells, mixture, x, log_components in _components(gaussians, features, runs):
        shares = log_components.softmax(1) * occupancies[cells, None]
        total.counts.index_put_(mixture, shares, accumulate=True)
        total.sums.index_put_(mixture, shares[..., None] * x, accumulate=True)
        total.squares.index_put_(mixture, shares[..., None] * x**2, accumulate=True)
    return total


def _components(
    gaussians: Gaussians, features: Tensor, runs: Runs
) -> Iterator[tuple[Tensor, tuple[Tensor, Tensor], Tensor, Tensor]]:
    """Yield cells, their (speaker, pdf), frames [cells, 1, dim] and densities [cells, mixtures]."""
    owners = torch.repeat_interleave(runs.lengths, output_size=runs.cells)
    step = max(1, _BUDGET // gaussians.means[0, 0].numel())
    for cells in torch.arange(runs.cells, device=features.device).split(step):
        run = owners[cells]
        speakers, pdfs = runs.speakers[run], runs.pdfs[run]
        x = features[runs.frames[run] + cells - runs.offsets[run], None].double()
        means, scales, log_peaks = (p[speakers % len(p), pdfs].double() for p in gaussians)
        yield cells, (speakers, pdfs), x, log_peaks - ((x - means) * scales).square().sum(2) / 2
