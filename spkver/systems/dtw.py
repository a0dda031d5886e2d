"""Templates: each word of a test is warped onto the claimed speaker's own recordings of it.

A word that the speaker never enrolled is compared phone by phone. The background HMM only says
where words and phones lie.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from spkver.batching import spans, starts_of
from spkver.cache import Cache
from spkver.models.background import Background
from spkver.recognition.alignment import align, word_spans
from spkver.recognition.phrases import Frames, Phrases
from spkver.scoring.templates import warping_distances
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings import Settings
from spkver.storage import digest
from spkver.systems.base import Speakers, Speech, System
from spkver.systems.training import train_hmm

_LABELS = 2**40  # a label is a hash of a word or a phone, below this


class Pieces(NamedTuple):
    """The words of some phrases, and the phones of those words. Each is [pieces], by phrase."""

    phrase: Tensor
    label: Tensor
    word: Tensor  # the label of a phone's word, or -1 for a word
    starts: Tensor  # within the phrase
    lengths: Tensor


class Templates(NamedTuple):
    keys: Tensor  # [templates], sorted: speaker * _LABELS + label
    frames: Frames


class DtwSystem(System):
    @staticmethod
    def train(speech: Speech, settings: Settings, cache: Cache) -> Background:
        return train_hmm(speech.phrases, speech.lexicon, settings, cache)

    def enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        pieces, frames = self.hear(phrases), self._whitened(phrases, list(range(len(phrases))))
        keys, order = (speakers[pieces.phrase] * _LABELS + pieces.label).sort()
        own = frames._replace(
            starts=frames.starts[pieces.phrase] + pieces.starts, lengths=pieces.lengths
        )
        aligned = speakers[pieces.phrase.unique()].bincount(minlength=int(speakers.max()) + 1)
        return Speakers(Templates(keys, own.rows(order)), aligned)

    def hear(self, phrases: Phrases) -> Pieces:
        model, units, _ = self.background
        labels: dict[str, int] = {}
        rows = []

        def label(name: str) -> int:
            return labels.get(name) or labels.setdefault(name, int(digest(name), 16) % _LABELS)

        for aligned in align(model, units, phrases):
            members = aligned.phrase.tolist()
            networks = [units.network(phrases.prompts[member]) for member in members]
            for member, words in zip(
                members, word_spans(aligned.segments, networks, units), strict=True
            ):
                for word, start, stop, phones in (word for word in words if word.label):
                    rows.append((member, label(word), -1, start, stop - start))
                    rows += [
                        (member, label(f" {p}"), label(word), a, b - a) for p, a, b, _ in phones
                    ]
        table = torch.tensor(sorted(rows), dtype=torch.long, device=phrases.device).view(-1, 5)
        return Pieces(*table.T.contiguous())

    def score(
        self, models: Templates, phrases: Phrases, heard: Pieces, trials: Trials
    ) -> UnitScores:
        """The distance per frame to the nearest templates, negated."""
        counts = heard.phrase.bincount(minlength=len(phrases))
        totals = counts.new_zeros(2, len(trials.phrases), dtype=torch.float64)
        for members in phrases.groups([1] * len(phrases)):
            frames, index = self._whitened(phrases, members), counts.new_tensor(members)
            for chosen, rows in trials.on(index, 64 * int(counts[index].max())):
                own = index[rows]
                piece, trial = (
                    spans(starts_of(counts)[own], counts[own]),
                    torch.repeat_interleave(counts[own]),
                )
                first, found = _templates_of(models, heard, piece, trials.speakers[chosen][trial])
                pair = torch.repeat_interleave(found)
                starts = frames.starts[rows][trial] + heard.starts[piece]
                tests = frames._replace(starts=starts, lengths=heard.lengths[piece]).rows(pair)
                distances = warping_distances(tests, models.frames.rows(spans(first, found)))
                nearest = totals.new_zeros(len(piece)).scatter_reduce(
                    0, pair, distances, "amin", include_self=False
                )
                totals.index_add_(
                    1, chosen[trial], torch.stack([nearest, heard.lengths[piece] * (found > 0)])
                )
        return UnitScores.whole(-totals[0] / totals[1], trials, len(phrases))

    def _whitened(self, phrases: Phrases, members: list[int]) -> Frames:
        """In units of the deviation within a Gaussian, so that all coefficients weigh alike.

        They are centred too: distances come from products, which a large offset would swamp.
        """
        model, frames = self.background.model, phrases.frames(members)
        weights = model.gaussian_occupancy.flatten().double()
        centre, variance = (
            (weights @ own[0].flatten(0, 1).double() / weights.sum()).float()
            for own in (model.means, model.variances)
        )
        return frames._replace(features=(frames.features - centre) / variance.sqrt())


def _templates_of(
    models: Templates, heard: Pieces, piece: Tensor, speakers: Tensor
) -> tuple[Tensor, Tensor]:
    """The first template of each piece, and how many it has: none for a phone of a known word."""

    def bounds(labels: Tensor) -> tuple[Tensor, Tensor]:
        first, stop = (
            torch.searchsorted(models.keys, speakers * _LABELS + labels + i) for i in (0, 1)
        )
        return first, stop - first

    (first, found), word = bounds(heard.label[piece]), heard.word[piece]
    return first, found * ((word < 0) | (bounds(word)[1] == 0))
