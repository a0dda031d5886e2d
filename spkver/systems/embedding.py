"""One embedding for each phrase, scored by cosine or PLDA. The prompt plays no part."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from spkver.batching import budget, slices
from spkver.cache import Cache
from spkver.errors import InputError
from spkver.estimation.projections import (
    Scatter,
    discriminants,
    principal_components,
    speaker_classes,
)
from spkver.language.units import OneState
from spkver.models.background import Background
from spkver.recognition.phrases import Phrases
from spkver.scoring.embeddings import Cosine, Plda
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings import Settings
from spkver.storage import storable
from spkver.systems.base import Speakers, Speech, System

_LEAST_BETWEEN = 0.1  # a few background speakers do not show every way in which speakers differ


@storable
class Voices(NamedTuple):
    means: Tensor  # [speakers, dim]
    counts: Tensor  # [speakers], phrases


class EmbeddingSystem(System):
    """A phrase has one frame, its embedding, or none if it is silent."""

    @staticmethod
    def train(speech: Speech, settings: Settings, cache: Cache) -> Background:
        features = speech.phrases.features
        embeddings, units = features.read(), OneState(speech.lexicon)
        if not len(embeddings):
            raise InputError("every background utterance is silent")
        if settings.embedding.backend == "cosine":
            return Background(Cosine(embeddings.mean(0)), units, [])
        speakers = [speech.speakers[i] for i in features.lengths.nonzero()[0]]
        labels = torch.tensor(speaker_classes(speakers, "PLDA"), device=features.device)
        return Background(train_plda(embeddings, labels, settings.embedding.dimensions), units, [])

    @property
    def mixtures(self) -> None:
        return None

    def enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        embeddings, count = self.hear(phrases), int(speakers.max()) + 1
        heard = embeddings[:, 0].isfinite()
        counts = speakers[heard].bincount(minlength=count)
        sums = embeddings.new_zeros(count, embeddings.shape[1])
        sums.index_add_(0, speakers[heard], embeddings[heard])
        return Speakers(Voices(sums / counts[:, None], counts), counts)

    def hear(self, phrases: Phrases) -> Tensor:
        """[phrases, dim], NaN for a silent one."""
        own = self.background.model(phrases.features.read())
        embeddings = own.new_full((len(phrases), own.shape[1]), torch.nan)
        embeddings[torch.tensor(phrases.features.lengths > 0, device=own.device)] = own
        return embeddings

    def score(self, models: Voices, phrases: Phrases, heard: Tensor, trials: Trials) -> UnitScores:
        scores = heard.new_empty(len(trials.phrases))
        for part in slices(len(scores), 8 * heard.shape[1], budget(heard.device)):
            claimed = (own[trials.speakers[part]] for own in models)
            scores[part] = self.background.model.compare(*claimed, heard[trials.phrases[part]])
        return UnitScores.whole(scores, trials, len(phrases))


def train_plda(embeddings: Tensor, speakers: Tensor, most: int) -> Plda:
    """By moments, on the `most` principal components, whitened and scaled to unit length."""
    classes = int(speakers.max()) + 1
    scatter = Scatter.of([(embeddings, speakers)], classes)
    phrases = int(scatter.counts.sum())
    dim = max(1, min(most, scatter.rank, (phrases - classes) // 2))
    whitening = principal_components(scatter, dim)
    axes, between = discriminants(
        Scatter.of([(normalize(whitening(embeddings)), speakers)], classes), dim
    )
    # The mean of a speaker's few phrases still holds some of the variance within the speaker.
    return Plda(whitening, axes, (between - classes / phrases).clamp(min=_LEAST_BETWEEN).float())
