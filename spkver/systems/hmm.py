"""Verification with phonetic HMMs, adapted to each speaker."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.cache import Cache
from spkver.errors import InputError
from spkver.estimation import mllr
from spkver.estimation.feature_transforms import (
    constrained_mllr,
    frame_products,
    transform_covariances,
)
from spkver.estimation.regression_tree import RegressionTree, build_tree
from spkver.estimation.statistics import Statistics, accumulate
from spkver.estimation.updates import baum_welch, map_adapt, variance_floor
from spkver.models.background import Background
from spkver.models.hmm import Hmm
from spkver.recognition.alignment import Aligned, align, sketched_batches
from spkver.recognition.phrases import Batch, Phrases
from spkver.scoring.likelihood_ratio import likelihood_ratios
from spkver.scoring.trials import Trials, UnitScores
from spkver.settings import Settings
from spkver.settings.methods import PARAMETERS
from spkver.systems.base import Speakers, Speech, System
from spkver.systems.semicontinuous import train_semicontinuous
from spkver.systems.training import train_hmm


class HmmSystem(System):
    @staticmethod
    def train(speech: Speech, settings: Settings, cache: Cache) -> Background:
        train = train_semicontinuous if settings.model.semicontinuous else train_hmm
        return train(speech.phrases, speech.lexicon, settings, cache)

    def enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        if self.settings.model.semicontinuous:
            raise InputError("model.semicontinuous is for recognition; it cannot be adapted")
        model, tree = self.background.model, self._tree
        cubes = (len(tree.leaves) if self._moves_frames else 1) if tree else 0
        cost = 2 * max(model.means.numel(), cubes * model.means.shape[3] ** 3)
        parts = []
        for part in slices(int(speakers.max()) + 1, cost, budget(phrases.device)):
            own = ((part.start <= speakers) & (speakers < part.stop)).nonzero()[:, 0]
            parts.append(self._enroll(phrases.select(own.tolist()), speakers[own] - part.start))
        models, aligned, transforms = zip(*parts, strict=True)
        return Speakers(
            Hmm.joined(models), torch.cat(aligned), torch.cat(transforms) if tree else None
        )

    def statistics(self, phrases: Phrases, speakers: Tensor) -> Statistics:
        """Of each speaker's phrases under the background model."""
        model, squares = self.background.model, self._needs_squares
        return self.cache.fetch(
            "statistics",
            (self.background, phrases, speakers, squares, self.settings.training.beam),
            lambda: accumulate(model, self._batches(phrases), speakers, squares),
        )

    def adapt(
        self, statistics: Statistics, last: Hmm | None = None, products: Callable | None = None
    ) -> Speakers:
        """Baum-Welch goes on from the `last` pass; MLLR and MAP start again from the background."""
        settings, options = self.settings, self.settings.adaptation
        models, prior, plan = self.background.model, options.prior_frames, None
        floor = variance_floor(models, settings.model.variance_floor)
        if self._tree:
            plan = mllr.plan_transforms(
                statistics, self._tree, options, settings.frontend.deltas + 1
            )
        if plan and settings.system != "hmm_fmllr":
            models = mllr.estimate_mllr(models, statistics, plan, prior)(models)
        if plan and options.variances == "scale":
            models = mllr.scale_variances(models, statistics, plan, prior)
        if settings.system == "hmm_baum_welch":
            models = baum_welch(
                last or models, statistics, floor, self._parameters, options.min_visits
            )
        elif self._parameters:
            models = map_adapt(models, statistics, floor, options.tau, self._parameters)
        if plan and products:
            move = constrained_mllr if settings.system == "hmm_fmllr" else transform_covariances
            models = move(models, statistics, products(plan), plan, prior)
        return Speakers(models, statistics.phrases.long(), plan and plan.estimated)

    def hear(self, phrases: Phrases) -> list[Aligned]:
        model, units, _ = self.background
        beam = self.settings.scoring.beam
        inputs = (self.background, phrases, beam, budget(phrases.device))
        return self.cache.fetch("alignments", inputs, lambda: align(model, units, phrases, beam))

    def score(
        self, models: Hmm, phrases: Phrases, heard: list[Aligned], trials: Trials
    ) -> UnitScores:
        model, units, _ = self.background
        return likelihood_ratios(model, units, models, phrases, heard, trials, self.settings)

    def _enroll(self, phrases: Phrases, speakers: Tensor) -> Speakers:
        statistics, models = self.statistics(phrases, speakers), self.background.model
        for _ in range(1, self.settings.adaptation.passes):
            models = self.adapt(statistics, models).models
            statistics = accumulate(models, self._batches(phrases), speakers, self._needs_squares)
        products = partial(frame_products, models, self._batches(phrases), speakers)
        return self.adapt(statistics, models, products if self._moves_frames else None)

    def _batches(self, phrases: Phrases) -> Iterator[Batch]:
        model, units, _ = self.background
        return sketched_batches(model, units, phrases, self.settings.training.beam)

    @cached_property
    def _tree(self) -> RegressionTree | None:
        model, units, _ = self.background
        options = self.settings.adaptation
        apart = units.silent if options.split_silence else ()
        if "mllr" not in self.settings.system:
            return None
        return build_tree(model, options.classes, apart, options.leaf_gaussians_per_dim)

    @property
    def _parameters(self) -> tuple[str, ...]:
        """Those that Baum-Welch or MAP changes."""
        system, chosen = self.settings.system, self.settings.adaptation.parameters
        if system.endswith("mllr"):
            return ()
        return chosen or (PARAMETERS if system == "hmm_baum_welch" else ("means",))

    @property
    def _needs_squares(self) -> bool:
        return "variances" in self._parameters or self.settings.adaptation.variances == "scale"

    @property
    def _moves_frames(self) -> bool:
        return (
            self.settings.system == "hmm_fmllr"
            or self.settings.adaptation.variances == "covariance"
        )
