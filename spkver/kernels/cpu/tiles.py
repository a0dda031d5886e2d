"""One mixture's Gaussians on a tile of frames, one frame in each SIMD lane.

Numba's cache does not watch this file: delete `__pycache__` after changing it.
"""

import numpy as np

from spkver.kernels.cpu import lanes
from spkver.kernels.cpu.lanes import WIDTH
from spkver.kernels.cpu.runtime import Array, inner


@inner
def aligned(rows: int, columns: int) -> Array:
    """Zeros whose rows start on cache lines."""
    spare = np.zeros(rows * columns + 16, np.float32)
    skip = -(np.int64(spare.ctypes.data) // 4) % 16
    return spare[skip : skip + rows * columns].reshape(rows, columns)


@inner
def new_workspace(gaussians: Array) -> Array:
    """One mixture's slopes, intercepts and peaks; a tile of frames; each Gaussian's density."""
    mixtures, dim = gaussians[0].shape[2:]
    even = mixtures + mixtures % 2
    return (
        aligned(even, dim),
        aligned(even, dim),
        np.empty(even, np.float32),
        aligned(dim, WIDTH),
        aligned(even, WIDTH),
    )


@inner
def load_mixture(gaussians: Array, key: int, workspace: Array) -> int:
    """Write each density as `peak - sum((slope * x + intercept) ** 2)`; return how many."""
    slopes, intercepts, peaks, _, _ = workspace
    all_means, all_scales, log_peaks = gaussians
    speaker, pdf = divmod(key, all_means.shape[1])
    means = all_means[speaker % len(all_means), pdf]
    scales = all_scales[speaker % len(all_scales), pdf]
    peaks[-1], used = -np.inf, 0
    for m in range(len(means)):
        peaks[m] = log_peaks[speaker % len(log_peaks), pdf, m]
        if peaks[m] > -np.inf:
            used = m + 1
        for d in range(means.shape[1]):
            slopes[m, d] = scales[m, d] * np.float32(0.5**0.5)
            intercepts[m, d] = -slopes[m, d] * means[m, d]
    return used


@inner
def densities(features: Array, frames: Array, count: int, used: int, workspace: Array) -> None:
    """Evaluate the loaded Gaussians, two at a time, on `count` of the `frames`."""
    slopes, intercepts, peaks, tile, log_densities = workspace
    for lane in range(count):
        x = features[frames[lane]]
        for d in range(len(x)):
            tile[d, lane] = x[d]
    for m in range(0, used, 2):
        first, second = lanes.spread(peaks[m]), lanes.spread(peaks[m + 1])
        for d in range(len(tile)):
            x = lanes.load(tile, d, 0)
            a = x * slopes[m, d] + intercepts[m, d]
            b = x * slopes[m + 1, d] + intercepts[m + 1, d]
            first, second = first - a * a, second - b * b
        lanes.store(log_densities, m, 0, first)
        lanes.store(log_densities, m + 1, 0, second)


@inner
def log_sum(table: Array, rows: int, out: Array) -> None:
    """Write the log of the summed exponentials of so many rows to the first row of `out`."""
    top, total = lanes.spread(-np.inf), lanes.spread(0)
    for m in range(rows):
        top = max(lanes.load(table, m, 0), top)
    for m in range(rows):
        total = total + lanes.exp(lanes.load(table, m, 0) - top)
    lanes.store(out, 0, 0, top + lanes.log(max(total, 1)))
