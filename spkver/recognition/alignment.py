"""An HMM's emissions on a batch of phrases, as a trellis for the kernels to search."""

from math import inf

import torch
from torch import Tensor

from spkver import kernels
from spkver.kernels import Band, Runs, Trellis
from spkver.kernels.operands import log_complement
from spkver.models.hmm import Hmm
from spkver.recognition.phrases import Batch


def build_trellis(model: Hmm, batch: Batch, speakers: Tensor | None = None) -> tuple[Trellis, Runs]:
    """Evaluate the batch's band, each row under its own of the model's `speakers` [batch].

    The runs say which mixture and frames the trellis's cells stand for.
    """
    speakers = (torch.zeros_like(batch.graph) if speakers is None else speakers)[:, None]
    pdfs = batch.graphs.pdfs[batch.graph]
    real, pdfs = pdfs >= 0, pdfs.clamp(min=0)
    own = torch.arange(pdfs.shape[1], device=pdfs.device).expand_as(pdfs)
    if batch.band:
        band, evaluated = batch.band, own
    else:  # states with one pdf share the cells of the first of them
        band = Band(torch.zeros_like(pdfs), batch.lengths[:, None] * real)
        first = pdfs.new_zeros(len(pdfs), model.means.shape[1])
        evaluated = first.scatter_reduce_(1, pdfs, own, "amin", include_self=False).gather(1, pdfs)
    lengths = (band.stop - band.start) * (evaluated == own)
    runs = Runs.of(speakers, pdfs, batch.starts[:, None] + band.start, lengths)
    log_stay = model.log_stay[speakers % len(model.log_stay), pdfs]
    trellis = Trellis(
        batch.graphs,
        batch.graph,
        batch.lengths,
        batch.longest,
        log_stay,
        log_complement(log_stay),
        band,
        runs.offsets.view_as(pdfs).gather(1, evaluated) - band.start,
        kernels.log_likelihoods(model.gaussians(), batch.features, runs),
    )
    return trellis, runs


def narrow(model: Hmm, batch: Batch, beam: float) -> tuple[Batch, Tensor]:
    """Search the whole of each phrase: the batch cut down to `beam`, and the best path's score."""
    batch = batch._replace(band=None)
    trellis, _ = build_trellis(model, batch)
    if beam == inf:
        return batch, kernels.forward(trellis, best=True)
    alignment = kernels.viterbi(trellis, beam)
    return batch._replace(band=alignment.band), alignment.log_best
