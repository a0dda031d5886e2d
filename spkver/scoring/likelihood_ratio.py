"""The score of a trial: how much better the claimed speaker's HMM explains a phrase."""

from collections.abc import Callable, Sequence
from math import nan
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from spkver import kernels
from spkver.batching import starts_of, sums
from spkver.kernels import Trellis
from spkver.language.units import Units
from spkver.models.hmm_set import HmmSet, TransformedHmmSet
from spkver.recognition.alignment import Aligned, Segments
from spkver.recognition.emissions import Stack, build_trellis, emit, log_transitions
from spkver.recognition.phrases import Frames, Phrases
from spkver.scoring.trials import Trials, UnitScores

Search = Callable[[HmmSet, Tensor, Tensor, Stack | None], Tensor]
"""Scores [rows, segments] of a model's speakers [rows] on some rows [rows] of a batch."""

_FEWEST_STACKED = 3  # speakers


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
        baseline = search(background, every * 0, every, None)
        durations = _by_group(batch.segments.lengths, group)
        for chosen, rows in trials.on(batch.phrase, cost):
            speakers = trials.speakers[chosen]
            stack = _stack(background, models, speakers, len(group))
            ratios = search(models, speakers, rows, stack) - baseline[rows]
            totals, frames = _by_group(ratios, group[rows], durations.shape[1]), durations[rows]
            row, unit = frames.nonzero().T
            values[first[chosen][row] + unit] = (totals / frames.clamp(min=1))[row, unit].float()
    return UnitScores(values, sizes, trials.phrases)


def _stack(background: HmmSet, models: HmmSet, speakers: Tensor, phrases: int) -> Stack | None:
    """For the sorted `speakers` of some trials, if nearly all are tried on all the phrases."""
    shared = all(len(table) == 1 for table in (models.variances, models.log_weights))
    alike = type(models) is HmmSet and models.means.shape[1:] == background.means.shape[1:]
    if not (shared and alike) or len(speakers) < _FEWEST_STACKED * phrases:
        return None
    distinct, places = speakers.unique_consecutive(return_inverse=True)
    if len(distinct) * phrases > 1.5 * len(speakers):
        return None
    return Stack(models.replace(means=background.means), models.means[distinct], places)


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

        def shared(model: HmmSet, speakers: Tensor, rows: Tensor, stack: Stack | None) -> Tensor:
            if stack is None:
                return path_scores(model, speakers, frames.rows(rows), segments.rows(rows))
            return _stacked_path_scores(model, stack, frames, segments, speakers, rows)

        return shared, frames.longest + 12 * segments.pdfs.shape[1]

    networks = [units.network(phrases.prompts[member]) for member in members]
    batch = phrases.batch(members, networks)._replace(band=aligned.band)
    states, totals = batch.graphs.pdfs.shape[1], scoring.by == "utterance" and scoring.silence

    def searched(model: HmmSet, speakers: Tensor, rows: Tensor, stack: Stack | None) -> Tensor:
        if stack and batch.band:
            trellis = stack.trellis(model, batch, speakers, rows)
        else:
            trellis, _ = build_trellis(model, batch.rows(rows), speakers)
        if totals:  # no path is needed
            return pad(kernels.forward(trellis, True)[:, None], (0, segments.pdfs.shape[1] - 1))
        return _searched_path_scores(trellis, segments.rows(rows))

    if batch.band and phrases.device.type == "cpu":
        cells = int((batch.band.stop - batch.band.start).sum(1).max())
        return searched, 8 * states + (0 if totals else 8 * batch.frames.longest) + cells
    return searched, (24 + batch.frames.longest) * states


def path_scores(model: HmmSet, speakers: Tensor, frames: Frames, segments: Segments) -> Tensor:
    """The score of each of the given segments, [batch, segments]."""
    pdfs, lengths = segments.pdfs, segments.lengths
    emissions, _ = emit(model, frames, speakers, pdfs, segments.starts, lengths)
    return sums(emissions, lengths) + _log_steps(model, speakers, segments)


def _stacked_path_scores(
    model: HmmSet, stack: Stack, frames: Frames, segments: Segments, speakers: Tensor, rows: Tensor
) -> Tensor:
    """`path_scores` of the trials' `rows`."""
    emissions, _ = stack.emit(frames, segments.pdfs, segments.starts, segments.lengths)
    table = sums(emissions.flatten(), segments.lengths.expand(len(emissions), -1, -1))
    if len(model.log_stay) == 1:
        return (table + _log_steps(model, segments.pdfs[:, 0], segments))[stack.places, rows]
    return table[stack.places, rows] + _log_steps(model, speakers, segments.rows(rows))


def _log_steps(model: HmmSet, speakers: Tensor, segments: Segments) -> Tensor:
    """The transitions' part of each segment's score."""
    log_stay, log_leave = log_transitions(model, speakers, segments.pdfs)
    return (segments.lengths - 1) * log_stay + log_leave


def _searched_path_scores(trellis: Trellis, segments: Segments) -> Tensor:
    """The score that the model's own best path gathers during each of the given segments."""
    path = kernels.viterbi(trellis).path
    stays = path == pad(path[:, 1:], (0, 1), value=-1)
    real, path = path >= 0, path.clamp(min=0)
    cells = trellis.offsets.gather(1, path) + torch.arange(path.shape[1], device=path.device)
    steps = trellis.log_stay.gather(1, path).where(stays, trellis.log_leave.gather(1, path))
    running = pad(
        (trellis.emissions[cells * real] + steps).where(real, nan).double().cumsum(1), (1, 0)
    )
    ends = segments.starts + segments.lengths
    return running.gather(1, ends) - running.gather(1, segments.starts)
