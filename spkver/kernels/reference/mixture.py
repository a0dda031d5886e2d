"""Mixture log-likelihoods and statistics, cell by cell."""

from collections.abc import Iterator

import torch
from torch import Tensor

from spkver.batching import budget
from spkver.kernels.operands import Gaussians, Moments, Runs


def log_likelihoods(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    emissions = features.new_empty(runs.cells)
    for cells, _, _, log_components in _components(gaussians, features, runs):
        emissions[cells] = log_components.logsumexp(1).to(emissions)
    return emissions


def log_densities(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    table = features.new_empty(runs.cells, gaussians.means.shape[2])
    for cells, _, _, log_components in _components(gaussians, features, runs):
        table[cells] = log_components.to(table)
    return table


def moments(
    gaussians: Gaussians,
    features: Tensor,
    runs: Runs,
    emissions: Tensor,
    occupancies: Tensor,
    speakers: int,
    squares: bool = True,
) -> Moments:
    total = Moments.zeros(speakers, gaussians.means, squares)
    for cells, mixture, x, log_components in _components(gaussians, features, runs):
        shares = log_components.softmax(1) * occupancies[cells, None]
        total.counts.index_put_(mixture, shares, accumulate=True)
        total.sums.index_put_(mixture, shares[..., None] * x, accumulate=True)
        if squares:
            total.squares.index_put_(mixture, shares[..., None] * x**2, accumulate=True)
    return total


def _components(
    gaussians: Gaussians, features: Tensor, runs: Runs
) -> Iterator[tuple[Tensor, tuple[Tensor, Tensor], Tensor, Tensor]]:
    """Yield cells, their (speaker, pdf), frames [cells, 1, dim] and densities [cells, mixtures]."""
    step = max(1, budget(features.device) // 4 // gaussians.means[0, 0].numel())
    for cells in torch.arange(runs.cells, device=features.device).split(step):
        speakers, pdfs, frames, *_ = runs.singles(cells)
        x = features[frames, None].double()
        means, scales, log_peaks = (p[speakers % len(p), pdfs].double() for p in gaussians)
        yield cells, (speakers, pdfs), x, log_peaks - ((x - means) * scales).square().sum(2) / 2
