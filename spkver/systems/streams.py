"""Two streams of features: one says where the states lie, and the other who speaks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from spkver.frontend.features import Features
from spkver.models.background import Background
from spkver.recognition.phrases import Phrases
from spkver.recognition.prealigned import PrealignedPhrases
from spkver.scoring.trials import Trials, UnitScores
from spkver.serialization import storable
from spkver.systems.base import Models, Precomputed, Speakers, Speech, System
from spkver.systems.trainers import Trainer


@storable
class Streams(NamedTuple):
    aligner: Background
    scorer: Background


@dataclass(frozen=True)
class TwoStreamSystem(System):
    """A system that is trained, enrolled and scored along the alignments of another HMM.

    In a frame, so many `projected` features follow the MFCCs.
    """

    system: System
    trainer: Trainer  # of the aligner
    projected: int
    mfccs_score: bool

    def train(self, speech: Speech) -> Streams:
        to_align = Phrases(self._streams(speech.phrases)[1], speech.phrases.prompts)
        aligner = self.trainer.train(speech._replace(phrases=to_align))
        phrases = self._prealigned(speech.phrases, aligner)
        return Streams(aligner, self.system.train(speech._replace(phrases=phrases)))

    def enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        return self._trained.enroll(self._prealigned(phrases), speakers)

    def precompute(self, phrases: Phrases) -> Precomputed:
        return self._trained.precompute(self._prealigned(phrases))

    def score(
        self, models: Models, phrases: Phrases, precomputed: Precomputed, trials: Trials
    ) -> UnitScores:
        return self._trained.score(models, self._prealigned(phrases), precomputed, trials)

    @property
    def aligns(self) -> bool:
        return True

    @property
    def mixtures(self) -> Background:
        return self.background.scorer

    @property
    def unstorable(self) -> str:
        return "frontend.mfccs"

    @cached_property
    def _trained(self) -> System:
        return self.system.with_background(self.background.scorer)

    def _prealigned(self, phrases: Phrases, aligner: Background | None = None) -> PrealignedPhrases:
        scored, aligned = self._streams(phrases)
        return PrealignedPhrases(
            scored, phrases.prompts, aligner or self.background.aligner, aligned
        )

    def _streams(self, phrases: Phrases) -> tuple[Features, Features]:
        """The one that scores, and the one that aligns."""
        columns = tuple(range(phrases.features.dim))
        mfccs = replace(phrases.features, columns=columns[: -self.projected])
        projected = replace(phrases.features, columns=columns[-self.projected :])
        return (mfccs, projected) if self.mfccs_score else (projected, mfccs)
