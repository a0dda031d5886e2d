"""Baum-Welch for a semi-continuous HMM, whose codebooks stay as they are."""

from collections.abc import Iterable
from typing import Any

import torch

from spkver import kernels
from spkver.models.semicontinuous import SemiContinuousHmm, Stream
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Batch

_PRIOR_FRAMES = 10.0  # spread over all codewords, so that none is impossible in any state


def reestimate_weights(
    model: SemiContinuousHmm, batches: Iterable[Batch], aligner: Any = None
) -> tuple[SemiContinuousHmm, float]:
    """One iteration, and the log-likelihood per frame of the `aligner`: by default, the model."""
    counts = [torch.zeros_like(stream.weights, dtype=torch.float64) for stream in model.streams]
    stays, log_likelihood = counts[0].new_zeros(model.log_stay.shape[1]), 0.0
    for batch in batches:
        trellis, runs = build_trellis(aligner or model, batch)
        log_total, occupancies, stayed = kernels.forward_backward(trellis)
        stays.index_add_(0, runs.pdfs, stayed.flatten().double())
        log_likelihood += float(log_total.nan_to_num(neginf=0).sum())
        cells = occupancies.nonzero()[:, 0]
        own = runs.singles(cells)
        for stream, total in zip(model.streams, counts, strict=True):
            chosen, densities, _ = stream.quantized(batch.frames.features)
            at = chosen[own.frames], own.pdfs[:, None]
            shares = stream.weights[at] * densities[own.frames]
            shares *= occupancies[cells, None] / shares.sum(1, keepdim=True)
            total.index_put_(at, shares.double(), accumulate=True)

    frames = counts[0].sum(0)
    streams = [
        Stream(
            old.first,
            old.codebook,
            old.best,
            (own + _PRIOR_FRAMES / len(own)) / (frames + _PRIOR_FRAMES),
        )
        for old, own in zip(model.streams, counts, strict=True)
    ]
    log_stay = ((stays + 0.5) / (frames + 1)).log()[None]
    return SemiContinuousHmm(streams, log_stay), log_likelihood / float(frames.sum())
