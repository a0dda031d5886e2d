"""Where a recording holds speech, and how far that stands above its noise."""

import numpy as np

_DROPOUT_SECONDS = 0.02
_BLOCK_SECONDS = 0.01
_LAG_SECONDS = 1 / 4000  # differences over it peak at 2 kHz; a shorter one hears mostly hiss
_QUIETEST = 2.0**-15  # one step of 16-bit audio
_CLICK_BLOCKS = 7  # a shorter sound is no syllable
_STEADY_BLOCKS = 81  # nor is one that keeps its level for longer
_GAP_BLOCKS = 11  # around speech, in which its gaps are looked for
_RISE_DB = 4.0  # of a syllable, over the steady sound around it
_RANGE_DB = 30.0  # from the loudest syllable to the faintest
_BANG_BLOCKS, _SOFT_DB = 70, 10.0  # or from what is loudest once so many are set aside


def audible(samples: np.ndarray, rate: int, pause_ms: float | None = None) -> np.ndarray:
    """The samples that `kept_samples` keeps."""
    kept = kept_samples(samples, rate, pause_ms)
    return samples if kept.all() else samples[kept]


def kept_samples(samples: np.ndarray, rate: int, pause_ms: float | None = None) -> np.ndarray:
    """Which samples to hear: none if they hold no speech, and at most `pause_ms` around speech.

    No microphone records exact zeros, so they lie far from every Gaussian and are never kept.
    """
    kept = np.ones(len(samples), bool)
    if len(dropouts := _dropouts(samples, rate)):
        kept[dropouts] = False
        samples = samples[kept]
    levels, block = _levels(samples, rate)
    speech = _speech(levels)
    if not speech.any():
        kept[:] = False
    elif pause_ms is not None:
        near = _running(np.maximum, speech, 1 + 2 * round(pause_ms / 1000 * rate / block))
        near = np.append(near, near[-1]).repeat(block)[: len(samples)]
        kept[kept if len(dropouts) else ...] = near
    return kept


def speech_and_clarity(samples: np.ndarray, rate: int) -> tuple[float, float]:
    """Seconds of speech, and the decibels from its peaks down to the gaps between them.

    Noise and echoes fill those gaps. Pauses do not count, since they could be of anything.
    """
    levels, block = _levels(samples, rate)
    speech = _speech(levels)
    if not speech.any():
        return 0.0, 0.0
    near = np.sort(levels[:, _running(np.maximum, speech, _GAP_BLOCKS)])
    peaks, gaps = near[:, -1 - near.shape[1] // 8], near[:, near.shape[1] // 8]
    return float(speech.sum() * block / rate), float((peaks - gaps).mean())


def _dropouts(samples: np.ndarray, rate: int) -> np.ndarray:
    shortest = max(2, round(rate * _DROPOUT_SECONDS))
    probes = samples[:: shortest // 2] == 0  # a dropout holds two of these in a row
    if not (probes[1:] & probes[:-1]).any():
        return np.empty(0, int)
    zeros = np.flatnonzero(samples == 0)
    run = np.cumsum(np.diff(zeros, prepend=zeros[0]) > 1)
    return zeros[np.bincount(run)[run] >= shortest]


def _levels(samples: np.ndarray, rate: int) -> tuple[np.ndarray, int]:
    """Decibels [2, blocks] near 500 Hz and near 2 kHz, and the samples in a block.

    Each band is a difference, which keeps rumble from counting.
    """
    lag = max(1, round(rate * _LAG_SECONDS))
    block = 2 * lag * max(3, round(rate * _BLOCK_SECONDS / (2 * lag)))
    blocks = samples[: len(samples) // block * block].reshape(-1, block)
    means = blocks.reshape(-1, 2 * lag) @ np.full(2 * lag, 0.5 / lag, np.float32)
    means = means.reshape(len(blocks), block // (2 * lag))
    bands = means[:, 2:] - means[:, :-2], blocks[:, lag:] - blocks[:, :-lag]
    power = np.array([np.einsum("ij,ij->i", band, band) / band.shape[1] for band in bands])
    power[:, 1:-1] = (power[:, :-2] + power[:, 1:-1] + power[:, 2:]) / 3
    return 10 * np.log10(np.maximum(power, _QUIETEST**2)), block


def _speech(levels: np.ndarray) -> np.ndarray:
    """The blocks that belong to syllables: rises of level that neither flash by nor stay."""
    if levels.shape[1] < _CLICK_BLOCKS:
        return np.zeros(0, bool)
    sustained = _lasting(levels, _CLICK_BLOCKS)
    rising = sustained > _lasting(sustained, _STEADY_BLOCKS) + _RISE_DB
    ranked = np.sort(np.where(rising, sustained, -np.inf))[:, ::-1]
    loudest, after_a_bang = ranked[:, :1], ranked[:, :_BANG_BLOCKS][:, -1:]
    faintest = np.where(after_a_bang > -np.inf, after_a_bang - _SOFT_DB, np.inf)
    return (rising & (sustained > np.minimum(loudest - _RANGE_DB, faintest))).any(0)


def _lasting(levels: np.ndarray, blocks: int) -> np.ndarray:
    """Without the peaks that last fewer `blocks`."""
    return _running(np.maximum, _running(np.minimum, levels, blocks), blocks)


def _running(extreme: np.ufunc, values: np.ndarray, width: int) -> np.ndarray:
    """The `extreme` of a window around each step of the last axis. Its reach doubles each pass."""
    steps = np.arange(-(width // 2), values.shape[-1] + width // 2)
    values, reach = values.take(steps, -1, mode="clip"), 1
    while reach < width:
        shift = min(reach, width - reach)
        values, reach = extreme(values[..., :-shift], values[..., shift:]), reach + shift
    return values
