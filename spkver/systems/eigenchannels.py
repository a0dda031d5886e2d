"""Eigenchannel compensation with cosine scoring: the systems `gmm_jfa` and `hmm_jfa`.

A speaker is an offset of a model's means, once each phrase's channel is out. Unlike joint factor
analysis proper, there is no subspace of speakers.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.cache import cached
from spkver.estimation.channels import Offsets, centred, train_channels, without_channels
from spkver.estimation.projections import speaker_classes
from spkver.frontend.mfcc import low_order_columns
from spkver.models.background import Background
from spkver.models.channels import ChannelHmm
from spkver.recognition.alignment import sketched_batches
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings import FrontendSettings
from spkver.settings.parts import setting
from spkver.systems.base import PoolingSystem, Speakers, Speech
from spkver.systems.hmm import background_statistics
from spkver.systems.trainers import GmmTrainer, Trainer

_MOST_OFFSETS = 2**28  # numbers to train channels on; beyond that, utterances are skipped evenly


@dataclass(frozen=True)
class EigenchannelSystem(PoolingSystem):
    trainer: Trainer = field(default_factory=GmmTrainer)  # of the model that shares out the frames
    channels: int = setting("model.channels")
    softness: float = setting("model.softness")
    guide_cepstra: int | None = setting("model.guide_cepstra")
    tau: float = setting("adaptation.tau")
    silence: bool = setting("scoring.silence")
    beam: float = setting("training.beam")
    background_copies: int = setting("augmentation.background")
    enrollment_copies: int = setting("augmentation.enrollment")
    seed: int = setting("seed")
    frontend: FrontendSettings = setting("frontend", compare=False)  # its features are in any key

    enrolls_apart = True

    def train(self, speech: Speech) -> Background:
        aligner = self.with_background(self._alignment_model(speech))
        model, versions = aligner.background.model, 1 + self.background_copies
        every = 1 + len(speech.phrases) * model.means.numel() // _MOST_OFFSETS
        known = [i for i, name in enumerate(speech.speakers) if name and i // versions % every == 0]
        classes = speaker_classes(speech.speakers, "eigenchannel training")
        speakers = torch.tensor(classes, device=speech.phrases.device)[known]
        channels = _channels(aligner, speech.phrases.select(known), speakers)
        return aligner.background._replace(model=model.replace(channels=channels[None]))

    def enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        offsets = self.precompute(phrases)
        aligned = speakers[offsets.counts.any(1)].bincount(minlength=int(speakers.max()) + 1)
        return self.adapt(offsets.pooled(speakers))._replace(phrases=aligned)

    def pooled(self, precomputed: Offsets, speakers: Tensor) -> Offsets:
        return precomputed.pooled(speakers)

    def adapt(self, statistics: Offsets) -> Speakers:
        """Copies of a phrase count together as much as it would alone."""
        tau = self.tau * (1 + self.enrollment_copies)
        return Speakers(statistics.shrunk(tau), statistics.counts.any(1).long())

    def precompute(self, phrases: Phrases) -> Offsets:
        channels = self.background.model.channels[0]
        return without_channels(self.offsets(phrases), channels, self._products)

    def offsets(self, phrases: Phrases) -> Offsets:
        """Of each phrase, with its channel still in."""
        model, units, _ = self.background
        offsets = Offsets.of(
            model, sketched_batches(model, units, phrases, self.beam), len(phrases)
        )
        for table in () if self.silence else (offsets.counts, offsets.sums):
            table.unflatten(1, model.means.shape[1:3])[:, units.silent] = 0
        return offsets

    def score(
        self, models: Tensor, phrases: Phrases, precomputed: Offsets, trials: Trials
    ) -> UnitScores:
        """The cosine of the speaker's offsets and the phrase's, weighted by the phrase's counts."""
        scores, speaker_norms = models.new_empty(len(trials.phrases)), _squared_norms(models)
        every = torch.arange(len(precomputed.counts), device=models.device)
        for part in slices(len(every), max(len(models), models[0].numel()), budget(models.device)):
            counts, sums = precomputed.counts[part], precomputed.sums[part]
            phrase_norms = (_squared_norms(sums) / (counts + self.tau)).sum(1)
            norms = (speaker_norms @ counts.T * phrase_norms).sqrt()
            table = models.flatten(1) @ sums.flatten(1).T / norms
            for chosen, rows in trials.on(every[part], 1):
                scores[chosen] = table[trials.speakers[chosen], rows]
        return UnitScores.whole(scores, trials, len(every))

    def distances(self, precomputed: Offsets) -> Tensor:
        """The log of the mean square offset, once the channel is out."""
        counts, sums = precomputed.counts, precomputed.sums
        shrinking = 1 / (counts + self.tau)
        squares = (_squared_norms(sums) * shrinking).sum(1) / sums.shape[2]
        return (squares / (counts * shrinking).sum(1)).log().nan_to_num(0, 0, 0)

    def compacted(self, precomputed: Offsets) -> tuple[Background, Offsets]:
        """To half precision, which halves the file."""
        model = self.background.model.replace(channels=self.background.model.channels.half())
        rounded = replace(precomputed, sums=precomputed.sums.half().float())
        return self.background._replace(model=model), rounded

    @property
    def aligns(self) -> bool:
        return not isinstance(self.trainer, GmmTrainer)

    @property
    def mixtures(self) -> Background:
        return self.background

    @property
    def precomputed_size(self) -> int:
        return self.background.model.means.numel()

    @cached_property
    def _products(self) -> Tensor:
        channels = self.background.model.channels[0]
        return channels.mT @ channels

    def _alignment_model(self, speech: Speech) -> Background:
        """With no channels yet. It trains on one augmented copy of each utterance."""
        versions = 1 + self.background_copies
        utterances = range(len(speech.phrases) // versions)
        speech = speech.select([i * versions + i % versions for i in utterances])
        phrases, dim, kept = speech.phrases, speech.phrases.features.dim, self.guide_cepstra
        columns = low_order_columns(self.frontend, kept, dim) if kept else tuple(range(dim))
        narrow = Phrases(replace(phrases.features, columns=columns), phrases.prompts)
        plain = self.trainer.train(speech._replace(phrases=narrow))
        wide = plain._replace(model=ChannelHmm.widened(plain.model, columns, dim, self.softness))
        statistics = background_statistics(wide, phrases, None, True, self.beam)
        return wide._replace(model=centred(wide.model, statistics))


@cached("background")
def _channels(system: EigenchannelSystem, phrases: Phrases, speakers: Tensor) -> Tensor:
    options = system.channels, system.tau, system.seed
    return train_channels(system.offsets(phrases), speakers, *options)


def _squared_norms(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=-1).square()  # which copies no vector
