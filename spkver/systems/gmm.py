"""GMM-UBM: an HMM of one state, scored on each frame's best Gaussians."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from spkver import kernels
from spkver.adaptation import Adaptation, Map
from spkver.batching import budget, sums
from spkver.cache import cached
from spkver.models.background import Background
from spkver.models.hmm_set import HmmSet
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials, UnitScores
from spkver.serialization import storable
from spkver.settings.parts import setting
from spkver.systems.base import Precomputed
from spkver.systems.hmm import HmmSystem
from spkver.systems.trainers import GmmTrainer, Trainer


@storable
class Shortlist(NamedTuple):
    """Of a batch of phrases, under the background model."""

    phrase: Tensor  # [batch]
    gaussians: Tensor  # [frames, top]
    log_likelihoods: Tensor  # [batch]


@dataclass(frozen=True)
class GmmSystem(HmmSystem):
    adaptation: Adaptation | Sequence[Adaptation] = field(default_factory=Map)
    trainer: Trainer = field(default_factory=GmmTrainer)
    top_gaussians: int | None = setting("scoring.top_gaussians")

    # One state has one path, and no silence.
    semicontinuous: bool = field(default=False, init=False)
    enrollment_beam: float = field(default=0.0, init=False)
    beam: float = field(default=0.0, init=False)
    silence: bool = field(default=True, init=False)

    scores_by_unit = False
    follows_alignments = False

    @property
    def aligns(self) -> bool:
        return False

    def precompute(self, phrases: Phrases) -> Precomputed:
        if self.top_gaussians is None:
            return super().precompute(phrases)
        return _shortlists(self.background, phrases, self.top_gaussians, budget(phrases.device))

    def score(
        self, models: HmmSet, phrases: Phrases, precomputed: Precomputed, trials: Trials
    ) -> UnitScores:
        if self.top_gaussians is None:
            return super().score(models, phrases, precomputed, trials)
        scores = torch.empty_like(trials.phrases, dtype=torch.float64)
        for members, best, log_background in precomputed:
            features, starts, lengths, longest = phrases.frames(members.tolist())
            for chosen, rows in trials.on(members, longest):
                runs = kernels.Runs.of(
                    trials.speakers[chosen], rows * 0, starts[rows], lengths[rows]
                )
                emissions = kernels.shortlisted(models.gaussians(), features, runs, best)
                totals = sums(emissions.double(), lengths[rows]) - log_background[rows]
                scores[chosen] = totals / lengths[rows]
        return UnitScores.whole(scores, trials, len(phrases))


@cached("alignments")
def _shortlists(
    background: Background, phrases: Phrases, size: int, _budget: int
) -> list[Shortlist]:
    gaussians, shortlists = background.model.gaussians(), []
    for batch in phrases.batches(background.units.network):
        log_best, best = kernels.shortlist(gaussians, batch.frames.features, size)
        totals = sums(log_best.logsumexp(1).double(), batch.frames.lengths)
        shortlists.append(Shortlist(batch.phrase, best, totals))
    return shortlists
