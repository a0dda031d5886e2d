"""Scoring with only the best few Gaussians of each frame."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from spkver.kernels.cpu import lanes
from spkver.kernels.cpu.lanes import WIDTH
from spkver.kernels.cpu.runtime import Array, arrays, compiled, share_out, threads
from spkver.kernels.cpu.tiles import aligned, densities, load_mixture, log_sum, new_tile
from spkver.kernels.operands import Gaussians, Runs


def shortlist(gaussians: Gaussians, features: Tensor, size: int) -> tuple[Tensor, Tensor]:
    def new_workspace() -> tuple:
        return new_tile(gaussians), aligned(size, WIDTH), np.zeros((size, WIDTH), np.int32)

    log_best = features.new_empty(len(features), size)
    chosen = torch.empty_like(log_best, dtype=torch.int32)
    operands = arrays(*gaussians), *arrays(features, log_best, chosen)
    shares = threads(features.numel() * gaussians.means.shape[2])
    share_out(_shortlist_share, shares, new_workspace, *operands)
    return log_best, chosen


def shortlisted(gaussians: Gaussians, features: Tensor, runs: Runs, chosen: Tensor) -> Tensor:
    emissions = features.new_empty(runs.cells)
    operands = arrays(*gaussians), arrays(*runs[:5]), *arrays(features, chosen, emissions)
    new_workspace = partial(aligned, chosen.shape[1], WIDTH)
    shares = threads(4 * runs.cells * chosen.shape[1] * features.shape[1])
    share_out(_shortlisted_share(features.shape[1]), shares, new_workspace, *operands)
    return emissions


@compiled
def _shortlist_share(
    gaussians: Array,
    features: Array,
    log_best: Array,
    chosen: Array,
    workspace: Array,
    share: int,
    shares: int,
) -> None:
    """Keep a sorted list for each lane. Few Gaussians beat its last, and only those cost time."""
    (tile, top, index), size, zero = workspace, chosen.shape[1], np.int64(0)
    used, log_densities = load_mixture(gaussians, zero, zero, tile), tile.log_densities
    for first in range(share * WIDTH, len(features), shares * WIDTH):
        count = min(WIDTH, len(features) - first)
        for lane in range(WIDTH):
            tile.frames[lane] = first + lane
            for rank in range(size):  # the last Gaussian is unused, if any is
                top[rank, lane], index[rank, lane] = -np.inf, gaussians[0].shape[2] - 1
        densities(features, count, used, tile)
        for m in range(used):
            better = lanes.above(lanes.load(log_densities, m, 0), lanes.load(top, size - 1, 0))
            while better:
                lane, rank = trailing_zeros(better), size - 1
                better &= better - np.uint64(1)
                while rank and top[rank - 1, lane] < log_densities[m, lane]:
                    top[rank, lane], index[rank, lane] = top[rank - 1, lane], index[rank - 1, lane]
                    rank -= 1
                top[rank, lane], index[rank, lane] = log_densities[m, lane], m
        for lane in range(count):
            for rank in range(size):
                log_best[first + lane, rank] = top[rank, lane]
                chosen[first + lane, rank] = index[rank, lane]


@cache
def _shortlisted_share(dim: int) -> Callable:
    """Compiled for one number of features, so that a distance needs no loop."""

    @compiled(fastmath={"reassoc", "contract"})
    def kernel(
        gaussians: Array,
        runs: Array,
        features: Array,
        chosen: Array,
        emissions: Array,
        table: Array,
        share: int,
        shares: int,
    ) -> None:
        speakers, pdfs, frames, lengths, offsets = runs
        for run in range(share * len(pdfs) // shares, (share + 1) * len(pdfs) // shares):
            means = gaussians[0][speakers[run] % len(gaussians[0]), pdfs[run]]
            scales = gaussians[1][speakers[run] % len(gaussians[1]), pdfs[run]]
            log_peaks = gaussians[2][speakers[run] % len(gaussians[2]), pdfs[run]]
            for done in range(0, lengths[run], WIDTH):
                count = min(WIDTH, lengths[run] - done)
                for lane in range(count):
                    t = np.uint64(frames[run] + done + lane)
                    for rank in range(len(table)):
                        m, distance = np.uint32(chosen[t, rank]), np.float32(0)
                        for d in range(dim):
                            step = (features[t, d] - means[m, d]) * scales[m, d]
                            distance += step * step
                        table[rank, lane] = log_peaks[m] - np.float32(0.5) * distance
                log_sum(table, len(table), table)
                for lane in range(count):
                    emissions[offsets[run] + done + lane] = table[0, lane]

    return kernel
