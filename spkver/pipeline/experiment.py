"""A system, single or fused, on a task's protocol."""

from collections import Counter
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from spkver.data.augmentation import augmented, elsewhere
from spkver.data.development import development_folds
from spkver.data.protocol import Protocol, Trial
from spkver.evaluation.identification import identification
from spkver.pipeline.stages import COUNTS, Stages
from spkver.pipeline.workspace import Workspace
from spkver.scoring.fusion import Fusion, logistic_fusion, sum_fusion
from spkver.scoring.normalization import inflation
from spkver.scoring.text import text_shortfalls
from spkver.scoring.trials import closed
from spkver.settings import Settings


class Experiment:
    def __init__(self, space: Workspace, settings: Settings) -> None:
        self.space, self.task, self.settings = space, space.task, settings
        self.members = [self.stages(own) for own in settings.members()]

    def stages(self, settings: Settings, protocol: Protocol | None = None) -> Stages:
        """A single system, by default on the task's own protocol."""
        return Stages(
            self.space, augmented(protocol or self.task.protocol, settings.augmentation), settings
        )

    def scores(self, trials: list[Trial]) -> tuple[Tensor, dict[str, Any]]:
        """Scores [trials], and a report of what was estimated."""
        columns, reports = zip(*(member.scores(trials) for member in self.members), strict=True)
        if self.fusion is None:
            return closed(columns[0]), reports[0]
        weights = {"weights": self.fusion.weights.tolist(), "bias": float(self.fusion.bias)}
        return closed(self.fusion(torch.stack(columns, 1))), _together(reports) | {
            "fusion": weights
        }

    def shortfalls(self, trials: list[Trial]) -> Tensor:
        """How far each trial's prompt is from what was said, in nats; NaN if it cannot be heard."""
        listener, cache = self.stages(self.settings.listener()), self.space.cache
        penalty = self.settings.text.word_penalty

        def compute() -> Tensor:
            units = listener.system.background.units
            return text_shortfalls(listener.clients.models, units, *listener.tests(trials), penalty)

        with cache.timed("text"):
            claims = repr([(model, name, prompt) for model, name, _, prompt in trials])
            networks = self.space.network_versions(listener.settings)
            inputs = (self.space, claims, listener.settings, networks, penalty)
            return cache.fetch("scores", inputs, compute).cpu()

    @cached_property
    def development(self) -> tuple[Tensor, Tensor]:
        """Scores [trials, members] and labels of background speakers, by models that lack them."""
        folds = development_folds(self.task.protocol, self.task.corpus, self.settings.fusion.folds)
        if self.settings.fusion.elsewhere:
            folds += [elsewhere(fold, place) for place, fold in enumerate(folds)]
        columns = [
            torch.cat([self._as_at_full_size(own, fold) for fold in folds])
            for own in self.settings.members()
        ]
        targets = torch.tensor([trial.target for fold in folds for trial in fold.trials])
        return torch.stack(columns, 1), targets

    @cached_property
    def fusion(self) -> Fusion | None:
        settings = self.settings
        if len(self.members) == 1 and not settings.calibrated:
            return None
        if settings.fusion.rule == "logistic":
            return logistic_fusion(*self.development)
        fusion = sum_fusion(*self.development)
        return fusion.calibrated(*self.development) if settings.calibrated else fusion

    def identification(self) -> dict[str, float]:
        """Every test against every model. A speaker with several models gets their best score."""
        protocol = self.task.protocol
        scores, _ = self.scores(
            [Trial(m, u, False) for u in protocol.tests for m in protocol.enroll]
        )
        owners = {model: self.task.speaker_of(model) for model in protocol.enroll}
        number = {speaker: index for index, speaker in enumerate(dict.fromkeys(owners.values()))}
        columns = torch.tensor([number[own] for own in owners.values()]).expand(
            len(protocol.tests), -1
        )
        best = scores.new_full((len(columns), len(number)), -torch.inf)
        best.scatter_reduce_(1, columns, scores.view_as(columns), "amax")
        real = {
            t.utterance: own[1]
            for t, own in zip(protocol.trials, self.task.speakers_of(protocol.trials), strict=True)
        }
        return identification(best, torch.tensor([number.get(real[u], -1) for u in protocol.tests]))

    def _as_at_full_size(self, member: Settings, fold: Protocol) -> Tensor:
        """A fold's scores, less what its smaller cohort adds to them."""
        scores, _ = self.stages(member, fold).scores(fold.trials)
        if not member.uses_cohort:
            return scores
        whole, own = (len(p.cohort) // member.cohort.models for p in (self.task.protocol, fold))
        return scores * inflation(whole) / inflation(own)


def _together(reports: tuple[dict[str, Any], ...]) -> dict[str, Any]:
    """The members' reports, with their counts added up."""
    if len(reports) == 1:
        return reports[0]
    total: dict[str, Any] = {"members": list(reports)}
    for name in COUNTS:
        total[name] = sum(report[name] for report in reports)
    for name in ("transforms", "failed_alignments"):
        total[name] = Counter()
        for report in reports:
            total[name].update(report[name])
    total["untrained_phones"] = sorted(
        {p for report in reports for p in report["untrained_phones"]}
    )
    return total
