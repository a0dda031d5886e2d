"""The score of a trial: how much better the claimed speaker's HMM explains a phrase."""

from collections.abc import Callable, Sequence
from math import nan

import torch
from torch import Tensor
from torch.nn.functional import pad

from spkver import kernels
from spkver.batching import starts_of, sums
from spkver.language.units import Units
from spkver.models.hmm import Hmm, TransformedHmm
from spkver.recognition.alignment import Aligned, Segments
from spkver.recognition.emissions import build_trellis, emit, log_transitions
from spkver.recognition.phrases import Batch, Frames, Phrases
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings import Settings

Search = Callable[[Hmm, Tensor, Tensor], Tensor]
"""Scores [rows, segments] of a model's speakers [rows] on some rows [rows] of a batch."""


def likelihood_ratios(
    background: Hmm,
    units: Units,
    models: Hmm,
    phrases: Phrases,
    aligned: Sequence[Aligned],
    trials: Trials,
    settings: Settings,
) -> UnitScores:
    """Log ratios per frame, over each unit of the background model's alignment."""
    groups = [_groups(own.segments, units, settings) for own in aligned]
    sizes = trials.phrases.new_zeros(len(phrases))
    for own, group in zip(aligned, groups, strict=True):
        sizes[own.phrase] = group.amax(1)
    first = starts_of(sizes[trials.phrases])
    values = first.new_full((int(sizes[trials.phrases].sum()),), nan, dtype=torch.float32)

    for own, group in zip(aligned, groups, strict=True):
        if not group.any():
            continue
        search, cost = _search(phrases, units, own, settings)
        if isinstance(models, TransformedHmm):
            cost += 2 * phrases.features.dim * int(own.segments.lengths.sum(1).max())
        every = torch.arange(len(group), device=group.device)
        baseline = search(background, every * 0, every)
        durations = _by_group(own.segments.lengths, group)
        for chosen, rows in trials.on(own.phrase, cost):
            ratios = search(models, trials.speakers[chosen], rows) - baseline[rows]
            means = _by_group(ratios, group[rows], durations.shape[1]) / durations[rows].clamp(
                min=1
            )
            row, unit = durations[rows].nonzero().T
            values[first[chosen][row] + unit] = means[row, unit].float()
    return UnitScores(values, sizes, trials.phrases)


def _groups(segments: Segments, units: Units, settings: Settings) -> Tensor:
    """The unit of each segment, from 1; 0 for those that do not count."""
    counted = segments.lengths > 0
    if not settings.scoring.silence:
        counted &= ~torch.isin(segments.pdfs, segments.pdfs.new_tensor(units.silent))
    if settings.scored_by == "utterance":
        return counted.long()
    opens = counted & segments.opens_unit(units) if settings.scored_by == "phone" else counted
    return opens.cumsum(1) * counted


def _by_group(values: Tensor, group: Tensor, groups: int | None = None) -> Tensor:
    groups = int(group.max()) if groups is None else groups
    return values.new_zeros(len(values), groups + 1).scatter_add(1, group, values)[:, 1:]


def _search(
    phrases: Phrases, units: Units, aligned: Aligned, settings: Settings
) -> tuple[Search, int]:
    """How each model finds its path, and the numbers that one row needs for it."""
    members, segments = aligned.phrase.tolist(), aligned.segments
    if not settings.scoring.beam:
        frames = phrases.frames(members)

        def shared(model: Hmm, speakers: Tensor, rows: Tensor) -> Tensor:
            return path_scores(model, speakers, frames.rows(rows), segments.rows(rows))

        return shared, frames.longest + 24 * segments.pdfs.shape[1]

    networks = [units.network(phrases.prompts[member]) for member in members]
    batch = phrases.batch(members, networks)._replace(band=aligned.band)
    states, whole = batch.graphs.pdfs.shape[1], settings.scored_by == "utterance"

    def own(model: Hmm, speakers: Tensor, rows: Tensor) -> Tensor:
        if whole and settings.scoring.silence:  # only the total matters
            log_best = kernels.forward(build_trellis(model, batch.rows(rows), speakers)[0], True)
            return pad(log_best[:, None], (0, segments.pdfs.shape[1] - 1))
        return _own_path_scores(model, speakers, batch.rows(rows), segments.rows(rows))

    if batch.band and phrases.device.type == "cpu":
        cells = int((batch.band.stop - batch.band.start).sum(1).max())
        return own, 24 * states + 8 * batch.frames.longest + cells
    return own, (24 + batch.frames.longest) * states


def path_scores(model: Hmm, speakers: Tensor, frames: Frames, segments: Segments) -> Tensor:
    """The score of each of the given segments, [batch, segments]."""
    pdfs, lengths = segments.pdfs, segments.lengths
    emissions, _ = emit(model, frames, speakers, pdfs, segments.starts, lengths)
    log_stay, log_leave = log_transitions(model, speakers, pdfs)
    return sums(emissions, lengths) + (lengths - 1) * log_stay + log_leave


def _own_path_scores(model: Hmm, speakers: Tensor, batch: Batch, segments: Segments) -> Tensor:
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
