"""Two streams of features: one says where the states lie, and the other who speaks."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from torch import Tensor

from spkver.cache import Cache
from spkver.frontend.features import Features
from spkver.models.background import Background
from spkver.models.hmm import Hmm
from spkver.recognition.guidance import GuidedPhrases
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings import Settings
from spkver.storage import storable
from spkver.systems.base import Speakers, Speech, System
from spkver.systems.dtw import DtwSystem
from spkver.systems.hmm import HmmSystem
from spkver.systems.training import train_hmm


@storable
class Streams(NamedTuple):
    guide: Background
    scoring: Hmm


class TwoStreamSystem(System):
    """A system that is trained, enrolled and scored along the alignments of another HMM."""

    @staticmethod
    def train(speech: Speech, settings: Settings, cache: Cache) -> Background:
        cues = Phrases(_streams(speech.phrases, settings)[1], speech.phrases.prompts)
        guide = train_hmm(cues, speech.lexicon, settings, cache)
        own = train_hmm(_guided(speech.phrases, guide, settings), speech.lexicon, settings, cache)
        return own._replace(model=Streams(guide, own.model))

    @property
    def mixtures(self) -> Background:
        return self.background._replace(model=self.background.model.scoring)

    def enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        return self._inner.enroll(self._guided(phrases), speakers)

    def hear(self, phrases: Phrases) -> Any:
        return self._inner.hear(self._guided(phrases))

    def score(self, models: Any, phrases: Phrases, heard: Any, trials: Trials) -> UnitScores:
        return self._inner.score(models, self._guided(phrases), heard, trials)

    @cached_property
    def _inner(self) -> System:
        kind = DtwSystem if self.settings.system == "dtw" else HmmSystem
        return kind(self.mixtures, self.settings, self.cache)

    def _guided(self, phrases: Phrases) -> GuidedPhrases:
        return _guided(phrases, self.background.model.guide, self.settings)


def _guided(phrases: Phrases, guide: Background, settings: Settings) -> GuidedPhrases:
    scored, cues = _streams(phrases, settings)
    return GuidedPhrases(scored, phrases.prompts, guide, cues)


def _streams(phrases: Phrases, settings: Settings) -> tuple[Features, Features]:
    """The one that scores and the one that aligns. In a frame, the projected follow the MFCCs."""
    every, edge = tuple(range(phrases.features.dim)), -settings.frontend.dimensions
    mfccs, other = (replace(phrases.features, columns=own) for own in (every[:edge], every[edge:]))
    return (mfccs, other) if settings.frontend.mfccs == "score" else (other, mfccs)
