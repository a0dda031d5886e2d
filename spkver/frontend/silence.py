"""Samples that say nothing about a speaker."""

import numpy as np

_DROPOUT_SECONDS = 0.02
_BLOCK_SECONDS = 0.05
_LAG_SECONDS = 1 / 4000  # differences over it peak at 2 kHz; a shorter one hears mostly hiss
_QUIETEST = 2.0**-15  # one step of 16-bit audio
_LEAST_RANGE_DB = 6.0


def audible(samples: np.ndarray, rate: int) -> np.ndarray:
    """The samples without their stretches of digital silence; none if the rest is silent too.

    No microphone records exact zeros, so they lie far from every Gaussian and would swamp a score.
    """
    if len(dropouts := _dropouts(samples, rate)):
        samples = np.delete(samples, dropouts)
    return samples[:0] if _is_silent(samples, rate) else samples


def kept_samples(samples: np.ndarray, rate: int) -> np.ndarray:
    """Where each sample that is not digital silence lay."""
    return np.delete(np.arange(len(samples)), _dropouts(samples, rate))


def _dropouts(samples: np.ndarray, rate: int) -> np.ndarray:
    shortest = max(2, round(rate * _DROPOUT_SECONDS))
    probes = samples[:: shortest // 2] == 0  # a dropout holds two of these in a row
    if not (probes[1:] & probes[:-1]).any():
        return np.empty(0, int)
    zeros = np.flatnonzero(samples == 0)
    run = np.cumsum(np.diff(zeros, prepend=zeros[0]) > 1)
    return zeros[np.bincount(run)[run] >= shortest]


def _is_silent(samples: np.ndarray, rate: int) -> bool:
    """Too faint, or as steady as hiss and hum are. Differences keep rumble from counting."""
    block, lag = (max(1, round(rate * own)) for own in (_BLOCK_SECONDS, _LAG_SECONDS))
    changes = samples[lag:] - samples[:-lag]
    blocks = changes[: len(changes) // block * block].reshape(-1, block)
    if not len(blocks):
        return True
    power = np.einsum("ij,ij->i", blocks, blocks) / block
    return bool(power.max() < max(_QUIETEST**2, power.min() * 10 ** (_LEAST_RANGE_DB / 10)))
