"""One single system on one protocol: train, enrol, score."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.data.protocol import Protocol, Trial
from spkver.frontend.extraction import Frontend
from spkver.models.background import Background
from spkver.pipeline.frontends import fitted_frontend
from spkver.pipeline.workspace import Workspace
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials
from spkver.settings import METHOD, Settings
from spkver.settings.methods import TRANSFORMS
from spkver.systems.base import Speakers, Speech, System
from spkver.systems.scorer import Scorer, system_class

COUNTS = (
    *("gaussians", "gaussians_asked", "states", "states_short_of_data"),
    *("classes", "classes_asked"),
)
"""In a report: 0 for a system that has none of them, and added up over a fusion's members."""


@dataclass(frozen=True)
class Stages:
    """Each stage runs when it is first needed."""

    space: Workspace
    protocol: Protocol
    settings: Settings

    @cached_property
    def frontend(self) -> Frontend:
        return fitted_frontend(self.space, self.protocol.background, self.settings)

    @cached_property
    def system(self) -> System:
        space, corpus, names = self.space, self.space.task.corpus, self.protocol.background
        speakers = [corpus.utterances[name].speaker for name in names]
        genders = [corpus.genders.get(speaker) for speaker in speakers]
        kind = system_class(self.settings)
        phrases = space.phrases(self.frontend, names)
        with space.cache.timed("train"):
            speech = Speech(phrases, space.task.lexicon, speakers, genders)
            return kind(kind.train(speech, self.settings, space.cache), self.settings, space.cache)

    @cached_property
    def scorer(self) -> Scorer:
        frontend, cohort = self.frontend, self.protocol.cohort
        with self.space.cache.timed("enroll"):
            return Scorer.of(self.system, lambda: self.space.enrolment(frontend, cohort))

    @cached_property
    def clients(self) -> Speakers:
        with self.space.cache.timed("enroll"):
            return self.system.enroll(*self.space.enrolment(self.frontend, self.protocol.enroll))

    def tests(self, trials: list[Trial]) -> tuple[Phrases, Trials]:
        """Each test phrase once, and the trials as indices."""
        tests = {key: i for i, key in enumerate(sorted({(t.utterance, t.prompt) for t in trials}))}
        models = {model: index for index, model in enumerate(self.protocol.enroll)}
        phrases = self.space.phrases(self.frontend, *zip(*tests, strict=True))
        columns = [models[t.model] for t in trials], [tests[t.utterance, t.prompt] for t in trials]
        return phrases, Trials(*torch.tensor(columns, device=phrases.device))

    def scores(self, trials: list[Trial]) -> tuple[Tensor, dict[str, Any]]:
        """Scores [trials] on the CPU, NaN if unjudged; and what was estimated on the way."""

        def compute() -> tuple[Tensor, dict[str, Any]]:
            with self.space.cache.timed("score"):
                return self.scorer.scores(self.clients, *self.tests(trials)), self.report()

        protocol, settings = self.protocol, self.settings
        lists = (protocol.background, protocol.enroll, protocol.cohort)
        claims = "\n".join(f"{model} {name} {prompt}" for model, name, _, prompt in trials)
        method = [getattr(settings, name) for name in (*METHOD, "cohort", "seed")]
        inputs = (self.space, repr(lists), claims, method, self.space.network_versions(settings))
        scores, report = self.space.cache.fetch("scores", inputs, compute)
        return scores.cpu(), report

    def distances(self, names: list[str]) -> list[float] | None:
        """Of some utterances from the background, if the system can tell."""
        system = self.system
        if type(system).distances is System.distances:
            return None
        phrases, found = self.space.phrases(self.frontend, names), []
        for part in slices(len(names), system.heard_size, budget(phrases.device)):
            heard = system.hear(phrases.select(range(part.start, part.stop)))
            found.append(system.distances(heard))
        return torch.cat(found).tolist()  # type: ignore[arg-type]

    def report(self) -> dict[str, Any]:
        mixtures, clients = self.system.mixtures, self.clients
        transforms = [] if clients.transforms is None else clients.transforms.sum(0).tolist()
        enrolled = sum(map(len, self.protocol.enroll.values()))
        return {
            "system": self.settings.system,
            "sample_rate": None if self.space.ready_made else self.frontend.sample_rate,
            **dict.fromkeys(COUNTS, 0),
            **(self._report_on(mixtures) if mixtures else {"untrained_phones": []}),
            **(self._classes(sum(transforms)) if transforms else {}),
            "transforms": dict(zip(TRANSFORMS, transforms, strict=False)),
            "failed_alignments": {
                "background": mixtures.history[-1].failed if mixtures else 0,
                "enrollment": enrolled - int(clients.phrases.sum()),
            },
        }

    def _classes(self, transforms: int) -> dict[str, float]:
        """How many had a transform of their own, on average over the models."""
        models = max(1, int((self.clients.phrases > 0).sum()))
        return {"classes": transforms / models, "classes_asked": self.settings.adaptation.classes}

    def _report_on(self, mixtures: Background) -> dict[str, Any]:
        model, units, history = mixtures
        seen, asked = model.occupancy[0] > 0, self.settings.gaussians
        lexicon = self.space.task.lexicon
        words = {word for prompt in self.space.task.prompts.values() for word in prompt}
        needed = {phone for word in words for own in lexicon.pronunciations(word) for phone in own}
        untrained = {name for name, _ in units.labels} - {
            units.labels[i][0] for i in seen.nonzero()[:, 0].tolist()
        }
        return {
            "gaussians": int(model.sizes[seen].sum()),
            "gaussians_asked": asked * int(seen.sum()),
            "states": int(seen.sum()),
            "states_short_of_data": int((model.sizes[seen] < asked).sum()),
            "untrained_phones": sorted(needed & untrained),
            "log_likelihood_per_frame": history[-1].log_likelihood,
        }
