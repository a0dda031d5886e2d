"""Phrases whose alignment is fixed by another model, on other features of the same frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from spkver import kernels
from spkver.frontend.features import Features
from spkver.language.networks import Network
from spkver.models.background import Background
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Batch, Phrases


@dataclass(frozen=True)
class PrealignedPhrases(Phrases):
    """Each batch's band is the `aligner`'s best path, so no other model can take another."""

    aligner: Background
    aligner_features: Features

    @property
    def fingerprint(self) -> object:
        return super().fingerprint, self.aligner, self.aligner_features

    def select(self, index: Sequence[int]) -> "PrealignedPhrases":
        some, features = super().select(index), self.aligner_features.select(index)
        return PrealignedPhrases(some.features, some.prompts, self.aligner, features)

    def to(self, device: torch.device) -> "PrealignedPhrases":
        aligner = self.aligner._replace(model=self.aligner.model.replace().to(device))
        features = replace(self.aligner_features, device=device)
        return PrealignedPhrases(super().to(device).features, self.prompts, aligner, features)

    def batch(self, members: Sequence[int], networks: Sequence[Network]) -> Batch:
        """The `networks` are the prompts', which have the same states under any units."""
        model, units, _ = self.aligner
        to_align = Phrases(self.aligner_features, self.prompts).batch(
            members, [units.network(self.prompts[member]) for member in members]
        )
        band = kernels.viterbi(build_trellis(model, to_align)[0]).band
        return super().batch(members, networks)._replace(band=band, prealigned=True)
