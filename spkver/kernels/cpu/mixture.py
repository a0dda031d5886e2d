"""Mixture log-likelihoods on tiles of cells, one cell in each SIMD lane."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from spkver.kernels.cpu import lanes
from spkver.kernels.cpu.lanes import WIDTH
from spkver.kernels.cpu.runtime import Array, arrays, compiled, inner, share_out
from spkver.kernels.cpu.schedule import KEY, fill, schedule
from spkver.kernels.cpu.tiles import aligned, densities, load_mixture, log_sum, new_tile
from spkver.kernels.operands import Gaussians, Runs


def log_likelihoods(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    return _evaluated(gaussians, features, runs, features.new_empty(runs.cells, 1))[:, 0]


def log_densities(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    out = features.new_full((runs.cells, gaussians.means.shape[2]), -np.inf)
    return _evaluated(gaussians, features, runs, out)


def adapted_log_likelihoods(
    gaussians: Gaussians, means: Tensor, features: Tensor, runs: Runs
) -> Tensor:
    """Moving a mean adds a term that is linear in the frame, which is half the work of a density.

    Frames are taken from the mixture's first mean, so that the term does not cancel.
    """
    old, moves = gaussians.means, means - gaussians.means
    slopes = moves * gaussians.scales.square()
    constants = torch.linalg.vecdot(slopes, moves.mul_(-0.5).add_(old[:, :, :1] - old))
    terms = pad(torch.cat([slopes, constants[..., None]], 3), (0, 0, 0, old.shape[2] % 2))
    return _evaluated(gaussians, features, runs, features.new_empty(len(means), runs.cells), terms)


def _evaluated(
    gaussians: Gaussians, features: Tensor, runs: Runs, out: Tensor, terms: Tensor | None = None
) -> Tensor:
    """Fill `out` [cells, 1] with each cell's whole mixture, or a wider one with its Gaussians.

    With `terms` [speakers, pdfs, mixtures, dim + 1], `out` is [speakers, cells].
    """

    def new_workspace() -> tuple:
        tile = new_tile(gaussians)
        return tile, np.zeros(WIDTH, np.int64), aligned(*tile.log_densities.shape)

    tables = arrays(features, out, gaussians.means[:0] if terms is None else terms)
    table, bounds = schedule(runs, gaussians)
    operands = arrays(*gaussians), *tables, table, bounds
    share_out(_log_likelihoods_share, len(bounds) - 1, new_workspace, *operands)
    return out


@compiled
def _log_likelihoods_share(
    gaussians: Array,
    features: Array,
    out: Array,
    terms: Array,
    table: Array,
    bounds: Array,
    workspace: Array,
    share: int,
    _: int,
) -> None:
    row, stop = bounds[share], bounds[share + 1]
    tile, cells, adapted = workspace
    log_tile, apart = tile.log_densities, out.shape[1] > 1
    key, pdf, used, done = -1, 0, 0, np.int64(0)
    while row < stop:
        if table[row, KEY] != key:
            key = table[row, KEY]
            speaker, pdf = divmod(key, gaussians[0].shape[1])
            used = load_mixture(gaussians, speaker, pdf, tile)
        row, done, count = fill(table, row, done, stop, tile.peaks[:0], tile.frames, cells)
        densities(features, count, used, tile)
        if len(terms):
            for d in range(len(tile.features)):
                centred = lanes.load(tile.features, d, 0) - gaussians[0][0, pdf, 0, d]
                lanes.store(tile.features, d, 0, centred)
            for speaker in range(len(terms)):
                _add_terms(tile.features, log_tile, terms[speaker, pdf], used, adapted)
                log_sum(adapted, used, adapted)
                for lane in range(count):
                    out[speaker, np.uint64(cells[lane])] = adapted[0, lane]
            continue
        if not apart:
            log_sum(log_tile, used, log_tile)
        for m in range(used if apart else 1):
            for lane in range(count):
                out[np.uint64(cells[lane]), m] = log_tile[m, lane]


@inner
def _add_terms(columns: Array, log_densities: Array, terms: Array, used: int, out: Array) -> None:
    dim = len(columns)
    for m in range(0, used, 2):
        one, other = lanes.spread(terms[m, dim]), lanes.spread(terms[m + 1, dim])
        for d in range(dim):
            x = lanes.load(columns, d, 0)
            one, other = one + x * terms[m, d], other + x * terms[m + 1, d]
        lanes.store(out, m, 0, one + lanes.load(log_densities, m, 0))
        lanes.store(out, m + 1, 0, other + lanes.load(log_densities, m + 1, 0))
