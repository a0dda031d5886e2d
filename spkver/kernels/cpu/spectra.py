"""From samples to a filter bank's energies in one pass, one frame in each SIMD lane.

A frame's even and odd samples are the real and imaginary parts of an FFT of half its size.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from torch import Tensor

from spkver.kernels.cpu import lanes
from spkver.kernels.cpu.lanes import BLOCK, WIDTH
from spkver.kernels.cpu.runtime import Array, arrays, compiled, inner, share_out, threads
from spkver.kernels.cpu.tiles import aligned
from spkver.kernels.operands import Framing


def filter_energies(
    waveforms: Tensor, lengths: Tensor, framing: Framing, filters: Tensor
) -> Tensor:
    window, shift, preemphasis, size = framing
    frames = (waveforms.shape[1] - len(window)) // shift + 1
    out = waveforms.new_zeros(len(waveforms), frames, filters.shape[1])
    (weights,) = arrays(filters.T)
    passed = weights != 0
    bands = np.c_[passed.argmax(1), (len(filters) - passed[:, ::-1].argmax(1)) * passed.any(1)]
    share_out(
        _energies_share,
        threads(64 * waveforms.numel()),
        partial(_new_workspace, size),
        arrays(waveforms.reshape(-1, 1), lengths.clamp(max=frames), window, out),
        (waveforms.shape[1], shift, np.float32(preemphasis)),
        _plan(size),
        (weights, bands),
    )
    return out


def _new_workspace(size: int) -> tuple:
    return np.zeros(WIDTH, np.int64), aligned(size, WIDTH), aligned(size // 2 + 1, WIDTH)


@cache
def _plan(size: int) -> tuple[Array, Array, Array]:
    """Each butterfly's two rows and its angle; each bin's row; and each angle's cosine and sine."""

    def butterflies(first: int, points: int) -> Iterator[tuple[int, int, int]]:
        if half := points // 2:  # depth first, so that the later ones find their rows in the cache
            for i in range(half):
                yield 2 * (first + i), 2 * (first + half + i), i * size // points
            yield from butterflies(first, half)
            yield from butterflies(first + half, half)

    half, bits = size // 2, size.bit_length() - 2
    rows = [2 * int(f"{k % half:0{bits}b}"[::-1], 2) for k in range(half + 1)]
    angles = -2 * np.pi * np.arange(half + 1) / size
    turns = np.c_[np.cos(angles), np.sin(angles)].astype(np.float32)
    return np.array([*butterflies(0, half)], np.uint32), np.array(rows, np.uint32), turns


@compiled
def _energies_share(
    audio: Array, steps: Array, plan: Array, bank: Array, workspace: Array, share: int, shares: int
) -> None:
    (samples, lengths, window, out), (row_length, shift, preemphasis) = audio, steps
    (weights, bands), (starts, tile, power) = bank, workspace
    for b in range(share, len(lengths), shares):
        for first in range(0, lengths[b], WIDTH):
            count = min(WIDTH, lengths[b] - first)
            for lane in range(WIDTH):
                starts[lane] = b * row_length + (first + min(lane, count - 1)) * shift
            _load_frames(samples, starts, window, preemphasis, tile)
            _power_spectra(tile, plan, power)
            for f in range(len(bands)):
                energy = lanes.spread(0)
                for k in range(bands[f, 0], bands[f, 1]):
                    energy = energy + lanes.load(power, k, 0) * weights[f, k]
                lanes.store(tile, 0, 0, energy)
                for lane in range(count):
                    out[b, first + lane, f] = tile[0, lane]


@inner
def _load_frames(samples: Array, starts: Array, window: Array, factor: float, tile: Array) -> None:
    for lane in range(0, WIDTH, BLOCK):
        for n in range(0, len(window), BLOCK):
            lanes.transpose(samples, starts, tile, lane, min(n, len(window) - BLOCK))
    before = lanes.load(tile, 0, 0)  # a frame sees nothing before it
    for n in range(len(window)):
        sample = lanes.load(tile, n, 0)
        lanes.store(tile, n, 0, (sample - before * factor) * window[n])
        before = sample
    for n in range(len(window), len(tile)):
        lanes.store(tile, n, 0, lanes.spread(0))


@inner
def _power_spectra(tile: Array, plan: Array, power: Array) -> None:
    butterflies, rows, turns = plan
    for step in range(len(butterflies)):
        a, b, angle = butterflies[step, 0], butterflies[step, 1], butterflies[step, 2]
        cosine, sine = turns[angle, 0], turns[angle, 1]
        real = _sum_and_difference(tile, a, b)
        imaginary = _sum_and_difference(tile, a + 1, b + 1)
        lanes.store(tile, b, 0, real * cosine - imaginary * sine)
        lanes.store(tile, b + 1, 0, real * sine + imaginary * cosine)
    for k in range(len(rows)):  # part the even samples' spectrum from the odd ones', and join them
        a, b, cosine, sine = rows[k], rows[-1 - k], turns[k, 0], turns[k, 1]
        odd_real = lanes.load(tile, a + 1, 0) + lanes.load(tile, b + 1, 0)
        odd_imaginary = lanes.load(tile, b, 0) - lanes.load(tile, a, 0)
        real = lanes.load(tile, a, 0) + lanes.load(tile, b, 0)
        real = real + odd_real * cosine - odd_imaginary * sine
        imaginary = lanes.load(tile, a + 1, 0) - lanes.load(tile, b + 1, 0)
        imaginary = imaginary + odd_real * sine + odd_imaginary * cosine
        lanes.store(power, k, 0, (real * real + imaginary * imaginary) * 0.25)


@inner(inline="always")
def _sum_and_difference(tile: Array, a: int, b: int) -> Array:
    """The sum replaces row `a`, and the difference is returned."""
    first, second = lanes.load(tile, a, 0), lanes.load(tile, b, 0)
    lanes.store(tile, a, 0, first + second)
    return first - second
