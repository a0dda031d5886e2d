"""What every single system does: train, enrol, hear phrases and score claims on them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from spkver.cache import Cache
from spkver.language.lexicon import Lexicon
from spkver.models.background import Background
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings import Settings
from spkver.storage import storable


class Speech(NamedTuple):
    """Background phrases, and what is known of them."""

    phrases: Phrases
    lexicon: Lexicon
    speakers: list[str]  # of each phrase
    genders: list[str | None]


@storable
class Speakers(NamedTuple):
    models: Any
    phrases: Tensor  # [speakers], enrolment phrases that could be aligned
    transforms: Tensor | None = None  # [speakers, len(TRANSFORMS)], MLLR's of each kind


@dataclass(frozen=True)
class System(ABC):
    background: Background
    settings: Settings
    cache: Cache = field(default_factory=Cache)

    @staticmethod
    @abstractmethod
    def train(speech: Speech, settings: Settings, cache: Cache) -> Background: ...

    @property
    def mixtures(self) -> Background | None:
        """The Gaussians that score speakers, if there are any."""
        return self.background

    @property
    def heard_size(self) -> int:
        """The numbers that `hear` keeps of each phrase, where they are enough to matter."""
        return 0

    @abstractmethod
    def enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        """Models of speakers 0, 1, ...; `speakers` [phrases] says who spoke each phrase."""

    @abstractmethod
    def hear(self, phrases: Phrases) -> Any:
        """The part of scoring that does not depend on the claim."""

    def distances(self, heard: Any) -> Tensor | None:
        """How unlike the background each phrase is, [phrases], if the system can tell."""
        return None

    @abstractmethod
    def score(self, models: Any, phrases: Phrases, heard: Any, trials: Trials) -> UnitScores: ...
