"""A system with its cohort: from trials to normalised scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.errors import InputError, ShortOfDataError
from spkver.recognition.phrases import Phrases
from spkver.scoring.normalization import t_norm, z_norm
from spkver.scoring.trials import Trials
from spkver.settings import Settings
from spkver.storage import storable
from spkver.systems.base import Speakers, System
from spkver.systems.dtw import DtwSystem
from spkver.systems.embedding import EmbeddingSystem
from spkver.systems.gmm import GmmSystem
from spkver.systems.hmm import HmmSystem
from spkver.systems.jfa import JfaSystem
from spkver.systems.streams import TwoStreamSystem

_MOST_ADAPTIVE = 200


def system_class(settings: Settings) -> type[System]:
    if settings.frontend.two_streams and settings.system != "embedding":
        if settings.system in ("gmm_ubm", "gmm_jfa", "hmm_jfa"):
            raise InputError(
                f"frontend.mfccs={settings.frontend.mfccs} is not for {settings.system}"
            )
        return TwoStreamSystem
    kinds: dict = {"gmm_ubm": GmmSystem, "dtw": DtwSystem, "embedding": EmbeddingSystem}
    return JfaSystem if settings.system.endswith("jfa") else kinds.get(settings.system, HmmSystem)


@storable
class Impostors(NamedTuple):
    """The cohort's phrases, which Z-norm tries against every model."""

    phrases: Any  # None in a stored model, whose system needs only what it `heard`
    heard: Any
    speakers: Tensor  # [phrases], whose cohort model each belongs to


@dataclass(frozen=True)
class Scorer:
    system: System
    cohort: Speakers | None = None  # for T-norm
    impostors: Impostors | None = None

    @classmethod
    def of(cls, system: System, speech: Callable[[], tuple[Phrases, Tensor]]) -> "Scorer":
        """With what its normalisation needs of the cohort's `speech` and its speakers."""
        name = system.settings.normalization or "none"
        by_test, by_model = name.startswith(("t", "sn", "as")), name.startswith(("z", "sn", "as"))
        if not by_test and not by_model:
            return cls(system)
        phrases, speakers = speech()
        cohort = system.enroll(phrases, speakers) if by_test else None
        if cohort and (cohort.phrases > 0).sum() < 2:
            raise ShortOfDataError(f"normalization={name} needs a cohort of two models or more")
        impostors = Impostors(phrases, system.hear(phrases), speakers) if by_model else None
        return cls(system, cohort, impostors)

    def scores(self, speakers: Speakers, phrases: Phrases, trials: Trials) -> Tensor:
        """[trials]. NaN stands for a phrase that cannot be judged, or a speaker with no model."""
        scores = trials.phrases.new_empty(len(trials.phrases), dtype=torch.float64)
        impostors = self.impostor_scores(speakers)
        for part in slices(len(phrases), self.system.heard_size, 8 * budget(phrases.device)):
            inside = (part.start <= trials.phrases) & (trials.phrases < part.stop)
            own = Trials(trials.speakers[inside], trials.phrases[inside] - part.start)
            some = phrases.select(range(part.start, part.stop))
            scores[inside] = self.normalised(speakers, some, self.system.hear(some), own, impostors)
        return scores

    def normalised(
        self, speakers: Speakers, phrases: Phrases, heard: Any, trials: Trials, impostors: Any
    ) -> Tensor:
        """`scores`, from what the system `heard` and the speakers' `impostor_scores`."""
        system = self.system
        raw, kinds = system.score(speakers.models, phrases, heard, trials), []
        if self.cohort:
            usable = self.cohort.phrases.nonzero()[:, 0]
            rivals = Trials.all(usable, len(phrases))
            cohort = system.score(self.cohort.models, phrases, heard, rivals)
            kinds.append(t_norm(raw, cohort, self._top(len(usable))).averages())
        if impostors is not None:
            top = self._top(impostors.shape[1])
            kinds.append(z_norm(raw.averages(), trials.speakers, impostors, top))
        scores = torch.stack(kinds or [raw.averages()]).mean(0)
        return scores.where(speakers.phrases[trials.speakers] > 0, torch.nan)

    def impostor_scores(self, speakers: Speakers) -> Tensor | None:
        """[speakers, impostor phrases], if Z-norm wants them."""
        if (impostors := self.impostors) is None:
            return None
        every = torch.arange(len(speakers.phrases), device=speakers.phrases.device)
        phrases, heard, size = impostors.phrases, impostors.heard, len(impostors.speakers)
        units = self.system.score(speakers.models, phrases, heard, Trials.all(every, size))
        scores = units.averages().view(-1, size)
        if scores.isfinite().any(0).sum() < 2:
            name = self.system.settings.normalization
            raise ShortOfDataError(f"normalization={name} needs speech in two cohort utterances")
        return scores

    def _top(self, size: int) -> int | None:
        settings = self.system.settings
        adaptive = (
            min(max(2, size // 2), _MOST_ADAPTIVE) if settings.normalization == "asnorm" else None
        )
        return settings.cohort.top or adaptive
