"""Scoring with only the best few Gaussians of each frame."""

from collections.abc import Callable

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.kernels.operands import Gaussians, Runs
from spkver.kernels.reference.mixture import log_densities

_RUN = 256  # frames


def shortlist(
    gaussians: Gaussians, features: Tensor, size: int, densities: Callable = log_densities
) -> tuple[Tensor, Tensor]:
    log_best = features.new_empty(len(features), size)
    chosen = torch.empty_like(log_best, dtype=torch.int32)
    for part in slices(len(features), gaussians.means.shape[2], budget(features.device)):
        first = torch.arange(part.start, part.stop, _RUN, device=features.device)
        runs = Runs.of(first * 0, first * 0, first, (part.stop - first).clamp(max=_RUN))
        log_best[part], chosen[part] = densities(gaussians, features, runs).topk(size)
    return log_best, chosen


def shortlisted(gaussians: Gaussians, features: Tensor, runs: Runs, chosen: Tensor) -> Tensor:
    emissions = features.new_empty(runs.cells)
    for part in slices(runs.cells, chosen.shape[1] * features.shape[1], budget(features.device)):
        singles = runs.singles(torch.arange(part.start, part.stop, device=features.device))
        at = singles.pdfs[:, None], chosen[singles.frames]
        means, scales, log_peaks = (p[singles.speakers[:, None] % len(p), *at] for p in gaussians)
        distances = ((features[singles.frames, None] - means) * scales).square().sum(2)
        emissions[part] = (log_peaks - distances / 2).logsumexp(1)
    return emissions
