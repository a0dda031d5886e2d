"""Mixture log-likelihoods and statistics on tiles of cells, one cell in each SIMD lane.

Runs are sorted by (pdf, speaker), so a mixture's parameters stay in the first-level cache while
its frames stream past, and the next speaker finds those in the second. Each thread takes an equal
share of the cells.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from spkver.kernels.cpu import lanes
from spkver.kernels.cpu.lanes import WIDTH
from spkver.kernels.cpu.runtime import Array, arrays, compiled, inner, share_out, threads
from spkver.kernels.cpu.tiles import aligned, densities, load_mixture, log_sum, new_workspace
from spkver.kernels.operands import NEGLIGIBLE, Gaussians, Moments, Runs


def log_likelihoods(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    return _evaluated(gaussians, features, runs, features.new_empty(runs.cells, 1))[:, 0]


def log_densities(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    out = features.new_full((runs.cells, gaussians.means.shape[2]), -np.inf)
    return _evaluated(gaussians, features, runs, out)


def _evaluated(gaussians: Gaussians, features: Tensor, runs: Runs, out: Tensor) -> Tensor:
    """Fill `out` [cells, 1] with each cell's whole mixture, or a wider one with its Gaussians."""
    table, bounds = _schedule(arrays(*runs[:5]), gaussians.means.shape[1], threads())
    operands = arrays(*gaussians), *arrays(features, out), table, bounds
    share_out(_log_likelihoods_share, *operands)
    return out


def moments(
    gaussians: Gaussians,
    features: Tensor,
    runs: Runs,
    emissions: Tensor,
    occupancies: Tensor,
    speakers: int,
    squares: bool = True,
    known: bool = True,
) -> Moments:
    """Emissions that are not `known` are worked out on the way, and written in place."""
    pdfs = gaussians.means.shape[1]
    table, bounds = _schedule(arrays(*runs[:5]), pdfs, threads())
    total = Moments.zeros(speakers, gaussians.means, squares)
    spare = Moments.zeros(len(bounds) - 1, gaussians.means[:, :1], squares)
    cells = *arrays(features, emissions, occupancies), known
    operands = arrays(*gaussians), cells, table, bounds, arrays(*total), arrays(*spare)
    share_out(_moments_share, *operands)
    for share in np.flatnonzero(np.diff(bounds)):
        for whole, part in zip(total, spare, strict=True):
            whole[divmod(table[bounds[share], _KEY], pdfs)] += part[share, 0]
    return total


def whole_moments(
    gaussians: Gaussians, features: Tensor, runs: Runs, speakers: int, squares: bool
) -> tuple[Tensor, Moments]:
    emissions, ones = features.new_empty(runs.cells), features.new_ones(runs.cells)
    return emissions, moments(gaussians, features, runs, emissions, ones, speakers, squares, False)


_KEY, _FRAME, _LENGTH, _OFFSET = range(4)  # columns of the sorted table of runs


@compiled
def _schedule(runs: Array, pdf_count: int, shares: int) -> tuple[Array, Array]:
    """Counting-sort the runs that are not empty by mixture, and cut them into equal shares."""
    speakers, pdfs, frames, lengths, offsets = runs
    voices = 1
    for run in range(len(lengths)):
        voices = max(voices, speakers[run] + 1)
    places = np.zeros(pdf_count * voices + 1, np.int64)
    for run in range(len(lengths)):
        if lengths[run]:
            places[pdfs[run] * voices + speakers[run] + 1] += 1
    for place in range(1, len(places)):
        places[place] += places[place - 1]
    table = np.empty((places[-1], 4), np.int64)
    cells = 0
    for run in range(len(lengths)):
        if lengths[run]:
            place = pdfs[run] * voices + speakers[run]
            row = places[place]
            table[row, _KEY], table[row, _FRAME] = (
                speakers[run] * pdf_count + pdfs[run],
                frames[run],
            )
            table[row, _LENGTH], table[row, _OFFSET] = lengths[run], offsets[run]
            places[place] += 1
            cells += lengths[run]
    bounds = np.zeros(shares + 1, np.int64)
    done = 0
    for share in range(shares):
        row = bounds[share]
        while done * shares < cells * (share + 1):
            done += table[row, _LENGTH]
            row += 1
        bounds[share + 1] = row
    return table, bounds


@inner
def _fill(
    table: Array, row: int, done: int, stop: int, weights: Array, frames: Array, cells: Array
) -> tuple[int, int, int]:
    """Take a tile of one mixture's cells, from `done` cells into run `row`.

    Cells of weight zero are passed over. Returns where to go on, and the number taken.
    """
    key, count = table[row, _KEY], 0
    while row < stop and table[row, _KEY] == key and count < WIDTH:
        frame, cell = table[row, _FRAME] + done, table[row, _OFFSET] + done
        step = min(table[row, _LENGTH] - done, WIDTH - count)
        for i in range(step):
            frames[count], cells[count] = frame + i, cell + i
            count += 1 if weights is None or weights[cell + i] != 0 else 0
        done += step
        if done == table[row, _LENGTH]:
            row, done = row + 1, 0
    return row, done, count


@compiled
def _log_likelihoods_share(
    gaussians: Array, features: Array, out: Array, table: Array, bounds: Array, share: int, _: int
) -> None:
    row, stop = bounds[share], bounds[share + 1]
    workspace = new_workspace(gaussians)
    log_tile, apart = workspace[-1], out.shape[1] > 1
    frames, cells = np.zeros(WIDTH, np.int64), np.zeros(WIDTH, np.int64)
    key, used, done = -1, 0, 0
    while row < stop:
        if table[row, _KEY] != key:
            key = table[row, _KEY]
            used = load_mixture(gaussians, key, workspace)
        row, done, count = _fill(table, row, done, stop, None, frames, cells)
        densities(features, frames, count, used, workspace)
        if not apart:
            log_sum(log_tile, used, log_tile)
        for m in range(used if apart else 1):
            for lane in range(count):
                out[cells[lane], m] = log_tile[m, lane]


@inner
def _mixture_moments(
    gaussians: Array,
    speech: Array,
    table: Array,
    row: int,
    stop: int,
    workspace: Array,
    total: Array,
) -> int:
    """Add the runs of the mixture at `row` to its `total`; return the next mixture's row.

    A tile is summed in float32 about the mixture's first mean, and tiles in float64.
    """
    features, emissions, occupancies, known = speech
    key = table[row, _KEY]
    used = load_mixture(gaussians, key, workspace)
    speaker, pdf = divmod(key, gaussians[0].shape[1])
    centre = gaussians[0][speaker % len(gaussians[0]), pdf, 0]
    counts, sums, squares = total
    log_tile, dim = workspace[-1], len(centre)
    width = -(-dim // WIDTH) * WIDTH
    centred, partial, by_cell = aligned(WIDTH, width), aligned(2, width), aligned(3, WIDTH)
    frames, cells = np.zeros(WIDTH, np.int64), np.zeros(WIDTH, np.int64)
    done = 0
    while row < stop and table[row, _KEY] == key:
        row, done, count = _fill(table, row, done, stop, occupancies, frames, cells)
        densities(features, frames, count, used, workspace)
        if not known:
            log_sum(log_tile, used, by_cell)
            for lane in range(count):
                emissions[cells[lane]] = by_cell[0, lane]
        for lane in range(count):
            by_cell[0, lane], by_cell[1, lane] = emissions[cells[lane]], occupancies[cells[lane]]
            x = features[frames[lane]]
            for d in range(dim):
                centred[lane, d] = x[d] - centre[d]
        for lane in range(count, WIDTH):
            by_cell[0, lane] = np.inf
        for m in range(used):
            log_shares = lanes.load(log_tile, m, 0) - lanes.load(by_cell, 0, 0)
            present = lanes.above(log_shares, -NEGLIGIBLE)
            if not present:
                continue
            lanes.store(by_cell, 2, 0, lanes.exp(log_shares) * lanes.load(by_cell, 1, 0))
            n = _weighted_sums(centred, by_cell[2], present, partial)
            counts[m] += n
            for d in range(dim):
                sums[m, d] += partial[0, d] + centre[d] * n
            for d in range(squares.shape[1]):
                c = np.float64(centre[d])
                squares[m, d] += partial[1, d] + c * (2.0 * partial[0, d] + c * n)
    return row


@inner(inline="always")
def _weighted_sums(rows: Array, weights: Array, present: Array, partial: Array) -> float:
    """Sum the rows whose bits are `present`, and their squares; return their total weight."""
    n = 0.0
    for column in range(0, rows.shape[1], WIDTH):
        first, second, n, bits = lanes.spread(0), lanes.spread(0), 0.0, present
        while bits:
            lane = trailing_zeros(bits)
            bits &= bits - np.uint64(1)
            x = lanes.load(rows, lane, column)
            weighted = x * weights[lane]
            first, second, n = first + weighted, second + weighted * x, n + weights[lane]
        lanes.store(partial, 0, column, first)
        lanes.store(partial, 1, column, second)
    return n


@compiled
def _moments_share(
    gaussians: Array,
    speech: Array,
    table: Array,
    bounds: Array,
    total: Array,
    spare: Array,
    share: int,
    _: int,
) -> None:
    """The first mixture of a share may be another thread's last, so it goes to `spare`."""
    row, stop = bounds[share], bounds[share + 1]
    workspace, into = new_workspace(gaussians), _of_mixture(spare, share)
    while row < stop:
        row = _mixture_moments(gaussians, speech, table, row, stop, workspace, into)
        if row < stop:
            into = _of_mixture(total, table[row, _KEY])


@inner
def _of_mixture(total: Array, key: int) -> Array:
    counts, sums, squares = total
    speaker, pdf = divmod(key, counts.shape[1])
    return counts[speaker, pdf], sums[speaker, pdf], squares[speaker, pdf]
