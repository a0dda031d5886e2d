"""The score of a trial: how much better the claimed speaker's model explains a phrase."""

import torch
from torch import Tensor

from spkver import kernels
from spkver.batching import budget, slices
from spkver.models.hmm import Hmm
from spkver.recognition.alignment import build_trellis, narrow
from spkver.recognition.phrases import Batch, Phrases

REJECTED = -1000.0
"""The score of a trial that cannot be judged. Every other score is higher."""


def likelihood_ratios(
    background: Hmm, models: Hmm, phrases: Phrases, speakers: Tensor, tests: Tensor, beam: float
) -> Tensor:
    """Per-frame log ratios [trials] of `speakers` [trials] on the phrases `tests` [trials].

    Each model takes its own best path, among the cells within `beam` of the background model's.
    A phrase with no path, being silent or too short for its prompt, scores `REJECTED`.
    """
    scores = torch.empty_like(tests, dtype=torch.float64)
    for whole in phrases.batches():
        batch, log_background = narrow(background, whole, beam)
        row_of = tests.new_full((len(phrases),), -1)
        row_of[batch.phrase] = batch.graph
        trials = (row_of[tests] >= 0).nonzero()[:, 0]
        trials = trials[speakers[trials].argsort(stable=True)]  # few models at a time stay in cache
        for part in slices(len(trials), _row_cost(batch), budget(phrases.device)):
            chosen = trials[part]
            rows = row_of[tests[chosen]]
            trellis, _ = build_trellis(models, batch.rows(rows), speakers[chosen])
            log_ratios = kernels.forward(trellis, best=True) - log_background[rows]
            scores[chosen] = log_ratios / batch.lengths[rows]
    return torch.where(scores.isfinite(), scores.clamp(min=REJECTED + 1), REJECTED)


def _row_cost(batch: Batch) -> int:
    """The most numbers that one trial needs: its cells, and its tables by state."""
    states = batch.graphs.pdfs.shape[1]
    cells = (batch.band.stop - batch.band.start).sum(1).max() if batch.band else None
    return 16 * states + (batch.longest * states if cells is None else int(cells))
