"""Where a recording holds speech, and how far that stands above its noise."""

from collections.abc import Sequence

import numpy as np

from spkver.batching import padded_batches

_DROPOUT_SECONDS = 0.02
_BLOCK_SECONDS = 0.01
_LAG_SECONDS = 1 / 4000  # differences over it peak at 2 kHz; a shorter one hears mostly hiss
_QUIETEST = 2.0**-15  # one step of 16-bit audio
_CLICK_BLOCKS = 7  # a shorter sound is no syllable
_STEADY_BLOCKS = 81  # nor is one that keeps its level for longer
_GAP_BLOCKS = 11  # around speech, in which its gaps are looked for
_RISE_DB = 4.0  # of a syllable, over the steady sound around it
_RANGE_DB = 30.0  # from the loudest syllable to the faintest
_BLOCKS_AT_ONCE = 2**14
_BANG_BLOCKS, _SOFT_DB = 70, 10.0  # or from what is loudest once so many are set aside


def audible(samples: np.ndarray, rate: int, pause_ms: float | None = None) -> np.ndarray:
    """The samples that `kept_samples` keeps."""
    return all_audible([samples], rate, pause_ms)[0]


def all_audible(
    signals: Sequence[np.ndarray], rate: int, pause_ms: float | None = None
) -> list[np.ndarray]:
    """`audible` for each of many, which is quicker together."""
    signals = [_without(signal, _dropouts(signal, rate)) for signal in signals]
    found = zip(signals, _kept_spans(signals, rate, pause_ms), strict=True)
    return [np.concatenate([signal[:0], *(signal[s] for s in spans)]) for signal, spans in found]


def kept_samples(samples: np.ndarray, rate: int, pause_ms: float | None = None) -> np.ndarray:
    """Which samples to hear: none if they hold no speech, and at most `pause_ms` around speech.

    No microphone records exact zeros, so they lie far from every Gaussian and are never kept.
    """
    kept, live = (
        np.zeros(len(samples), bool),
        np.delete(np.arange(len(samples)), _dropouts(samples, rate)),
    )
    for span in _kept_spans([samples[live]], rate, pause_ms)[0]:
        kept[live[span]] = True
    return kept


def _kept_spans(signals: list[np.ndarray], rate: int, pause_ms: float | None) -> list[list[slice]]:
    _, block = _lag_and_block(rate)
    spans: list[list[slice]] = [[] for _ in signals]
    counts = np.array([len(signal) // block for signal in signals])
    for members in padded_batches([(count, 1) for count in counts], _BLOCKS_AT_ONCE):
        speech = _speech(_levels([signals[i] for i in members], rate), counts[members])
        if pause_ms is None:
            near = speech | speech.any(1, keepdims=True)
        else:
            near = _running(np.maximum, speech, 1 + 2 * round(pause_ms / 1000 * rate / block))
        near &= np.arange(near.shape[1]) < counts[members, None]
        rows, edges = np.diff(near, prepend=False, append=False).nonzero()
        for row, (first, stop) in zip(rows[::2], edges.reshape(-1, 2).tolist(), strict=True):
            last = stop == counts[members[row]]  # the samples after the last block go with it
            spans[members[row]].append(slice(first * block, None if last else stop * block))
    return spans


def speech_and_clarity(samples: np.ndarray, rate: int) -> tuple[float, float]:
    """Seconds of speech, and the decibels from its peaks down to the gaps between them.

    Noise and echoes fill those gaps. Pauses do not count, since they could be of anything.
    """
    levels, (_, block) = _levels([samples], rate), _lag_and_block(rate)
    (speech,) = _speech(levels, np.array([len(samples) // block]))
    if not speech.any():
        return 0.0, 0.0
    near = np.sort(levels[0][:, _running(np.maximum, speech, _GAP_BLOCKS)])
    peaks, gaps = near[:, -1 - near.shape[1] // 8], near[:, near.shape[1] // 8]
    return float(speech.sum() * block / rate), float((peaks - gaps).mean())


def _without(samples: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.delete(samples, places) if len(places) else samples


def _dropouts(samples: np.ndarray, rate: int) -> np.ndarray:
    shortest = max(2, round(rate * _DROPOUT_SECONDS))
    probes = samples[:: shortest // 2] == 0  # a dropout holds two of these in a row
    if not (probes[1:] & probes[:-1]).any():
        return np.empty(0, int)
    zeros = np.flatnonzero(samples == 0)
    run = np.cumsum(np.diff(zeros, prepend=zeros[0]) > 1)
    return zeros[np.bincount(run)[run] >= shortest]


def _lag_and_block(rate: int) -> tuple[int, int]:
    """In samples."""
    lag = max(1, round(rate * _LAG_SECONDS))
    return lag, 2 * lag * max(3, round(rate * _BLOCK_SECONDS / (2 * lag)))


def _levels(signals: list[np.ndarray], rate: int) -> np.ndarray:
    """Decibels [signals, 2, blocks] near 500 Hz and near 2 kHz.

    Each band is a difference, which keeps rumble from counting.
    """
    lag, block = _lag_and_block(rate)
    power = np.zeros((len(signals), 2, max(1, max(map(len, signals)) // block)), np.float32)
    inner, mean = np.zeros(power.shape[::2], bool), np.full(2 * lag, 0.5 / lag, np.float32)
    for row, signal in enumerate(signals):
        count = len(signal) // block
        samples = signal[: count * block]
        for band, (values, gap) in enumerate(
            [(samples.reshape(-1, 2 * lag) @ mean, 2), (samples, lag)]
        ):
            power[row, band, :count] = _power_of_differences(values, gap, count)
        inner[row, 1 : max(count - 1, 0)] = True
    smoothed = (np.roll(power, 1, 2) + power + np.roll(power, -1, 2)) / 3
    return 10 * np.log10(np.maximum(np.where(inner[:, None], smoothed, power), _QUIETEST**2))


def _power_of_differences(values: np.ndarray, gap: int, blocks: int) -> np.ndarray | float:
    """Between values a `gap` apart, within each of so many blocks."""
    if not blocks:
        return 0.0
    differences = np.empty_like(values)
    np.subtract(values[gap:], values[:-gap], out=differences[:-gap])
    within = differences.reshape(blocks, -1)[:, :-gap]
    return np.vecdot(within, within) / within.shape[1]


def _speech(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which of each signal's `counts` blocks belong to syllables: [signals, blocks].

    Those are rises of level that neither flash by nor stay.
    """
    real = np.arange(levels.shape[2]) < (counts * (counts >= _CLICK_BLOCKS))[:, None, None]
    sustained = _lasting(levels, real, _CLICK_BLOCKS)
    rising = real & (sustained > _lasting(sustained, real, _STEADY_BLOCKS) + _RISE_DB)
    ranked = np.sort(np.where(rising, sustained, -np.inf))[..., ::-1]
    place = np.clip(counts, 1, _BANG_BLOCKS)[:, None, None] - 1
    loudest, after_a_bang = ranked[..., :1], np.take_along_axis(ranked, place, 2)
    faintest = np.where(after_a_bang > -np.inf, after_a_bang - _SOFT_DB, np.inf)
    return (rising & (sustained > np.minimum(loudest - _RANGE_DB, faintest))).any(1)


def _lasting(levels: np.ndarray, real: np.ndarray, blocks: int) -> np.ndarray:
    """Without the peaks that last fewer `blocks`."""
    least = _running(np.minimum, np.where(real, levels, np.inf), blocks)
    return _running(np.maximum, np.where(real, least, -np.inf), blocks)


def _running(extreme: np.ufunc, values: np.ndarray, width: int) -> np.ndarray:
    """The `extreme` of a window around each step of the last axis. Its reach doubles each pass."""
    first, last = (values[..., [edge]].repeat(width // 2, -1) for edge in (0, -1))
    values, reach = np.concatenate([first, values, last], -1), 1
    while reach < width:
        shift = min(reach, width - reach)
        values, reach = extreme(values[..., :-shift], values[..., shift:]), reach + shift
    return values
