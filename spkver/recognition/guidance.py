"""Phrases whose alignment is fixed by another model, on other features of the same frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from spkver import kernels
from spkver.frontend.features import Features
from spkver.language.networks import Network
from spkver.models.background import Background
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Batch, Phrases
from spkver.storage import digest


@dataclass(frozen=True)
class GuidedPhrases(Phrases):
    """Each batch's band is the guide's best path, so whatever meets it can take no other."""

    guide: Background
    cues: Features  # what the guide hears

    @cached_property
    def fingerprint(self) -> str:
        return digest(Phrases(self.features, self.prompts), self.guide, self.cues)

    def select(self, index: Sequence[int]) -> "GuidedPhrases":
        own = super().select(index)
        return GuidedPhrases(own.features, own.prompts, self.guide, self.cues.select(index))

    def to(self, device: torch.device) -> "GuidedPhrases":
        features, cues = (replace(own, device=device) for own in (self.features, self.cues))
        guide = self.guide._replace(model=self.guide.model.replace().to(device))
        return GuidedPhrases(features, self.prompts, guide, cues)

    def batch(self, members: Sequence[int], networks: Sequence[Network]) -> Batch:
        """The `networks` are the prompts', which have the same states under any units."""
        model, units, _ = self.guide
        heard = Phrases(self.cues, self.prompts).batch(
            members, [units.network(self.prompts[member]) for member in members]
        )
        band = kernels.viterbi(build_trellis(model, heard)[0]).band
        return super().batch(members, networks)._replace(band=band, guided=True)
