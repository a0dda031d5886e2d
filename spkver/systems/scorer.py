"""A trained system with its normalisation and its cohort: from trials to final scores."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.errors import InputError, ShortOfDataError
from spkver.normalization import CohortScores, Normalization
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials, UnitScores
from spkver.serialization import storable
from spkver.sharing import shared_out, shares
from spkver.systems.base import Precomputed, Speakers, System, of_speakers


@storable
class Impostors(NamedTuple):
    """The cohort's phrases, which Z-norm tries against every model."""

    phrases: Phrases | None  # None in a stored model, whose system needs no frames
    precomputed: Precomputed
    speakers: Tensor  # [phrases], whose cohort model each belongs to


def enrolled(system: System, phrases: Phrases, speakers: Tensor) -> Speakers:
    """`System.enroll`, with the speakers shared among devices."""
    if not system.enrolls_apart:
        return system.enroll(phrases, speakers)
    jobs = [(system, *of_speakers(phrases, speakers, p)) for p in shares(int(speakers.max()) + 1)]
    return Speakers.joined(shared_out(type(system).enroll, jobs))


@dataclass(frozen=True)
class Scorer:
    system: System
    normalization: Normalization = Normalization()
    cohort: Speakers | None = None
    impostors: Impostors | None = None

    @classmethod
    def of(
        cls,
        system: System,
        normalization: Normalization,
        speech: Callable[[], tuple[Phrases, Tensor]],
    ) -> "Scorer":
        """With what the normalisation needs of the cohort's `speech` and its speakers."""
        if not normalization.needs_cohort:
            return cls(system, normalization)
        (phrases, speakers), cohort, impostors = speech(), None, None
        if normalization.needs_cohort_models:
            cohort = enrolled(system, phrases, speakers)
            if (cohort.phrases > 0).sum() < 2:
                raise ShortOfDataError("the normalization needs a cohort of two models or more")
        if normalization.needs_cohort_phrases:
            impostors = Impostors(phrases, system.precompute(phrases), speakers)
        return cls(system, normalization, cohort, impostors)

    def scores(self, speakers: Speakers, phrases: Phrases, trials: Trials) -> Tensor:
        """[trials]. NaN stands for a phrase that cannot be judged, or a speaker with no model."""
        impostors, parts = self.impostor_scores(speakers), shares(len(phrases))
        jobs = [(self, speakers, phrases, trials, impostors, part) for part in parts]
        scores = trials.phrases.new_empty(len(trials.phrases), dtype=torch.float64)
        for places, found in chain.from_iterable(shared_out(Scorer._share, jobs)):
            scores[places] = found
        return scores

    def _share(
        self,
        speakers: Speakers,
        phrases: Phrases,
        trials: Trials,
        impostor_scores: Tensor | None,
        share: slice,
    ) -> list[tuple[Tensor, Tensor]]:
        """The places and the scores of the trials of some phrases, a piece at a time."""
        numbers, pieces = range(len(phrases))[share], []
        for part in slices(len(numbers), self.system.precomputed_size, 8 * budget(phrases.device)):
            some = phrases.select(numbers[part])
            places, theirs = trials.within(slice(numbers[part].start, numbers[part].stop))
            precomputed = self.system.precompute(some)
            scores = self.normalised(speakers, some, precomputed, theirs, impostor_scores)
            pieces.append((places, scores))
        return pieces

    def normalised(
        self,
        speakers: Speakers,
        phrases: Phrases,
        precomputed: Precomputed,
        trials: Trials,
        impostor_scores: Tensor | None,
    ) -> Tensor:
        """`scores`, from what the system precomputed and the speakers' `impostor_scores`."""
        raw, of_models = self._raw(speakers, phrases, precomputed, trials), None
        if self.cohort:
            rivals = Trials.all(self.cohort.phrases.nonzero()[:, 0], len(phrases))
            of_models = self._raw(self.cohort, phrases, precomputed, rivals)
        cohort = CohortScores(of_models, impostor_scores)  # type: ignore[arg-type]
        scores = self.normalization.normalize(raw, trials, cohort)
        if not isinstance(scores, Tensor) or scores.shape != trials.speakers.shape:
            name = type(self.normalization).__name__
            raise InputError(f"{name}.normalize must return a tensor with a score for each trial")
        judged = (speakers.phrases[trials.speakers] > 0) & (raw.sizes[trials.phrases] > 0)
        return scores.double().where(judged, torch.nan)

    def impostor_scores(self, speakers: Speakers) -> Tensor | None:
        """[speakers, impostor phrases], if the normalisation wants them."""
        if (impostors := self.impostors) is None:
            return None
        every = torch.arange(len(speakers.phrases), device=speakers.phrases.device)
        trials = Trials.all(every, len(impostors.speakers))
        units = self._raw(speakers, impostors.phrases, impostors.precomputed, trials)  # type: ignore[arg-type]
        scores = units.averages().view(len(every), -1)
        if scores.isfinite().any(0).sum() < 2:
            raise ShortOfDataError("the normalization needs speech in two cohort utterances")
        return scores

    def _raw(
        self, speakers: Speakers, phrases: Phrases, precomputed: Precomputed, trials: Trials
    ) -> UnitScores:
        scores = self.system.score(speakers.models, phrases, precomputed, trials)
        if not isinstance(scores, UnitScores):
            raise InputError(f"{type(self.system).__name__}.score must return UnitScores")
        return scores
