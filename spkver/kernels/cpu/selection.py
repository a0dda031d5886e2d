"""Scoring with only the best few Gaussians of each frame."""

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from spkver.kernels.cpu import lanes
from spkver.kernels.cpu.lanes import WIDTH
from spkver.kernels.cpu.runtime import Array, arrays, compiled, inner, share_out
from spkver.kernels.cpu.tiles import aligned, densities, load_mixture, log_sum, new_workspace
from spkver.kernels.operands import Gaussians, Runs


def shortlist(gaussians: Gaussians, features: Tensor, size: int) -> tuple[Tensor, Tensor]:
    log_best = features.new_empty(len(features), size)
    chosen = torch.empty_like(log_best, dtype=torch.int32)
    share_out(_shortlist_share, arrays(*gaussians), *arrays(features, log_best, chosen))
    return log_best, chosen


def shortlisted(gaussians: Gaussians, features: Tensor, runs: Runs, chosen: Tensor) -> Tensor:
    emissions = features.new_empty(runs.cells)
    operands = arrays(*gaussians), arrays(*runs[:5]), *arrays(features, chosen, emissions)
    share_out(_shortlisted_share, *operands)
    return emissions


@compiled
def _shortlist_share(
    gaussians: Array, features: Array, log_best: Array, chosen: Array, share: int, shares: int
) -> None:
    """Keep a sorted list for each lane. Few Gaussians beat its last, and only those cost time."""
    workspace, size = new_workspace(gaussians), chosen.shape[1]
    used, log_densities = load_mixture(gaussians, 0, workspace), workspace[-1]
    top, index = aligned(size, WIDTH), np.zeros((size, WIDTH), np.int32)
    for first in range(share * WIDTH, len(features), shares * WIDTH):
        count = min(WIDTH, len(features) - first)
        densities(features, np.arange(first, first + count), count, used, workspace)
        top[:], index[:] = -np.inf, len(gaussians[0][0, 0]) - 1  # unused, if any Gaussian is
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


@compiled
def _shortlisted_share(
    gaussians: Array,
    runs: Array,
    features: Array,
    chosen: Array,
    emissions: Array,
    share: int,
    shares: int,
) -> None:
    count = len(runs[0])
    for run in range(share * count // shares, (share + 1) * count // shares):
        _shortlisted_run(gaussians, runs, run, features, chosen, emissions)


@inner(fastmath={"reassoc", "contract"})
def _distance(x: Array, t: int, means: Array, scales: Array, m: int) -> Array:
    total = np.float32(0)
    for d in range(x.shape[1]):
        total += ((x[t, d] - means[m, d]) * scales[m, d]) ** 2
    return total


@inner
def _shortlisted_run(
    gaussians: Array, runs: Array, run: int, features: Array, chosen: Array, emissions: Array
) -> None:
    speaker, pdf, length = runs[0][run], runs[1][run], runs[3][run]
    means = gaussians[0][speaker % len(gaussians[0]), pdf]
    scales = gaussians[1][speaker % len(gaussians[1]), pdf]
    log_peaks = gaussians[2][speaker % len(gaussians[2]), pdf]
    table = aligned(chosen.shape[1], WIDTH)
    for done in range(0, length, WIDTH):
        count = min(WIDTH, length - done)
        for lane in range(count):
            t = np.uint64(runs[2][run] + done + lane)
            for rank in range(len(table)):
                m = np.uint32(chosen[t, rank])
                distance = _distance(features, t, means, scales, m)
                table[rank, lane] = log_peaks[m] - np.float32(0.5) * distance
        log_sum(table, len(table), table)
        for lane in range(count):
            emissions[runs[4][run] + done + lane] = table[0, lane]
