"""Speakers as offsets of a model's means, with each phrase's channel taken out."""

from functools import cached_property

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.cache import Cache
from spkver.estimation.channels import Offsets, train_channels, without_channels
from spkver.estimation.projections import speaker_classes
from spkver.models.background import Background
from spkver.models.hmm import ChannelHmm
from spkver.recognition.alignment import sketched
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings import Settings
from spkver.systems.base import Speakers, Speech, System
from spkver.systems.gmm import GmmSystem
from spkver.systems.hmm import HmmSystem


class JfaSystem(System):
    @staticmethod
    def train(speech: Speech, settings: Settings, cache: Cache) -> Background:
        plain = (GmmSystem if settings.system == "gmm_jfa" else HmmSystem).train(
            speech, settings, cache
        )
        known = [index for index, speaker in enumerate(speech.speakers) if speaker]
        model, phrases = plain.model, speech.phrases.select(known)
        speakers = torch.tensor(
            speaker_classes(speech.speakers, settings.system), device=phrases.device
        )[known]
        options = settings.model.channels, settings.adaptation.tau, settings.seed

        def channels() -> Tensor:
            return train_channels(_offsets(plain, phrases, settings), speakers, *options)

        found = cache.fetch(
            "background",
            (plain, phrases, speakers, options, settings.scoring, settings.training.beam),
            channels,
        )
        return plain._replace(model=ChannelHmm(**model.state_dict(), channels=found[None]))

    def enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        heard = self.hear(phrases)
        aligned = speakers[heard.counts.any(1)].bincount(minlength=int(speakers.max()) + 1)
        return self.adapt(heard.pooled(speakers))._replace(phrases=aligned)

    def statistics(self, phrases: Phrases, speakers: Tensor) -> Offsets:
        return self.hear(phrases).pooled(speakers)

    def adapt(self, offsets: Offsets) -> Speakers:
        """Copies of a phrase count together as much as it would alone."""
        tau = self.settings.adaptation.tau * (1 + self.settings.augmentation.enrollment)
        return Speakers(offsets.shrunk(tau), offsets.counts.any(1).long())

    def hear(self, phrases: Phrases) -> Offsets:
        offsets = _offsets(self.background, phrases, self.settings)
        return without_channels(offsets, self.background.model.channels[0], self._products)

    def score(self, models: Tensor, phrases: Phrases, heard: Offsets, trials: Trials) -> UnitScores:
        """The cosine of the speaker's offsets and the phrase's, weighted by the phrase's counts."""
        scores, sizes = models.new_empty(len(trials.phrases)), models.square().sum(2)
        every = torch.arange(len(phrases), device=models.device)
        for part in slices(
            len(phrases), max(len(models), models[0].numel()), budget(models.device)
        ):
            counts, sums = heard.counts[part], heard.sums[part]
            own = (sums.square().sum(2) / (counts + self.settings.adaptation.tau)).sum(1)
            table = models.flatten(1) @ sums.flatten(1).T / (sizes @ counts.T * own).sqrt()
            for chosen, rows in trials.on(every[part], 1):
                scores[chosen] = table[trials.speakers[chosen], rows]
        return UnitScores.whole(scores, trials, len(phrases))

    @cached_property
    def _products(self) -> Tensor:
        channels = self.background.model.channels[0]
        return channels.mT @ channels


def _offsets(background: Background, phrases: Phrases, settings: Settings) -> Offsets:
    model, units, _ = background
    batches = (
        sketched(model, own, settings.training.beam) for own in phrases.batches(units.network)
    )
    offsets = Offsets.of(model, batches, len(phrases))
    for own in () if settings.scoring.silence else (offsets.counts, offsets.sums):
        own.unflatten(1, model.means.shape[1:3])[:, units.silent] = 0
    return offsets
