"""Ways to turn a system's raw scores into final ones, with the help of a cohort of impostors."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from torch import Tensor

from spkver.scoring.normalization import t_norm, z_norm
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings.changes import one_of
from spkver.settings.parts import setting

_MOST_ADAPTIVE = 200  # scores of the cohort


class CohortScores(NamedTuple):
    """Each is there if the normalisation needs it. NaN stands for what could not be scored."""

    of_models: UnitScores  # of each of the cohort's models in turn, on every test phrase
    of_speakers: Tensor  # [speakers, cohort phrases], of the claimed speakers' models

    @property
    def on_tests(self) -> Tensor:
        """[cohort models, test phrases]."""
        return self.of_models.averages().view(-1, len(self.of_models.sizes))


@dataclass(frozen=True)
class Normalization:
    """As it stands, it only averages each trial's units: the whole phrase, its phones or states."""

    by: str = "utterance"

    needs_cohort_models: ClassVar[bool] = False
    needs_cohort_phrases: ClassVar[bool] = False

    def __post_init__(self) -> None:
        one_of("normalization.by", self.by, ("utterance", "phone", "state"))

    def normalize(self, scores: UnitScores, trials: Trials, cohort: CohortScores) -> Tensor:
        """[trials]."""
        return scores.averages()

    @property
    def needs_cohort(self) -> bool:
        return self.needs_cohort_models or self.needs_cohort_phrases


@dataclass(frozen=True)
class _Standardization(Normalization):
    top: int | None = setting("cohort.top")
    adaptive: bool = False  # with no `top`, count the highest half of the cohort's scores

    def counted(self, scores: int) -> int | None:
        """How many of so many of the cohort's scores count; None for all."""
        half = min(max(2, scores // 2), _MOST_ADAPTIVE)
        return self.top or (half if self.adaptive else None)


class TNorm(_Standardization):
    """Standardises each unit by the scores of the cohort's models on it."""

    needs_cohort_models = True

    def normalize(self, scores: UnitScores, trials: Trials, cohort: CohortScores) -> Tensor:
        models = len(cohort.of_models.phrases) // len(scores.sizes)
        return t_norm(scores, cohort.of_models, self.counted(models)).averages()


class ZNorm(_Standardization):
    """Standardises a trial by its speaker's scores on the cohort's phrases."""

    needs_cohort_phrases = True

    def normalize(self, scores: UnitScores, trials: Trials, cohort: CohortScores) -> Tensor:
        top = self.counted(cohort.of_speakers.shape[1])
        return z_norm(scores.averages(), trials.speakers, cohort.of_speakers, top)


class SNorm(TNorm, ZNorm):
    """The mean of both."""

    def normalize(self, scores: UnitScores, trials: Trials, cohort: CohortScores) -> Tensor:
        by_test = TNorm.normalize(self, scores, trials, cohort)
        return (by_test + ZNorm.normalize(self, scores, trials, cohort)) / 2
