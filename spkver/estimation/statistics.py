"""The E-step: all that any update needs to know about some speech."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add

import torch
from torch import Tensor

from spkver import kernels
from spkver.batching import sums
from spkver.models.hmm_set import HmmSet
from spkver.recognition.emissions import build_trellis, log_transitions
from spkver.recognition.phrases import Batch
from spkver.serialization import storable


@storable
@dataclass(frozen=True)
class Statistics:
    """Float64 sums for each speaker. Those of two batches, ranks or sessions add with `+`."""

    counts: Tensor  # [speakers, pdfs, mixtures], frames
    sums: Tensor  # [speakers, pdfs, mixtures, dim]
    squares: Tensor  # [speakers, pdfs, mixtures, dim], or [..., 0] if no variance is to change
    stays: Tensor  # [speakers, pdfs], self-loops taken
    log_likelihood: Tensor  # [speakers]
    phrases: Tensor  # [speakers], those that had a path; the others add nothing

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(*map(add, vars(self).values(), vars(other).values()))

    @classmethod
    def joined(cls, parts: Iterable["Statistics"]) -> "Statistics":
        """The speakers of several, one after another."""
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def moments(self) -> kernels.Moments:
        return kernels.Moments(self.counts, self.sums, self.squares)

    @property
    def log_likelihood_per_frame(self) -> float:
        return float(self.log_likelihood.sum() / self.counts.sum())


def accumulate(
    model: HmmSet, batches: Iterable[Batch], speakers: Tensor | None = None, squares: bool = True
) -> Statistics:
    """Forward-backward over the batches. `speakers` [phrases] says whose each phrase is.

    A model of one speaker aligns them all.
    """
    count = 1 if speakers is None else int(speakers.max()) + 1
    return reduce(add, (_of_batch(model, batch, speakers, count, squares) for batch in batches))


def _of_batch(
    model: HmmSet, batch: Batch, speakers: Tensor | None, count: int, squares: bool
) -> Statistics:
    owners = torch.zeros_like(batch.phrase) if speakers is None else speakers[batch.phrase]
    gaussians, (features, starts, lengths, _) = model.gaussians(), batch.frames
    if model.log_stay.shape[1] == 1:  # a plain mixture has one path, which needs no search
        runs = kernels.Runs.of(owners, owners * 0, starts, lengths)
        emissions, moments = kernels.whole_moments(gaussians, features, runs, count, squares)
        log_stay, log_leave = (
            log_steps[:, 0] for log_steps in log_transitions(model, owners, runs.pdfs[:, None])
        )
        stays = (lengths - 1).clamp(min=0)
        log_total = sums(emissions.double(), lengths) + stays * log_stay + log_leave
        log_total = log_total.where(lengths > 0, -torch.inf)
    else:
        trellis, runs = build_trellis(model, batch, owners)
        log_total, occupancies, stays = kernels.forward_backward(trellis)
        cells = trellis.emissions, occupancies
        moments = kernels.moments(gaussians, features, runs, *cells, count, squares)

    def summed(values: Tensor, slots: Tensor, *shape: int) -> Tensor:
        total = log_total.new_zeros(count, *shape)
        total.view(-1).index_add_(0, slots, values.flatten().double())
        return total

    pdfs = model.means.shape[1]
    return Statistics(
        *moments,
        summed(stays, runs.speakers * pdfs + runs.pdfs, pdfs),
        summed(log_total.nan_to_num(neginf=0), owners),
        summed(log_total.isfinite(), owners),
    )
