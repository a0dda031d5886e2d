"""Posterior-weighted sums of frames, on tiles of cells.

Some tiles at a time are summed in float32 about each Gaussian's mean, and those sums in float64.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from spkver.kernels.cpu import lanes
from spkver.kernels.cpu.lanes import WIDTH
from spkver.kernels.cpu.runtime import Array, arrays, compiled, inner, share_out
from spkver.kernels.cpu.schedule import KEY, fill, schedule
from spkver.kernels.cpu.tiles import aligned, densities, load_mixture, log_sum, new_tile
from spkver.kernels.operands import NEGLIGIBLE, Gaussians, Moments, Runs

_TILES = 32  # that are summed in float32


class _Partial(NamedTuple):
    """A thread's sums for one mixture. Rows are padded to whole lanes."""

    rows: Array  # [WIDTH, dim], the tile's frames
    by_cell: Array  # [3, WIDTH]: emissions, occupancies, and one Gaussian's share of those
    means: Array  # [mixtures, dim]
    counts: Array  # [mixtures]
    sums: Array  # [mixtures, dim]
    squares: Array  # [mixtures, dim]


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
    _, pdfs, mixtures, dim = gaussians.means.shape

    def new_workspace() -> tuple:
        width = -(-dim // WIDTH) * WIDTH
        means, *sums = (aligned(mixtures, width) for _ in range(3))
        cells = aligned(WIDTH, width), aligned(3, WIDTH)
        partial = _Partial(*cells, means, np.zeros(mixtures), *sums)
        return new_tile(gaussians), np.zeros(WIDTH, np.int64), partial

    table, bounds = schedule(runs, gaussians)
    total, shares = Moments.zeros(speakers, gaussians.means, squares), len(bounds) - 1
    sums = arrays(*total)
    spare = tuple(np.zeros((shares, 1, *whole.shape[2:])) for whole in sums)
    cells = *arrays(features, emissions, occupancies), known
    operands = arrays(*gaussians), cells, table, bounds, sums, spare
    share_out(_moments_share, shares, new_workspace, *operands)
    for share in (share for share in range(shares) if bounds[share] < bounds[share + 1]):
        for whole, part in zip(sums, spare, strict=True):
            whole[divmod(table[bounds[share], KEY], pdfs)] += part[share, 0]
    return total


def whole_moments(
    gaussians: Gaussians, features: Tensor, runs: Runs, speakers: int, squares: bool
) -> tuple[Tensor, Moments]:
    emissions, ones = features.new_empty(runs.cells), features.new_ones(runs.cells)
    return emissions, moments(gaussians, features, runs, emissions, ones, speakers, squares, False)


@compiled
def _moments_share(
    gaussians: Array,
    speech: Array,
    table: Array,
    bounds: Array,
    total: Array,
    spare: Array,
    workspace: Array,
    share: int,
    _: int,
) -> None:
    """The first mixture of a share may be another thread's last, so it goes to `spare`."""
    (features, emissions, occupancies, known), (tile, cells, partial) = speech, workspace
    row, stop, done = bounds[share], bounds[share + 1], np.int64(0)
    by_cell, all_means = partial.by_cell, gaussians[0]
    while row < stop:
        key = table[row, KEY]
        speaker, pdf = divmod(key, all_means.shape[1])
        used, tiles = load_mixture(gaussians, speaker, pdf, tile), 0
        for m in range(used):
            for d in range(features.shape[1]):
                partial.means[m, d] = all_means[speaker % len(all_means), pdf, m, d]
        while tiles < _TILES and row < stop and table[row, KEY] == key:
            row, done, count = fill(table, row, done, stop, occupancies, tile.frames, cells)
            densities(features, count, used, tile)
            if not known:
                log_sum(tile.log_densities, used, by_cell)
            for lane in range(count):
                cell, x = cells[lane], features[tile.frames[lane]]
                if not known:
                    emissions[cell] = by_cell[0, lane]
                by_cell[0, lane], by_cell[1, lane] = emissions[cell], occupancies[cell]
                for d in range(len(x)):
                    partial.rows[lane, d] = x[d]
            _add_tile(tile.log_densities, count, used, partial)
            tiles += 1
        if key == table[bounds[share], KEY]:
            _move(partial, used, spare, share, np.int64(0))
        else:
            _move(partial, used, total, speaker, pdf)


@inner
def _add_tile(log_densities: Array, count: int, used: int, partial: _Partial) -> None:
    """Each Gaussian visits only the frames in which it is present."""
    rows, by_cell, means, counts, sums, squares = partial
    for lane in range(count, WIDTH):
        by_cell[0, lane] = np.inf
    for m in range(used):
        log_shares = lanes.load(log_densities, m, 0) - lanes.load(by_cell, 0, 0)
        present = lanes.above(log_shares, -NEGLIGIBLE)
        if not present:
            continue
        lanes.store(by_cell, 2, 0, lanes.exp(log_shares) * lanes.load(by_cell, 1, 0))
        frames = 0.0
        for column in range(0, rows.shape[1], WIDTH):
            first, second = lanes.load(sums, m, column), lanes.load(squares, m, column)
            frames, bits = 0.0, present
            while bits:
                lane = trailing_zeros(bits)
                bits &= bits - np.uint64(1)
                x = lanes.load(rows, lane, column) - lanes.load(means, m, column)
                weighted = x * by_cell[2, lane]
                first, second = first + weighted, second + weighted * x
                frames += by_cell[2, lane]
            lanes.store(sums, m, column, first)
            lanes.store(squares, m, column, second)
        counts[m] += frames


@inner
def _move(partial: _Partial, used: int, total: Array, speaker: int, pdf: int) -> None:
    """Add the partial sums to the total's, which are about the origin, and clear them."""
    counts, sums, squares = total[0][speaker, pdf], total[1][speaker, pdf], total[2][speaker, pdf]
    for m in range(used):
        n, means, first = partial.counts[m], partial.means[m], partial.sums[m]
        counts[m] += n
        for d in range(squares.shape[1]):
            squares[m, d] += partial.squares[m, d] + means[d] * (2.0 * first[d] + means[d] * n)
        for d in range(sums.shape[1]):
            sums[m, d] += first[d] + means[d] * n
        partial.counts[m] = 0
        for column in range(0, len(first), WIDTH):
            lanes.store(partial.sums, m, column, lanes.spread(0))
            lanes.store(partial.squares, m, column, lanes.spread(0))
