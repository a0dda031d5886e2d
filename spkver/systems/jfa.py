"""Speakers as offsets of a model's means, with each phrase's channel taken out."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.cache import Cache
from spkver.estimation.channels import Offsets, centred, train_channels, without_channels
from spkver.estimation.projections import speaker_classes
from spkver.estimation.statistics import accumulate
from spkver.frontend.mfcc import low_order_columns
from spkver.models.background import Background
from spkver.models.channels import ChannelHmm
from spkver.recognition.alignment import sketched_batches
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings import Settings
from spkver.systems.base import Speakers, Speech, System
from spkver.systems.gmm import GmmSystem
from spkver.systems.hmm import HmmSystem

_MOST_OFFSETS = 2**28  # numbers to train channels on; beyond that, utterances are skipped evenly


class JfaSystem(System):
    @staticmethod
    def train(speech: Speech, settings: Settings, cache: Cache) -> Background:
        guide, options = _guide(speech, settings, cache), settings.model
        every = 1 + len(speech.phrases) * guide.model.means.numel() // _MOST_OFFSETS
        versions = 1 + settings.augmentation.background
        known = [i for i, own in enumerate(speech.speakers) if own and i // versions % every == 0]
        phrases = speech.phrases.select(known)
        speakers = torch.tensor(
            speaker_classes(speech.speakers, settings.system), device=phrases.device
        )[known]
        recipe = options.channels, settings.adaptation.tau, settings.seed

        def channels() -> Tensor:
            return train_channels(_offsets(guide, phrases, settings), speakers, *recipe)

        inputs = guide, phrases, speakers, recipe, settings.scoring.silence, settings.training.beam
        found = cache.fetch("background", inputs, channels)
        return guide._replace(model=guide.model.replace(channels=found[None]))

    @property
    def heard_size(self) -> int:
        return self.background.model.means.numel()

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

    def distances(self, heard: Offsets) -> Tensor:
        """The log of the mean square offset, once the channel is out."""
        shrinking = 1 / (heard.counts + self.settings.adaptation.tau)
        squares = (_squared_norms(heard.sums) * shrinking).sum(1) / heard.sums.shape[2]
        return (squares / (heard.counts * shrinking).sum(1)).log().nan_to_num(0, 0, 0)

    def score(self, models: Tensor, phrases: Phrases, heard: Offsets, trials: Trials) -> UnitScores:
        """The cosine of the speaker's offsets and the phrase's, weighted by the phrase's counts."""
        scores, sizes = models.new_empty(len(trials.phrases)), _squared_norms(models)
        every = torch.arange(len(heard.counts), device=models.device)
        for part in slices(len(every), max(len(models), models[0].numel()), budget(models.device)):
            counts, sums = heard.counts[part], heard.sums[part]
            own = (_squared_norms(sums) / (counts + self.settings.adaptation.tau)).sum(1)
            table = models.flatten(1) @ sums.flatten(1).T / (sizes @ counts.T * own).sqrt()
            for chosen, rows in trials.on(every[part], 1):
                scores[chosen] = table[trials.speakers[chosen], rows]
        return UnitScores.whole(scores, trials, len(every))

    @cached_property
    def _products(self) -> Tensor:
        channels = self.background.model.channels[0]
        return channels.mT @ channels


def _squared_norms(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=-1).square()  # which copies no vector


def _guide(speech: Speech, settings: Settings, cache: Cache) -> Background:
    """A model with no channels yet. It hears each utterance once, as each of its copies in turn."""
    versions = 1 + settings.augmentation.background
    sample = [i * versions + i % versions for i in range(len(speech.phrases) // versions)]
    phrases, beam = speech.phrases.select(sample), settings.training.beam
    dim, kept = phrases.features.dim, settings.model.guide_cepstra
    columns = low_order_columns(settings.frontend, kept, dim) if kept else tuple(range(dim))
    cues = Phrases(replace(phrases.features, columns=columns), phrases.prompts)
    speakers, genders = [speech.speakers[i] for i in sample], [speech.genders[i] for i in sample]
    kind = GmmSystem if settings.system == "gmm_jfa" else HmmSystem
    plain = kind.train(Speech(cues, speech.lexicon, speakers, genders), settings, cache)
    model = ChannelHmm.guided_by(plain.model, columns, dim, settings.model.softness)
    statistics = cache.fetch(
        "statistics",
        (model, plain.units, phrases, beam),
        lambda: accumulate(model, sketched_batches(model, plain.units, phrases, beam)),
    )
    return plain._replace(model=centred(model, statistics))


def _offsets(background: Background, phrases: Phrases, settings: Settings) -> Offsets:
    model, units, _ = background
    batches = sketched_batches(model, units, phrases, settings.training.beam)
    offsets = Offsets.of(model, batches, len(phrases))
    for own in () if settings.scoring.silence else (offsets.counts, offsets.sums):
        own.unflatten(1, model.means.shape[1:3])[:, units.silent] = 0
    return offsets
