"""What every single system does: train on the background, enrol speakers and score claims."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from spkver.errors import InputError
from spkver.frontend.networks import NetworkSource
from spkver.language.lexicon import Lexicon
from spkver.models.background import Background
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials, UnitScores
from spkver.serialization import storable

Models = Any
"""Of speakers 0, 1, ..., in whatever form their system scores them."""

Precomputed = Any
"""The part of scoring some phrases that does not depend on the claim."""

SpeakerStatistics = Any
"""What a store keeps of speakers: a tensor [speakers, ...], or an object with `+` and `joined`."""


class Speech(NamedTuple):
    """Background phrases, and what is known of them."""

    phrases: Phrases
    lexicon: Lexicon
    speakers: list[str]  # of each phrase
    genders: list[str | None]

    def select(self, index: list[int]) -> "Speech":
        speakers, genders = [self.speakers[i] for i in index], [self.genders[i] for i in index]
        return Speech(self.phrases.select(index), self.lexicon, speakers, genders)


@storable
class Speakers(NamedTuple):
    models: Models
    phrases: Tensor  # [speakers], enrolment phrases that could be used; 0 rejects every claim
    transforms: Tensor | None = None  # [speakers, len(TRANSFORMS)], MLLR's of each kind

    @classmethod
    def joined(cls, parts: Sequence["Speakers"]) -> "Speakers":
        """Whose models are tensors [speakers, ...], or have `joined` themselves."""
        models, phrases, transforms = zip(*parts, strict=True)
        join = torch.cat if isinstance(models[0], Tensor) else models[0].joined
        estimated = None if transforms[0] is None else torch.cat(transforms)
        return cls(join(models), torch.cat(phrases), estimated) if len(parts) > 1 else parts[0]


def of_speakers(phrases: Phrases, speakers: Tensor, part: slice) -> tuple[Phrases, Tensor]:
    """The phrases of some speakers, who are numbered again from 0."""
    rows = ((part.start <= speakers) & (speakers < part.stop)).nonzero()[:, 0]
    return phrases.select(rows.tolist()), speakers[rows] - part.start


@dataclass(frozen=True)
class System(ABC):
    """A subclass adds its options as fields, and defines `train` and `score`.

    It enrols by `statistics` and `adapt`, and can then be stored; or else by its own `enroll`.
    """

    background: Any = field(default=None, init=False, repr=False)  # what `train` returned

    scores_by_unit: ClassVar[bool] = False  # whether it has `by_unit`, for phones and states
    follows_alignments: ClassVar[bool] = False  # whether it can take `PrealignedPhrases`
    enrolls_apart: ClassVar[bool] = False  # whether groups of speakers' models can be joined

    @abstractmethod
    def train(self, speech: Speech) -> Any:
        """Whatever the system learns from the background, as a value that can be stored."""

    def fit(self, speech: Speech) -> Self:
        """A trained copy."""
        return self.with_background(self.train(speech))

    def with_background(self, background: Any) -> Self:
        trained = copy(self)
        object.__setattr__(trained, "background", background)
        return trained

    def enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        """Models of speakers 0, 1, ...; `speakers` [phrases] says who spoke each phrase."""
        return self.adapt(self.statistics(phrases, speakers))

    def statistics(self, phrases: Phrases, speakers: Tensor) -> SpeakerStatistics:
        """Those of a speaker's further phrases must add to them."""
        raise InputError(f"{type(self).__name__} must define enroll, or statistics and adapt")

    def adapt(self, statistics: SpeakerStatistics) -> Speakers:
        raise InputError(f"{type(self).__name__} must define adapt beside statistics")

    def precompute(self, phrases: Phrases) -> Precomputed:
        return None

    @abstractmethod
    def score(
        self, models: Models, phrases: Phrases, precomputed: Precomputed, trials: Trials
    ) -> UnitScores:
        """Higher for a true claim; NaN for a trial that cannot be judged."""

    def by_unit(self, unit: str) -> Self:
        """A copy that gives a score for each `phone` or `state`."""
        raise InputError(f"normalisation by {unit} needs an HMM, not {type(self).__name__}")

    def distances(self, precomputed: Precomputed) -> Tensor | None:
        """How unlike the background each phrase is, [phrases], if the system can tell."""
        return None

    @property
    def aligns(self) -> bool:
        """Whether it aligns each phrase with its prompt."""
        return False

    @property
    def embedder(self) -> NetworkSource | None:
        """A network whose embeddings it takes in place of the front-end's features."""
        return None

    @property
    def mixtures(self) -> Background | None:
        """The Gaussians that score speakers, if a run is to report on them."""
        return None

    @property
    def precomputed_size(self) -> int:
        """The numbers that `precompute` keeps of each phrase, where they are enough to matter."""
        return 0

    @property
    def unstorable(self) -> str | None:
        """The setting, if any, that makes enrolment need the recordings themselves."""
        return "system" if type(self).statistics is System.statistics else None


class PoolingSystem(System):
    """It needs no frames once it has precomputed, so a stored model can keep a cohort's phrases."""

    @abstractmethod
    def pooled(self, precomputed: Precomputed, speakers: Tensor) -> SpeakerStatistics: ...

    def statistics(self, phrases: Phrases, speakers: Tensor) -> SpeakerStatistics:
        return self.pooled(self.precompute(phrases), speakers)

    def compacted(self, precomputed: Precomputed) -> tuple[Any, Precomputed]:
        """The background and a cohort's phrases, rounded as far as a stored model may have them."""
        return self.background, precomputed
