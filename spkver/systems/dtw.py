"""Templates: each word of a test is warped onto the claimed speaker's own recordings of it.

A word that the speaker never enrolled is compared phone by phone. The background HMM only says
where words and phones lie.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from spkver.batching import spans, starts_of
from spkver.models.background import Background
from spkver.recognition.alignment import Span, align, word_spans
from spkver.recognition.phrases import Frames, Phrases
from spkver.scoring.templates import warping_distances
from spkver.scoring.trials import Trials, UnitScores
from spkver.serialization import digest
from spkver.systems.base import Speakers, Speech, System
from spkver.systems.trainers import HmmTrainer, Trainer

_LABELS = 2**40  # a label is a hash of a word or a phone, below this
_NO_WORD = -1


class Pieces(NamedTuple):
    """The words of some phrases, and the phones of those words. Each is [pieces], by phrase."""

    phrase: Tensor
    label: Tensor
    word: Tensor  # the label of a phone's word; `_NO_WORD` for a word
    starts: Tensor  # within the phrase
    lengths: Tensor

    def rows(self, index: Tensor) -> "Pieces":
        return Pieces(*(column[index] for column in self))

    def within(self, frames: Frames, rows: Tensor) -> Frames:
        """Their frames, if each lies in one of the `rows` [pieces] of these."""
        return frames._replace(starts=frames.starts[rows] + self.starts, lengths=self.lengths)


class Templates(NamedTuple):
    keys: Tensor  # [templates], sorted: speaker * _LABELS + label
    frames: Frames

    def matching(self, pieces: Pieces, speakers: Tensor) -> tuple[Tensor, Tensor]:
        """The first template of each piece, and how many it has: none for a known word's phone."""
        first, count = self._find(speakers, pieces.label)
        _, of_its_word = self._find(speakers, pieces.word)
        return first, count * ((pieces.word == _NO_WORD) | (of_its_word == 0))

    def _find(self, speakers: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        keys = speakers * _LABELS + labels
        first = torch.searchsorted(self.keys, keys)
        return first, torch.searchsorted(self.keys, keys, right=True) - first


@dataclass(frozen=True)
class DtwSystem(System):
    trainer: Trainer = field(default_factory=HmmTrainer)

    follows_alignments = True

    def train(self, speech: Speech) -> Background:
        return self.trainer.train(speech)

    def enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        pieces, frames = self.precompute(phrases), self._whitened(phrases, [*range(len(phrases))])
        keys, order = (speakers[pieces.phrase] * _LABELS + pieces.label).sort()
        aligned = speakers[pieces.phrase.unique()].bincount(minlength=int(speakers.max()) + 1)
        return Speakers(Templates(keys, pieces.within(frames, pieces.phrase).rows(order)), aligned)

    def precompute(self, phrases: Phrases) -> Pieces:
        (model, units, _), rows = self.background, []
        for aligned in align(model, units, phrases):
            members = aligned.phrase.tolist()
            networks = [units.network(phrases.prompts[member]) for member in members]
            spoken = word_spans(aligned.segments, networks, units)
            for member, words in zip(members, spoken, strict=True):
                rows += [(member, *piece) for piece in _pieces(words)]
        table = torch.tensor(sorted(rows), dtype=torch.long, device=phrases.device).view(-1, 5)
        return Pieces(*table.T.contiguous())

    def score(
        self, models: Templates, phrases: Phrases, precomputed: Pieces, trials: Trials
    ) -> UnitScores:
        """The distance per frame to the nearest templates, negated."""
        counts = precomputed.phrase.bincount(minlength=len(phrases))
        distances, compared = counts.new_zeros(2, len(trials.phrases), dtype=torch.float64)
        for members in phrases.groups([1] * len(phrases)):
            frames, index = self._whitened(phrases, members), counts.new_tensor(members)
            for chosen, rows in trials.on(index, 64 * int(counts[index].max())):
                # Each trial's pieces, one after another.
                sizes = counts[index[rows]]
                pieces = precomputed.rows(spans(starts_of(counts)[index[rows]], sizes))
                trial, row = chosen.repeat_interleave(sizes), rows.repeat_interleave(sizes)

                first, found = models.matching(pieces, trials.speakers[trial])
                nearest = _nearest(pieces.within(frames, row), models.frames, first, found)
                distances.index_add_(0, trial, nearest)
                compared.index_add_(0, trial, (pieces.lengths * (found > 0)).double())
        return UnitScores.whole(-distances / compared, trials, len(phrases))

    @property
    def aligns(self) -> bool:
        return True

    @property
    def mixtures(self) -> Background:
        return self.background

    def _whitened(self, phrases: Phrases, members: list[int]) -> Frames:
        """In units of the deviation within a Gaussian, so that all coefficients weigh alike.

        They are centred too: distances come from products, which a large offset would swamp.
        """
        model, frames = self.background.model, phrases.frames(members)
        weights = model.gaussian_occupancy.flatten().double()
        centre, variance = (
            (weights @ table[0].flatten(0, 1).double() / weights.sum()).float()
            for table in (model.means, model.variances)
        )
        return frames._replace(features=(frames.features - centre) / variance.sqrt())


def _pieces(words: list[Span]) -> Iterator[tuple[int, int, int, int]]:
    """The label, word, start and length of each word and phone. Pauses have none."""
    for word, start, stop, phones in words:
        if word:
            yield _label(word), _NO_WORD, start, stop - start
            for phone in phones:
                yield _label(f" {phone.label}"), _label(word), phone.start, phone.stop - phone.start


@cache
def _label(name: str) -> int:
    return int(digest(name), 16) % _LABELS


def _nearest(pieces: Frames, templates: Frames, first: Tensor, found: Tensor) -> Tensor:
    """Each piece's distance to the nearest of its `found` templates; 0 if it has none."""
    piece = torch.repeat_interleave(found)
    distances = warping_distances(pieces.rows(piece), templates.rows(spans(first, found)))
    least = distances.new_zeros(len(found))
    return least.scatter_reduce(0, piece, distances, "amin", include_self=False)
