"""An HMM's emissions on a batch of phrases, as a trellis for the kernels to search."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from spkver import kernels
from spkver.batching import budget, slices
from spkver.kernels import Band, Runs, Trellis
from spkver.kernels.operands import log_complement
from spkver.models.hmm_set import HmmSet, TransformedHmmSet
from spkver.recognition.phrases import Batch, Frames


class Stack(NamedTuple):
    """Speakers who differ from the background only in their means, each on every row of a batch."""

    background: HmmSet
    means: Tensor  # [speakers, pdfs, mixtures, dim]
    places: Tensor  # [trials], of each one's speaker among these

    def emit(
        self, frames: Frames, pdfs: Tensor, starts: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Runs]:
        """Log-likelihoods [speakers, cells] of runs [batch, runs] of each row's frames."""
        runs = Runs.of(pdfs.new_zeros(()), pdfs, frames.starts[:, None] + starts, lengths)
        operands = self.background.gaussians(), self.means, frames.features, runs
        return kernels.adapted_log_likelihoods(*operands), runs

    def trellis(self, model: HmmSet, batch: Batch, speakers: Tensor, rows: Tensor) -> Trellis:
        """As `build_trellis` gives it for the trials' `rows` of a batch with a band."""
        assert batch.band
        pdfs, (start, stop) = batch.graphs.pdfs[batch.graph].clamp(min=0), batch.band
        emissions, runs = self.emit(batch.frames, pdfs, start, stop - start)
        offsets = (runs.offsets.view_as(pdfs) - start)[rows] + runs.cells * self.places[:, None]
        batch = batch.rows(rows)
        return _trellis(
            model, batch, speakers, pdfs[rows], batch.band, offsets, emissions.flatten()
        )


def build_trellis(model: Any, batch: Batch, speakers: Tensor | None = None) -> tuple[Trellis, Runs]:
    """Evaluate the batch's band, each row under its own of the model's `speakers` [batch].

    The runs say which mixture and frames the trellis's cells stand for.
    """
    speakers = torch.zeros_like(batch.graph) if speakers is None else speakers
    if batch.band is None:
        (trellis,), runs = whole_trellises(model, [batch], speakers)
        return trellis, runs
    pdfs, (start, stop) = batch.graphs.pdfs[batch.graph].clamp(min=0), batch.band
    emissions, runs = emit(model, batch.frames, speakers, pdfs, start, stop - start)
    offsets = runs.offsets.view_as(pdfs) - start
    return _trellis(model, batch, speakers, pdfs, batch.band, offsets, emissions), runs


def whole_trellises(
    model: Any, batches: Sequence[Batch], speakers: Tensor
) -> tuple[list[Trellis], Runs]:
    """Every state in every frame, for batches that are the same frames on other graphs.

    A row's states with one pdf, in whichever graph, share the cells of the first of them.
    """
    frames, by_graph = batches[0].frames, [batch.graphs.pdfs[batch.graph] for batch in batches]
    pdfs = torch.cat(by_graph, 1)
    stops, pdfs = frames.lengths[:, None] * (pdfs >= 0), pdfs.clamp(min=0)
    states, starts = torch.arange(pdfs.shape[1], device=pdfs.device).expand_as(pdfs), 0 * pdfs
    first = pdfs.new_zeros(len(pdfs), model.log_stay.shape[1])
    first = first.scatter_reduce_(1, pdfs, states, "amin", include_self=False).gather(1, pdfs)
    emissions, runs = emit(model, frames, speakers, pdfs, starts, stops * (first == states))
    offsets, sizes = runs.offsets.view_as(pdfs).gather(1, first), [g.shape[1] for g in by_graph]
    columns = (
        [part.contiguous() for part in table.split(sizes, 1)]
        for table in (pdfs, starts, stops, offsets)
    )
    return [
        _trellis(model, batch, speakers, pdfs, Band(start, stop), offsets, emissions)
        for batch, pdfs, start, stop, offsets in zip(batches, *columns, strict=True)
    ], runs


def _trellis(model: Any, batch: Batch, speakers: Tensor, pdfs: Tensor, *cells: Any) -> Trellis:
    steps, frames = log_transitions(model, speakers, pdfs), batch.frames
    return Trellis(batch.graphs, batch.graph, frames.lengths, frames.longest, *steps, *cells)


@torch.no_grad()
def sketch_trellis(model: HmmSet, batch: Batch) -> Trellis:
    """Every cell, with each mixture as one Gaussian of its mean and variance.

    That is one small matrix product, and close enough to say where the real paths cannot be.
    """
    weights, frames = model.log_weights[0, ..., None].exp(), batch.frames
    means = (weights * model.means[0]).sum(1)
    spreads = model.variances[0] + (model.means[0] - means[:, None]) ** 2
    precisions = 1 / (weights * spreads).sum(1)
    centre = means.mean(0)
    means, x = means - centre, frames.features
    constants = (precisions.log() - means**2 * precisions).sum(1, keepdim=True) / 2
    table = x.new_empty(len(means), len(x))
    for part in slices(len(x), 16 * (len(means) + x.shape[1]), budget(x.device)):  # in the cache
        centred = (x[part] - centre).T
        torch.addmm(constants, means * precisions, centred, out=table[:, part])
        table[:, part].addmm_(precisions, centred.square_(), alpha=-0.5)

    pdfs = batch.graphs.pdfs[batch.graph]
    band, pdfs = (
        Band(torch.zeros_like(pdfs), frames.lengths[:, None] * (pdfs >= 0)),
        pdfs.clamp(min=0),
    )
    steps = log_transitions(model, torch.zeros_like(batch.graph), pdfs)
    offsets, sizes = pdfs * len(x) + frames.starts[:, None], (frames.lengths, frames.longest)
    return Trellis(batch.graphs, batch.graph, *sizes, *steps, band, offsets, table.flatten())


def log_transitions(model: HmmSet, speakers: Tensor, pdfs: Tensor) -> tuple[Tensor, Tensor]:
    """Of staying and of leaving, for `speakers` [batch] in `pdfs` [batch, states]."""
    rows = speakers % len(model.log_stay)
    log_stay, log_leave = model.log_stay[rows], log_complement(model.log_stay)[rows]
    return log_stay.gather(1, pdfs), log_leave.gather(1, pdfs)


def emit(
    model: HmmSet, frames: Frames, speakers: Tensor, pdfs: Tensor, starts: Tensor, lengths: Tensor
) -> tuple[Tensor, Runs]:
    """Log-likelihoods [cells] of runs [batch, runs] of each row's frames, under its speaker."""
    runs = Runs.of(speakers[:, None], pdfs, frames.starts[:, None] + starts, lengths)
    if not isinstance(model, TransformedHmmSet):
        return model.log_likelihoods(frames.features, runs), runs

    first = frames.longest * torch.arange(len(speakers), device=speakers.device)
    by_row = runs._replace(frames=(first[:, None] + starts).flatten())
    return model.log_likelihoods_by_row(frames.padded(), speakers, by_row), runs
