"""The score of a trial: how much better the claimed speaker's HMM explains a phrase."""

from collections.abc import Callable, Sequence
from math import nan
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from spkver import kernels
from spkver.batching import starts_of, sums
from spkver.language.units import Units
from spkver.models.hmm_set import HmmSet, TransformedHmmSet
from spkver.recognition.alignment import Aligned, Segments
from spkver.recognition.emissions import build_trellis, emit, log_transitions
from spkver.recognition.phrases import Batch, Frames, Phrases
from spkver.scoring.trials import Trials, UnitScores

Search = Callable[[HmmSet, Tensor, Tensor], Tensor]
"""Scores [rows, segments] of a model's speakers [rows] on some rows [rows] of a batch."""


class Scoring(NamedTuple):
    beam: float = 0.0  # around the background model's path; 0 reuses it
    silence: bool = True  # whether its frames count
    by: str = "utterance"  # the unit of a score: or phone, or state


def likelihood_ratios(
    background: HmmSet,
    units: Units,
    models: HmmSet,
    phrases: Phrases,
    aligned: Sequence[Aligned],
    trials: Trials,
    scoring: Scoring,
) -> UnitScores:
    """Log ratios per frame, over each unit of the background model's alignment."""
    groups = [_groups(batch.segments, units, scoring) for batch in aligned]
    sizes = trials.phrases.new_zeros(len(phrases))
    for batch, group in zip(aligned, groups, strict=True):
        sizes[batch.phrase] = group.amax(1)
    first = starts_of(sizes[trials.phrases])
    values = first.new_full((int(sizes[trials.phrases].sum()),), nan, dtype=torch.float32)

    for batch, group in zip(aligned, groups, strict=True):
        if not group.any():
            continue
        search, cost = _search(phrases, units, batch, scoring)
        if isinstance(models, TransformedHmmSet):
            cost += 2 * phrases.features.dim * int(batch.segments.lengths.sum(1).max())
        every = torch.arange(len(group), device=group.device)
        baseline = search(background, every * 0, every)
        durations = _by_group(batch.segments.lengths, group)
        for chosen, rows in trials.on(batch.phrase, cost):
            ratios = search(models, trials.speakers[chosen], rows) - baseline[rows]
            means = _by_group(ratios, group[rows], durations.shape[1]) / durations[rows].clamp(
                min=1
            )
            row, unit = durations[rows].nonzero().T
            values[first[chosen][row] + unit] = means[row, unit].float()
    return UnitScores(values, sizes, trials.phrases)


def _groups(segments: Segments, units: Units, scoring: Scoring) -> Tensor:
    """The unit of each segment, from 1; 0 for those that do not count."""
    counted = segments.lengths > 0
    if not scoring.silence:
        counted &= ~torch.isin(segments.pdfs, segments.pdfs.new_tensor(units.silent))
    if scoring.by == "utterance":
        return counted.long()
    opens = counted & segments.opens_unit(units) if scoring.by == "phone" else counted
    return opens.cumsum(1) * counted


def _by_group(values: Tensor, group: Tensor, groups: int | None = None) -> Tensor:
    groups = int(group.max()) if groups is None else groups
    return values.new_zeros(len(values), groups + 1).scatter_add(1, group, values)[:, 1:]


def _search(
    phrases: Phrases, units: Units, aligned: Aligned, scoring: Scoring
) -> tuple[Search, int]:
    """How each model finds its path, and the numbers that one row needs for it."""
    members, segments = aligned.phrase.tolist(), aligned.segments
    if not scoring.beam:
        frames = phrases.frames(members)

        def shared(model: HmmSet, speakers: Tensor, rows: Tensor) -> Tensor:
            return path_scores(model, speakers, frames.rows(rows), segments.rows(rows))

        return shared, frames.longest + 24 * segments.pdfs.shape[1]

    networks = [units.network(phrases.prompts[member]) for member in members]
    batch = phrases.batch(members, networks)._replace(band=aligned.band)
    states, whole = batch.graphs.pdfs.shape[1], scoring.by == "utterance"

    def searched(model: HmmSet, speakers: Tensor, rows: Tensor) -> Tensor:
        if whole and scoring.silence:  # only the total matters
            log_best = kernels.forward(build_trellis(model, batch.rows(rows), speakers)[0], True)
            return pad(log_best[:, None], (0, segments.pdfs.shape[1] - 1))
        return _searched_path_scores(model, speakers, batch.rows(rows), segments.rows(rows))

    if batch.band and phrases.device.type == "cpu":
        cells = int((batch.band.stop - batch.band.start).sum(1).max())
        return searched, 24 * states + 8 * batch.frames.longest + cells
    return searched, (24 + batch.frames.longest) * states


def path_scores(model: HmmSet, speakers: Tensor, frames: Frames, segments: Segments) -> Tensor:
    """The score of each of the given segments, [batch, segments]."""
    pdfs, lengths = segments.pdfs, segments.lengths
    emissions, _ = emit(model, frames, speakers, pdfs, segments.starts, lengths)
    log_stay, log_leave = log_transitions(model, speakers, pdfs)
    return sums(emissions, lengths) + (lengths - 1) * log_stay + log_leave


def _searched_path_scores(
    model: HmmSet, speakers: Tensor, batch: Batch, segments: Segments
) -> Tensor:
    """The score that the model's own best path gathers during each of the given segments."""
    trellis, _ = build_trellis(model, batch, speakers)
    path = kernels.viterbi(trellis).path
    stays = path == pad(path[:, 1:], (0, 1), value=-1)
    real, path = path >= 0, path.clamp(min=0)
    cells = trellis.offsets.gather(1, path) + torch.arange(path.shape[1], device=path.device)
    steps = trellis.log_stay.gather(1, path).where(stays, trellis.log_leave.gather(1, path))
    running = pad(
        (trellis.emissions[cells * real] + steps).where(real, nan).double().cumsum(1), (1, 0)
    )
    return running.gather(1, segments.starts + segments.lengths) - running.gather(
        1, segments.starts
    )
