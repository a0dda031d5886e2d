"""A whole system: a speaker is the covariance of their frames, compared by its sphericity."""

from dataclasses import dataclass

import torch
from torch.nn.functional import pad

from spkver.scoring.trials import UnitScores
from spkver.systems import Speakers, System


@dataclass(frozen=True)
class Sphericity(System):
    prior_frames: float = 50.0  # the weight of the background's covariance in each other one

    def train(self, speech):
        """Whatever this returns is `self.background` from then on."""
        return speech.phrases.features.read().double().T.cov()

    def statistics(self, phrases, speakers):
        """Sums, so that a store can add a speaker's later recordings to them."""
        products = self.precompute(phrases)
        totals = products.new_zeros(int(speakers.max()) + 1, *products.shape[1:])
        return totals.index_add(0, speakers, products)

    def adapt(self, statistics):
        return Speakers(self.covariances(statistics), phrases=(statistics[:, 0, 0] > 0).long())

    def precompute(self, phrases):
        """Each phrase's sum of the outer products of `[1 x]`: [phrases, 1 + dim, 1 + dim]."""
        rows = (pad(frames.double(), (1, 0), value=1) for frames in phrases.features.each())
        return torch.stack([frames.T @ frames for frames in rows])

    def score(self, models, phrases, precomputed, trials):
        tests, pairs = self.covariances(precomputed), (trials.speakers, trials.phrases)
        there = torch.einsum("sij,pij->sp", models.inverse(), tests)[pairs]  # traces
        back = torch.einsum("sij,pij->sp", models, tests.inverse())[pairs]
        scores = -(there * back / len(self.background) ** 2).log()
        spoken = precomputed[trials.phrases, 0, 0] > 0
        return UnitScores.whole(scores.where(spoken, torch.nan), trials, len(phrases))

    def covariances(self, products):
        """About zero, since the front-end takes each phrase's mean away."""
        scatter = products[:, 1:, 1:] + self.prior_frames * self.background
        return scatter / (products[:, :1, :1] + self.prior_frames)
