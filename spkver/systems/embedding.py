"""One embedding for each phrase, scored by cosine or PLDA. The prompt plays no part."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from spkver.batching import budget, slices
from spkver.errors import InputError
from spkver.estimation.projections import (
    Scatter,
    discriminants,
    principal_components,
    speaker_classes,
)
from spkver.frontend.networks import NetworkSource
from spkver.recognition.phrases import Phrases
from spkver.scoring.embeddings import Cosine, Plda, Wccn
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings.parts import setting
from spkver.systems.base import PoolingSystem, Speakers, Speech

_LEAST_BETWEEN = 0.1  # a few background speakers do not show every way in which speakers differ


@dataclass(frozen=True)
class EmbeddingSystem(PoolingSystem):
    """A phrase has one frame, its embedding, or none if it is silent."""

    backend: str = setting("embedding.backend")
    dimensions: int = setting("embedding.dimensions")

    # A cache's key, and a stored model, hold the network itself.
    module: str | None = setting("embedding.module", compare=False)
    options: dict | None = setting("embedding.options", compare=False)
    pretrained: str | None = setting("embedding.pretrained", compare=False)
    layer: int | None = setting("embedding.layer", compare=False)

    @property
    def embedder(self) -> NetworkSource:
        return NetworkSource(self.module, self.options, self.pretrained, self.layer)

    def train(self, speech: Speech) -> Cosine | Plda:
        features = speech.phrases.features
        if not len(embeddings := features.read()):
            raise InputError("every background utterance is silent")
        if self.backend == "cosine":
            return Cosine(embeddings.mean(0))
        speakers = [speech.speakers[i] for i in features.lengths.nonzero()[0]]
        labels = torch.tensor(speaker_classes(speakers, self.backend), device=features.device)
        if self.backend == "wccn":
            return train_wccn(embeddings, labels)
        return train_plda(embeddings, labels, self.dimensions)

    def precompute(self, phrases: Phrases) -> Tensor:
        """[phrases, dim], NaN for a silent one."""
        spoken = self.background(phrases.features.read())
        embeddings = spoken.new_full((len(phrases), spoken.shape[1]), torch.nan)
        embeddings[torch.tensor(phrases.features.lengths > 0, device=spoken.device)] = spoken
        return embeddings

    def pooled(self, precomputed: Tensor, speakers: Tensor) -> Tensor:
        """[speakers, 1 + dim]: the number of embeddings, and their sum."""
        spoken = precomputed[:, 0].isfinite()
        sums = precomputed.new_zeros(int(speakers.max()) + 1, 1 + precomputed.shape[1])
        return sums.index_add_(0, speakers[spoken], pad(precomputed[spoken], (1, 0), value=1))

    def adapt(self, statistics: Tensor) -> Speakers:
        counts = statistics[:, 0].long()
        return Speakers((statistics[:, 1:] / counts[:, None], counts), counts)

    def score(
        self, models: tuple[Tensor, Tensor], phrases: Phrases, precomputed: Tensor, trials: Trials
    ) -> UnitScores:
        (means, counts), scores = models, precomputed.new_empty(len(trials.phrases))
        for part in slices(len(scores), 8 * precomputed.shape[1], budget(scores.device)):
            claimed, tests = trials.speakers[part], precomputed[trials.phrases[part]]
            scores[part] = self.background.compare(means[claimed], counts[claimed], tests)
        return UnitScores.whole(scores, trials, len(precomputed))


def train_wccn(embeddings: Tensor, speakers: Tensor) -> Wccn:
    """The covariance is shrunk halfway to a sphere, since a background shows few directions."""
    centre = normalize(embeddings).mean(0)
    centred = normalize(normalize(embeddings) - centre)
    scatter = Scatter.of([(centred, speakers)], int(speakers.max()) + 1)
    variances, axes = torch.linalg.eigh(scatter.covariance - scatter.between)
    return Wccn(centre, (axes / (variances + variances.mean() + 1e-12).sqrt()).float())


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
