"""One mixture's Gaussians on a tile of frames, one frame in each SIMD lane.

Numba's cache does not watch this file: delete `__pycache__` after changing it.
"""

from typing import NamedTuple

import numpy as np

from spkver.kernels.cpu import lanes
from spkver.kernels.cpu.lanes import BLOCK, WIDTH
from spkver.kernels.cpu.runtime import Array, inner
from spkver.kernels.operands import Gaussians


class Tile(NamedTuple):
    """A thread's workspace. A log density is `peak - sum((slope * x + intercept) ** 2)`."""

    slopes: Array  # [mixtures, dim]
    intercepts: Array  # [mixtures, dim]
    peaks: Array  # [mixtures]
    frames: Array  # [WIDTH], which frame each lane holds
    features: Array  # [dim, WIDTH]
    log_densities: Array  # [mixtures, WIDTH], with an even number of rows


def new_tile(gaussians: Gaussians) -> Tile:
    mixtures, dim = gaussians.means.shape[2:]
    even = mixtures + mixtures % 2
    mixture = aligned(mixtures, dim), aligned(mixtures, dim), np.empty(mixtures, np.float32)
    return Tile(*mixture, np.zeros(WIDTH, np.int64), aligned(dim, WIDTH), aligned(even, WIDTH))


def aligned(rows: int, columns: int) -> Array:
    """Zeros that start on a cache line."""
    spare = np.zeros(rows * columns + 16, np.float32)
    skip = -(spare.ctypes.data // 4) % 16
    return spare[skip : skip + rows * columns].reshape(rows, columns)


@inner
def load_mixture(gaussians: Array, speaker: int, pdf: int, tile: Tile) -> int:
    """Returns how many Gaussians it has."""
    all_means, all_scales, log_peaks = gaussians
    means = all_means[speaker % len(all_means), pdf]
    scales = all_scales[speaker % len(all_scales), pdf]
    peaks, used = tile.peaks, 0
    for m in range(len(means)):
        peaks[m] = log_peaks[speaker % len(log_peaks), pdf, m]
        if peaks[m] > -np.inf:
            used = m + 1
        for d in range(means.shape[1]):
            slope = scales[m, d] * np.float32(0.5**0.5)
            tile.slopes[m, d], tile.intercepts[m, d] = slope, -slope * means[m, d]
    return used


@inner
def densities(features: Array, count: int, used: int, tile: Tile) -> None:
    """Evaluate the loaded Gaussians on the tile's first `count` frames."""
    slopes, intercepts, peaks, frames, columns, log_densities = tile
    for lane in range(count, WIDTH):
        frames[lane] = 0
    for lane in range(0, count if len(columns) >= BLOCK else 0, BLOCK):
        for d in range(0, len(columns), BLOCK):
            lanes.transpose(features, frames, columns, lane, min(d, len(columns) - BLOCK))
    for lane in range(count if len(columns) < BLOCK else 0):
        for d in range(len(columns)):
            columns[d, lane] = features[frames[lane], d]
    for m in range(used):
        total, slope, intercept = lanes.spread(peaks[m]), slopes[m], intercepts[m]
        for d in range(len(columns)):
            distance = lanes.load(columns, d, 0) * slope[d] + intercept[d]
            total = total - distance * distance
        lanes.store(log_densities, m, 0, total)


@inner(fastmath=False)
def log_sum(table: Array, rows: int, out: Array) -> None:
    """Write the log of the summed exponentials of so many rows to the first row of `out`."""
    top, total = lanes.spread(-np.inf), lanes.spread(0)
    for m in range(rows):
        top = max(lanes.load(table, m, 0), top)
    for m in range(rows):
        total = total + lanes.exp(lanes.load(table, m, 0) - top)
    lanes.store(out, 0, 0, top + lanes.log(max(total, 1)))
