"""One method on one protocol. `Stages.scores` is the whole way from audio to scores."""

from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.cache import cached, stamps_of_files
from spkver.data.protocol import Protocol, Trial, utterances_of
from spkver.devices import devices_from
from spkver.errors import InputError
from spkver.frontend.extraction import Frontend
from spkver.frontend.mfcc import Mfcc
from spkver.journal import timed
from spkver.pipeline.estimates import estimates
from spkver.pipeline.frontends import fitted_frontend, fitting_options
from spkver.pipeline.workspace import Workspace
from spkver.settings import Settings
from spkver.settings.parts import lasting
from spkver.sharing import sharing
from spkver.systems import Speech, System
from spkver.systems.methods import Method
from spkver.systems.scorer import Scorer, enrolled


class Stages:
    def __init__(self, space: Workspace, protocol: Protocol, method: Method | Settings) -> None:
        self.space, self.protocol = space, protocol
        self.method = method if isinstance(method, Method) else Method.of(method)

    @cached("scores")
    def scores(self, trials: list[Trial]) -> tuple[Tensor, dict[str, Any]]:
        """Scores [trials], NaN for those that cannot be judged; and what was estimated."""
        space, protocol, method = self.space, self.protocol, self.method
        frontend = self.frontend  # audio to features, with any projection fitted
        self._prefetch(trials)
        system = self.system  # trained on the background's features
        devices = devices_from(space.device, method.settings.training.devices)
        with timed("enroll"), sharing(devices):
            clients = enrolled(system, *space.enrolment(frontend, protocol.enroll))
            cohort = partial(space.enrolment, frontend, protocol.cohort)
            scorer = Scorer.of(system, method.normalization, cohort)
        with timed("score"), sharing(devices):
            scores = scorer.scores(clients, *space.tests(frontend, protocol.enroll, trials))
        rate = None if space.ready_made else frontend.sample_rate
        return scores, {
            "sample_rate": rate,
            **estimates(space.task, protocol, method, system, clients),
        }

    @cached_property
    def frontend(self) -> Frontend:
        return fitted_frontend(self.space, self.protocol.background, self.method)

    @cached_property
    def system(self) -> System:
        frontend = self.method.settings.frontend
        unfit = frontend.deltas != 2 or frontend.energy == "none"
        if unfit and self.method.reading.values.get("model.semicontinuous"):
            raise InputError(
                "model.semicontinuous needs energy and two orders of deltas: frontend=opw"
            )
        speech = self._speech
        with timed("train"):
            return self.method.system.fit(speech)

    def wanted_mfccs(self, trials: list[Trial]) -> tuple[Mfcc, list[str]] | None:
        """The front-end and the utterances that `scores` will take, if it takes plain MFCCs."""
        protocol, settings = self.protocol, self.method.settings.frontend
        if self.method.system.embedder or settings != settings.plain:
            return None
        cohort = protocol.cohort if self.method.normalization.needs_cohort else {}
        spoken = *utterances_of(protocol.enroll), *utterances_of(cohort)
        tests = sorted({trial.utterance for trial in trials})
        return self.space.frontend(settings), [*protocol.background, *spoken, *tests]

    def distances(self, names: list[str]) -> list[float] | None:
        """Of some utterances from the background, if the system can tell."""
        if type(self.method.system).distances is System.distances:
            return None
        system, phrases, found = self.system, self.space.phrases(self.frontend, names), []
        for part in slices(len(names), system.precomputed_size, budget(phrases.device)):
            precomputed = system.precompute(phrases.select(range(part.start, part.stop)))
            found.append(system.distances(precomputed))
        return torch.cat(found).tolist()  # type: ignore[arg-type]

    @cached_property
    def _speech(self) -> Speech:
        return self.space.speech(self.frontend, self.protocol.background)

    def _prefetch(self, trials: list[Trial]) -> None:
        """A GPU can train on the background's features while the others are made."""
        if (wanted := self.wanted_mfccs(trials)) and len(self._speech.phrases):
            self.space.prefetch([wanted], lambda: self.system)

    @property
    def fingerprint(self) -> object:
        space, protocol, method = self.space, self.protocol, self.method
        lists = protocol.background, protocol.enroll, protocol.cohort
        files = stamps_of_files([lasting(recipe) for recipe in method.recipes])
        frontend = method.settings.frontend, fitting_options(method.settings), space.network(method)
        return space, lists, frontend, method.system, method.normalization, files
