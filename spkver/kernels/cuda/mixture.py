"""Mixture log-likelihoods and statistics on tensor cores, one run to a program.

The quadratic form is expanded into two matrix products. That cancels badly in TF32, so frames are
centred on the mixture's first mean and each product is three TF32 ones, about as exact as float32.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from spkver.kernels.operands import NEGLIGIBLE, Gaussians, Moments, Runs

_NEGLIGIBLE = tl.constexpr(NEGLIGIBLE)
_STEP = tl.constexpr(16)  # features in one product; more spill out of the registers
_SIZES = ["means_stride", "scales_stride", "peaks_stride", "pdf_count", "mixtures"]
"""Triton would compile again for each of these that is 1, or a multiple of 16."""


def log_likelihoods(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    return _evaluated(gaussians, features, runs, features.new_empty(runs.cells))


def log_densities(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    out = features.new_empty(runs.cells, gaussians.means.shape[2])
    return _evaluated(gaussians, features, runs, out)


def _evaluated(gaussians: Gaussians, features: Tensor, runs: Runs, out: Tensor) -> Tensor:
    if runs.cells:
        operands, sizes = _operands(gaussians, features, runs)
        with torch.cuda.device_of(out):  # Triton launches on the current device
            _log_likelihoods[(len(runs.lengths),)](*operands, out, **sizes, APART=out.ndim > 1)
    return out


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
    if runs.cells:
        operands, sizes = _operands(gaussians, features, runs)
        sizes["BLOCK_D"] = min(64, max(16, triton.next_power_of_2(sizes["DIM"])))
        blocks = (
            triton.cdiv(sizes["mixtures"], sizes["BLOCK_M"]),
            triton.cdiv(sizes["DIM"], sizes["BLOCK_D"]),
        )
        sizes["BLOCK_T"] = min(32, sizes["BLOCK_T"])  # or its sums spill out of the registers
        cells = emissions.contiguous(), occupancies.contiguous()
        with torch.cuda.device_of(features):
            _moments[(len(runs.lengths), *blocks)](
                *operands, *cells, *total[:2], total.squares if squares else None, **sizes
            )
    return total


def _operands(gaussians: Gaussians, features: Tensor, runs: Runs) -> tuple[tuple, dict[str, int]]:
    _, pdfs, mixtures, dim = gaussians.means.shape
    strides = (pdfs if len(tensor) > 1 else 0 for tensor in gaussians)
    tensors = (tensor.contiguous() for tensor in (*gaussians, features, *runs[:5]))
    return (*tensors, *strides), {
        "pdf_count": pdfs,
        "mixtures": mixtures,
        "DIM": dim,
        "BLOCK_T": 64 if runs.cells > 16 * len(runs.lengths) else 16,
        "BLOCK_M": 16 if mixtures <= 48 else 32,
        "num_warps": 4,
        "num_stages": 1,
        "enable_fp_fusion": True,  # Triton 3.9 warns unless a launch chooses
    }


@triton.jit
def _rows(matrix, rows, wanted, d, DIM: tl.constexpr):
    """The `wanted` rows of a matrix at columns `d`, zero elsewhere."""
    mask = wanted[:, None] & (d < DIM)[None, :]
    return tl.load(matrix + rows[:, None] * DIM + d[None, :], mask, 0.0)


@triton.jit
def _log_densities(means, scales, log_peaks, features, t, length, m, mixtures, DIM: tl.constexpr):
    """Gaussians `m` of one mixture on frames `t` of one run: [frames, mixtures]."""
    constant = tl.load(log_peaks + m, m < mixtures, -float("inf"))
    result = tl.zeros((t.shape[0], m.shape[0]), tl.float32)
    for first in range(0, DIM, _STEP):
        d = first + tl.arange(0, _STEP)
        centre = tl.load(means + d, d < DIM, 0.0)[None, :]
        x = _rows(features, t, t < length, d, DIM) - centre
        mean = _rows(means, m, m < mixtures, d, DIM) - centre
        scale = _rows(scales, m, m < mixtures, d, DIM)
        precision = scale * scale
        constant -= 0.5 * tl.sum(mean * mean * precision, 1)
        result = tl.dot(x, tl.trans(mean * precision), result, input_precision="tf32x3")
        result = tl.dot(x * x, tl.trans(-0.5 * precision), result, input_precision="tf32x3")
    return result + constant[None, :]


@triton.jit(do_not_specialize=_SIZES)
def _log_likelihoods(
    means, scales, log_peaks, features, speakers, pdfs, frames, lengths, offsets,
    means_stride, scales_stride, peaks_stride, out, pdf_count, mixtures,
    DIM: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_M: tl.constexpr, APART: tl.constexpr,
):  # fmt: skip
    run = tl.program_id(0)
    speaker, pdf = tl.load(speakers + run), tl.load(pdfs + run)
    length = tl.load(lengths + run).to(tl.int32)
    means += (speaker * means_stride + pdf) * mixtures * DIM
    scales += (speaker * scales_stride + pdf) * mixtures * DIM
    log_peaks += (speaker * peaks_stride + pdf) * mixtures
    features += tl.load(frames + run) * DIM
    offset = tl.load(offsets + run)
    for first_frame in range(0, length, BLOCK_T):
        t = first_frame + tl.arange(0, BLOCK_T)
        top = tl.full((BLOCK_T,), -3e38, tl.float32)  # finite, so that -inf less it is not NaN
        total = tl.zeros((BLOCK_T,), tl.float32)
        for first in range(0, mixtures, BLOCK_M):
            m = first + tl.arange(0, BLOCK_M)
            log_tile = _log_densities(
                means, scales, log_peaks, features, t, length, m, mixtures, DIM
            )
            if APART:
                real = (t < length)[:, None] & (m < mixtures)[None, :]
                tl.store(out + (offset + t[:, None]) * mixtures + m[None, :], log_tile, real)
            higher = tl.maximum(top, tl.max(log_tile, 1))
            total = total * tl.exp(top - higher) + tl.sum(tl.exp(log_tile - higher[:, None]), 1)
            top = higher
        if not APART:
            tl.store(out + offset + t, top + tl.log(total), t < length)


@triton.jit(do_not_specialize=_SIZES)
def _moments(
    means, scales, log_peaks, features, speakers, pdfs, frames, lengths, offsets,
    means_stride, scales_stride, peaks_stride, emissions, occupancies, counts, sums, squares,
    pdf_count, mixtures,
    DIM: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    """A run is summed in float32 about the mixture's first mean, and runs in float64."""
    run = tl.program_id(0)
    m = tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)
    d = tl.program_id(2) * BLOCK_D + tl.arange(0, BLOCK_D)
    speaker, pdf = tl.load(speakers + run), tl.load(pdfs + run)
    length, offset = tl.load(lengths + run).to(tl.int32), tl.load(offsets + run)
    means += (speaker * means_stride + pdf) * mixtures * DIM
    scales += (speaker * scales_stride + pdf) * mixtures * DIM
    log_peaks += (speaker * peaks_stride + pdf) * mixtures
    features += tl.load(frames + run) * DIM
    centre = tl.load(means + d, d < DIM, 0.0)[None, :]

    count = tl.zeros((BLOCK_M,), tl.float32)
    first = tl.zeros((BLOCK_M, BLOCK_D), tl.float32)
    second = tl.zeros((BLOCK_M, BLOCK_D), tl.float32)
    for first_frame in range(0, length, BLOCK_T):
        t = first_frame + tl.arange(0, BLOCK_T)
        occupancy = tl.load(occupancies + offset + t, t < length, 0.0)
        if tl.max(tl.abs(occupancy)) > 0:
            log_shares = _log_densities(
                means, scales, log_peaks, features, t, length, m, mixtures, DIM
            )
            log_shares -= tl.load(emissions + offset + t, t < length, float("inf"))[:, None]
            shares = tl.where(log_shares > -_NEGLIGIBLE, tl.exp(log_shares), 0.0)
            shares *= occupancy[:, None]
            x = _rows(features, t, t < length, d, DIM) - centre
            count += tl.sum(shares, 0)
            first = tl.dot(tl.trans(shares), x, first, input_precision="tf32x3")
            if squares is not None:
                second = tl.dot(tl.trans(shares), x * x, second, input_precision="tf32x3")

    gaussian = (speaker * pdf_count + pdf) * mixtures + m
    seen = (m < mixtures) & (count != 0)
    n, c, linear = count.to(tl.float64), centre.to(tl.float64), first.to(tl.float64)
    if tl.program_id(2) == 0:
        tl.atomic_add(counts + gaussian, n, seen, "relaxed")
    at, mask = gaussian[:, None] * DIM + d[None, :], seen[:, None] & (d < DIM)[None, :]
    tl.atomic_add(sums + at, linear + c * n[:, None], mask, "relaxed")
    if squares is not None:
        tl.atomic_add(squares + at, second + c * (2 * linear + c * n[:, None]), mask, "relaxed")
