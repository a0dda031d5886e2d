"""A system, single or fused, on a task's protocol."""

from collections import Counter
from dataclasses import replace
from functools import cache, cached_property, reduce
from operator import add
from typing import NamedTuple

import torch
from torch import Tensor

from spkver.cache import cached
from spkver.data.augmentation import augmented, in_many_conditions, is_copy, through_unseen_channel
from spkver.data.development import development_folds
from spkver.data.protocol import Protocol, Trial, utterances_of
from spkver.evaluation.identification import identification
from spkver.journal import timed
from spkver.pipeline.estimates import Estimates, together
from spkver.pipeline.stages import Stages
from spkver.pipeline.workspace import Workspace
from spkver.scoring.fusion import Fusion, logistic_fusion, merit_fusion, sum_fusion
from spkver.scoring.normalization import inflation
from spkver.scoring.passphrases import ALLOWED, passphrase_shortfalls
from spkver.scoring.quality import Quality, quality_measures
from spkver.scoring.text import TextCheck
from spkver.scoring.trials import Trials, reject_nan
from spkver.settings import CacheSettings, Settings
from spkver.systems.methods import Design, Method

_RULES = {"sum": sum_fusion, "merit": merit_fusion, "logistic": logistic_fusion}
_ROUNDING = 1e-3  # nats
_SHARES = (4, 3, 1)
"""How much trials count with a simulated channel on neither side, on one, and on both."""


class Development(NamedTuple):
    """Trials between background speakers, scored by models that lack them."""

    table: Tensor  # [trials, columns]: each member's score, and then any measures of quality
    targets: Tensor  # [trials]
    weights: Tensor  # [trials]
    shared_channel: Tensor  # [trials], whether both sides went through one harsh channel


class Experiment:
    def __init__(self, space: Workspace, settings: Settings) -> None:
        self.space, self.task, self.design = space, space.task, Design.of(settings)
        self.settings = self.design.settings
        self.members = [self.stages(method) for method in self.design.methods]

    def stages(self, method: Method, protocol: Protocol | None = None) -> Stages:
        """By default on the task's own protocol."""
        copies = method.settings.augmentation
        return Stages(self.space, augmented(protocol or self.task.protocol, copies), method)

    @cached_property
    def text_checker(self) -> Stages:
        return self.stages(self.design.text_checker())

    @property
    def fingerprint(self) -> object:
        settings = replace(self.settings.updated({"logger": None}), out="", cache=CacheSettings())
        return settings, self._stages

    @property
    def _stages(self) -> list[Stages]:
        """The members, and the text checker if it runs."""
        checked = self.settings.text.checked(self.task.protocol.prompted)
        return [*self.members, self.text_checker] if checked else self.members

    def scores(self, trials: list[Trial]) -> tuple[Tensor, Estimates]:
        """Scores [trials] on the CPU, and what was estimated."""
        columns, reports = [], []
        if len(stages := self._stages) > 1:
            self.space.prefetch(filter(None, (stage.wanted_mfccs(trials) for stage in stages)))
        for member in self.members:
            scores, report = member.scores(trials)
            columns.append(scores.cpu())
            reports.append({"system": member.method.settings.system, **report})
        if self.fusion is None:
            return reject_nan(columns[0]), reports[0]
        weights = {"weights": self.fusion.weights.tolist(), "bias": float(self.fusion.bias)}
        table = torch.stack(columns, 1)
        if self.settings.fusion.quality:
            table = torch.cat([table, self._measures(self.task.protocol, trials)], 1)
        return reject_nan(self.fusion(table)), together(reports) | {"fusion": weights}

    def shortfalls(self, trials: list[Trial]) -> Tensor:
        """How far each trial's prompt or pass-phrase is from what was said; NaN if unknown."""
        checker, text = self.text_checker, self.settings.text
        with timed("text"):
            if text.learnt:
                return _passphrase_shortfalls(checker, trials).cpu()
            return _shortfalls(checker, trials, text.word_penalty).cpu()

    def said(self, trials: list[Trial]) -> Tensor:
        """Whether each trial passes the check of what was said."""
        text = self.settings.text
        return self.shortfalls(trials) <= (ALLOWED if text.learnt else text.threshold)

    @cached_property
    def folds(self) -> list[Protocol]:
        """Of the development trials."""
        corpus, options = self.task.corpus, self.settings.fusion
        folds = development_folds(self.task.protocol, corpus, self.settings)
        moved = [
            through_unseen_channel(fold, place)
            for place, fold in enumerate(folds)
            if options.elsewhere
        ]
        if options.quality:
            folds = [in_many_conditions(fold, corpus, index) for index, fold in enumerate(folds)]
        return folds + moved

    @cached_property
    def development(self) -> Development:
        options, folds = self.settings.fusion, self.folds
        columns = [
            torch.cat([self._as_at_full_size(member, fold) for fold in folds])[:, None]
            for member in self.design.methods
        ]
        if options.quality:
            columns.append(torch.cat([self._measures(fold, fold.trials) for fold in folds]))
        targets = torch.tensor([trial.target for fold in folds for trial in fold.trials])
        return Development(torch.cat(columns, 1), targets, *self._weights(folds))

    def _weights(self, folds: list[Protocol]) -> tuple[Tensor, Tensor]:
        """Of their trials: equal for each site, and with `quality`, by `_SHARES` within it.

        Also which of them have a channel on both sides.
        """
        corpus, by_channels = self.task.corpus, self.settings.fusion.quality
        groups = [
            (
                corpus.sites.get(corpus.utterances[test].speaker),
                by_channels * (is_copy(fold.enroll[model][0]) + is_copy(test)),
            )
            for fold in folds
            for model, test, *_ in fold.trials
        ]
        sizes = Counter(groups)
        weights = torch.tensor([_SHARES[group[1]] / sizes[group] for group in groups])
        return weights, torch.tensor([sides == 2 for _, sides in groups])

    @cached_property
    def fusion(self) -> Fusion | None:
        settings, members = self.settings, len(self.members)
        if members == 1 and not settings.calibrate:
            return None
        table, targets, weights, _ = self.development
        scores, measures = table[:, :members], table[:, members:]
        logistic = settings.fusion.rule == "logistic"
        fusion = _RULES[settings.fusion.rule](scores, targets)
        if settings.fusion.quality:
            fusion = fusion.levelled(scores[~targets], measures[~targets], weights[~targets])
        elif logistic:
            return fusion
        return fusion.calibrated(table, targets) if settings.calibrate else fusion

    def identification(self) -> dict[str, float]:
        """Every test against every model. A speaker with several models gets their best score."""
        protocol = self.task.protocol
        scores, _ = self.scores(
            [Trial(m, u, False) for u in protocol.tests for m in protocol.enroll]
        )
        owners = {model: self.task.speaker_of(model) for model in protocol.enroll}
        number = {speaker: index for index, speaker in enumerate(dict.fromkeys(owners.values()))}
        columns = torch.tensor([number[speaker] for speaker in owners.values()])
        columns = columns.expand(len(protocol.tests), -1)
        best = scores.new_full((len(columns), len(number)), -torch.inf)
        best.scatter_reduce_(1, columns, scores.view_as(columns), "amax")
        pairs = zip(protocol.trials, self.task.speakers_of(protocol.trials), strict=True)
        real = {trial.utterance: speaker for trial, (_, speaker) in pairs}
        return identification(best, torch.tensor([number.get(real[u], -1) for u in protocol.tests]))

    def _measures(self, protocol: Protocol, trials: list[Trial]) -> Tensor:
        """Of each trial's quality, [trials, measures]."""
        task = self.task
        names = sorted({*utterances_of(protocol.enroll), *(trial.utterance for trial in trials)})
        members = (self.stages(member, protocol) for member in self.design.methods)
        distances = next(filter(None, (member.distances(names) for member in members)), None)
        rows = zip(self.space.acoustics(names), distances or [0.0] * len(names), strict=True)
        measured = dict(zip(names, rows, strict=True))

        @cache
        def quality(name: str, asked: str = "") -> Quality:
            return Quality.of(*measured[name], task.prompt(name, asked), task.lexicon)

        models = {model: reduce(add, map(quality, said)) for model, said in protocol.enroll.items()}
        return torch.tensor(
            [quality_measures(models[t.model], quality(t.utterance, t.prompt)) for t in trials]
        )

    def _as_at_full_size(self, method: Method, fold: Protocol) -> Tensor:
        """A fold's scores, less what its smaller cohort adds to them."""
        scores = self.stages(method, fold).scores(fold.trials)[0].cpu()
        if not method.normalization.needs_cohort:
            return scores
        models = self.settings.cohort.models
        whole, smaller = (len(p.cohort) // models for p in (self.task.protocol, fold))
        return scores * inflation(whole) / inflation(smaller)


@cached("scores")
def _shortfalls(checker: Stages, trials: list[Trial], word_penalty: float) -> Tensor:
    """A prompt that fits the background model best of all is searched no further."""
    space, models, system = checker.space, checker.protocol.enroll, checker.system
    with timed("enroll"):
        clients = system.enroll(*space.enrolment(checker.frontend, models))
    check = TextCheck(system.background, word_penalty)
    phrases, claims = space.tests(checker.frontend, models, trials)
    anyone, once = system.background.model, Trials.all(claims.speakers[:1] * 0, len(phrases))
    shortfalls = check.shortfalls(check.tolerant(anyone), phrases, once)[claims.phrases]
    doubtful = shortfalls > _ROUNDING
    members, places = claims.phrases[doubtful].unique(return_inverse=True)
    if len(members):
        rest = phrases.select(members.tolist()), Trials(claims.speakers[doubtful], places)
        shortfalls[doubtful] = check.shortfalls(check.tolerant(clients.models), *rest)
    return shortfalls


@cached("scores")
def _passphrase_shortfalls(checker: Stages, trials: list[Trial]) -> Tensor:
    space, models, frontend = checker.space, checker.protocol.enroll, checker.frontend
    takes, tests = space.enrolment(frontend, models), space.tests(frontend, models, trials)
    return passphrase_shortfalls(checker.system.background.model, *takes, *tests)
