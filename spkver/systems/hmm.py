"""Verification with phonetic HMMs, adapted to each speaker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

from torch import Tensor

from spkver.adaptation import Adaptation, Chain, FrameStatistics, Mllr, Regression
from spkver.batching import budget, slices
from spkver.cache import cached
from spkver.errors import InputError
from spkver.estimation.feature_transforms import frame_products
from spkver.estimation.statistics import Statistics, accumulate
from spkver.models.background import Background
from spkver.models.hmm_set import HmmSet
from spkver.recognition.alignment import Aligned, align, sketched_batches
from spkver.recognition.phrases import Batch, Phrases
from spkver.scoring.likelihood_ratio import Scoring, likelihood_ratios
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings.parts import setting
from spkver.systems.base import Speakers, Speech, System, of_speakers
from spkver.systems.semicontinuous import train_semicontinuous
from spkver.systems.trainers import HmmTrainer, Trainer


@dataclass(frozen=True)
class HmmSystem(System):
    adaptation: Adaptation | Sequence[Adaptation] = field(default_factory=Mllr)
    trainer: Trainer = field(default_factory=HmmTrainer)
    semicontinuous: bool = setting("model.semicontinuous")
    passes: int = setting("adaptation.passes")
    enrollment_beam: float = setting("training.beam")
    beam: float = setting("scoring.beam")
    silence: bool = setting("scoring.silence")
    by: str = "utterance"

    scores_by_unit = True
    follows_alignments = True
    enrolls_apart = True

    def __post_init__(self) -> None:
        if not self.chain.repeatable and self.passes > 1:
            raise InputError(f"adaptation.passes={self.passes}: constrained MLLR makes one pass")

    @cached_property
    def chain(self) -> Chain:
        steps = self.adaptation
        return Chain(tuple(steps) if isinstance(steps, Sequence) else (steps,))

    @property
    def regression(self) -> Regression | None:
        """The adaptation that has classes, if there is one."""
        return first if isinstance(first := self.chain.steps[0], Regression) else None

    def train(self, speech: Speech) -> Background:
        if self.semicontinuous and isinstance(self.trainer, HmmTrainer):
            return train_semicontinuous(speech, self.trainer)
        return self.trainer.train(speech)

    def enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        if self.semicontinuous:
            raise InputError("model.semicontinuous is for recognition; it cannot be adapted")
        parts = slices(int(speakers.max()) + 1, self._enrolment_cost, budget(phrases.device))
        return Speakers.joined([self._enroll(*of_speakers(phrases, speakers, p)) for p in parts])

    def statistics(self, phrases: Phrases, speakers: Tensor) -> Statistics:
        """Of each speaker's phrases under the background model."""
        squares = self.chain.needs_squares
        return background_statistics(
            self.background, phrases, speakers, squares, self.enrollment_beam
        )

    def adapt(self, statistics: Statistics, last: HmmSet | None = None) -> Speakers:
        """A cumulative adaptation goes on from the models of the `last` pass."""
        start = last if last and self.chain.cumulative else self.background.model
        models = self.chain.adapt(self.background, start, statistics)
        if not isinstance(models, HmmSet) or models.speakers != len(statistics.phrases):
            raise InputError("an adaptation must return models with means for each speaker")
        return Speakers(models, statistics.phrases.long())

    def precompute(self, phrases: Phrases) -> list[Aligned]:
        return _alignments(self.background, phrases, self.beam, budget(phrases.device))

    def score(
        self, models: HmmSet, phrases: Phrases, precomputed: list[Aligned], trials: Trials
    ) -> UnitScores:
        (model, units, _), scoring = self.background, Scoring(self.beam, self.silence, self.by)
        return likelihood_ratios(model, units, models, phrases, precomputed, trials, scoring)

    def by_unit(self, unit: str) -> Self:
        return replace(self, by=unit).with_background(self.background)

    @property
    def aligns(self) -> bool:
        return True

    @property
    def mixtures(self) -> Background:
        return self.background

    @property
    def unstorable(self) -> str | None:
        if self.chain.needs_frames:
            return "adaptation.variances" if isinstance(self.regression, Mllr) else "system"
        return "adaptation.passes" if self.passes > 1 else None

    @property
    def _enrolment_cost(self) -> int:
        """The numbers for one speaker: the means, or the normal equations of the transforms."""
        means, equations = self.background.model.means, 0
        if self.regression:
            classes = len(self.regression.tree(self.background).leaves)
            equations = (classes if self.chain.needs_frames else 1) * means.shape[3] ** 3
        return 2 * max(means.numel(), equations)

    def _enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        statistics, models = self.statistics(phrases, speakers), self.background.model
        for _ in range(1, self.passes):
            models = self.adapt(statistics, models).models
            statistics = accumulate(
                models, self._batches(phrases), speakers, self.chain.needs_squares
            )
        if self.chain.needs_frames:
            products = partial(frame_products, models, self._batches(phrases), speakers)
            statistics = FrameStatistics(**vars(statistics), products=products)
        plan = self.regression.plan(self.background, statistics) if self.regression else None
        return self.adapt(statistics, models)._replace(transforms=plan.estimated if plan else None)

    def _batches(self, phrases: Phrases) -> Iterator[Batch]:
        model, units, _ = self.background
        return sketched_batches(model, units, phrases, self.enrollment_beam)


@cached("statistics")
def background_statistics(
    background: Background, phrases: Phrases, speakers: Tensor | None, squares: bool, beam: float
) -> Statistics:
    model, units, _ = background
    return accumulate(model, sketched_batches(model, units, phrases, beam), speakers, squares)


@cached("alignments")
def _alignments(
    background: Background, phrases: Phrases, beam: float, _budget: int
) -> list[Aligned]:
    """They come in batches that fit the budget."""
    return align(background.model, background.units, phrases, beam)
