"""GMM-UBM: an HMM of one state, adapted by MAP and scored on each frame's best Gaussians."""

from typing import Any

import torch
from torch import Tensor

from spkver import kernels
from spkver.batching import budget, sums
from spkver.cache import Cache
from spkver.models.background import Background
from spkver.models.hmm import Hmm
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings import Settings
from spkver.systems.base import Speech
from spkver.systems.hmm import HmmSystem
from spkver.systems.training import train_ubm

Shortlists = list[tuple[Tensor, Tensor, Tensor]]
"""For each batch: its phrases, each frame's best Gaussians, and each phrase's log-likelihood."""


class GmmSystem(HmmSystem):
    @staticmethod
    def train(speech: Speech, settings: Settings, cache: Cache) -> Background:
        return train_ubm(speech.phrases, speech.lexicon, speech.genders, settings, cache)

    def hear(self, phrases: Phrases) -> Any:
        size = self.settings.scoring.top_gaussians
        if size is None:
            return super().hear(phrases)
        inputs = (self.background, phrases, "shortlists", size, budget(phrases.device))
        return self.cache.fetch("alignments", inputs, lambda: self._shortlists(phrases, size))

    def score(self, models: Hmm, phrases: Phrases, heard: Any, trials: Trials) -> UnitScores:
        if self.settings.scoring.top_gaussians is None:
            return super().score(models, phrases, heard, trials)
        scores = torch.empty_like(trials.phrases, dtype=torch.float64)
        for members, chosen, log_background in heard:
            features, starts, lengths, longest = phrases.frames(members.tolist())
            for own, rows in trials.on(members, longest):
                runs = kernels.Runs.of(trials.speakers[own], rows * 0, starts[rows], lengths[rows])
                ratios = kernels.shortlisted(models.gaussians(), features, runs, chosen)
                totals = sums(ratios.double(), lengths[rows]) - log_background[rows]
                scores[own] = totals / lengths[rows]
        return UnitScores.whole(scores, trials, len(phrases))

    def _shortlists(self, phrases: Phrases, size: int) -> Shortlists:
        gaussians, shortlists = self.background.model.gaussians(), []
        for batch in self._batches(phrases):
            log_best, chosen = kernels.shortlist(gaussians, batch.frames.features, size)
            totals = sums(log_best.logsumexp(1).double(), batch.frames.lengths)
            shortlists.append((batch.phrase, chosen, totals))
        return shortlists
