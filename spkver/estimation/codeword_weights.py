"""Baum-Welch for a semi-continuous HMM, whose codebooks stay as they are."""

from collections.abc import Iterable

import torch

from spkver import kernels
from spkver.estimation.iterative import Rank
from spkver.models.background import Background, Iteration
from spkver.models.hmm_set import HmmSet
from spkver.models.semicontinuous import SemiContinuousHmm, Stream
from spkver.recognition.alignment import narrowed
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Batch, Phrases

_PRIOR_FRAMES = 10.0  # spread over all codewords, so that none is impossible in any state


class CodewordWeights:
    """A `continuous` model aligns the first iteration, and sets the band of the rest."""

    def __init__(
        self,
        phrases: Phrases,
        continuous: Background,
        model: SemiContinuousHmm,
        iterations: int,
        beam: float,
    ) -> None:
        self.phrases, self.continuous = phrases, continuous.model
        self.background, self.iterations, self.beam = (
            continuous._replace(model=model),
            iterations,
            beam,
        )

    def begin(self, rank: Rank) -> None:
        batches = self.phrases.batches(self.background.units.network)
        self.batches = [narrowed(self.continuous, batch, self.beam) for batch in batches]

    def iterate(self, number: int) -> None:
        model, units, history = self.background
        aligner = None if number else self.continuous
        model, log_likelihood = reestimate_weights(model, self.batches, aligner)
        step = Iteration(len(model.streams[0].weights), log_likelihood, history[-1].failed)
        self.background = Background(model, units, [*history, step])


def reestimate_weights(
    model: SemiContinuousHmm, batches: Iterable[Batch], aligner: HmmSet | None = None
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
        singles = runs.singles(cells)
        for stream, total in zip(model.streams, counts, strict=True):
            chosen, densities, _ = stream.quantized(batch.frames.features)
            at = chosen[singles.frames], singles.pdfs[:, None]
            shares = stream.weights[at] * densities[singles.frames]
            shares *= occupancies[cells, None] / shares.sum(1, keepdim=True)
            total.index_put_(at, shares.double(), accumulate=True)

    frames = counts[0].sum(0)
    streams = [
        Stream(
            old.first,
            old.codebook,
            old.best,
            (stream_counts + _PRIOR_FRAMES / len(stream_counts)) / (frames + _PRIOR_FRAMES),
        )
        for old, stream_counts in zip(model.streams, counts, strict=True)
    ]
    log_stay = ((stays + 0.5) / (frames + 1)).log()[None]
    return SemiContinuousHmm(streams, log_stay), log_likelihood / float(frames.sum())
