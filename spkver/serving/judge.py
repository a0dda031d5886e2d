"""A stored model at work on recordings: find the words, then weigh the voice and the text."""

import json
from collections.abc import Sequence
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import torch
from torch import Tensor

from spkver.data.audio import Recording
from spkver.data.distortion import distorted
from spkver.estimation.statistics import Statistics
from spkver.frontend.acoustics import acoustics
from spkver.frontend.derived import SideBySide
from spkver.frontend.extraction import extract, resampled
from spkver.frontend.features import Features
from spkver.frontend.mfcc import Mfcc
from spkver.frontend.silence import audible
from spkver.language.lexicon import Prompt
from spkver.models.hmm_set import HmmSet
from spkver.recognition.phrases import Phrases
from spkver.scoring.quality import Quality, quality_measures
from spkver.scoring.text import TextCheck, Verdict
from spkver.scoring.trials import Trials
from spkver.serving.model_files import Model, Speaker, StoredSystem
from spkver.serving.recordings import phrases_of
from spkver.settings.methods import AugmentationSettings
from spkver.systems.base import Precomputed, Speakers, SpeakerStatistics

_NOISY_DB, _NOISIER_DB = 20.0, 5.0  # clarity, and how far it is below the enrolment's
_MARGIN_MS = 100.0  # around each word, for what its alignment may miss


class Unjudgeable(Exception):
    """Its message goes on from "the recording"."""


class Analysis(NamedTuple):
    """A recording, ready to be set against any voice."""

    prompt: Prompt
    verdict: Verdict  # on the text
    words: Recording  # with all else cut out
    by_member: list[tuple[Phrases, Precomputed]]  # the words, for each member's system
    quality: Quality


class Voices(NamedTuple):
    """Some speakers, as the members score them."""

    by_member: list[tuple[Speakers, Tensor | None]]  # with their impostors' scores
    qualities: list[Quality | None]


class Judge:
    def __init__(self, model: Model, device: torch.device) -> None:
        self.model, self.device = model, device
        self.check = TextCheck(model.text_checker.background, model.text["word_penalty"])
        frontends: Any = [member.frontend for member in model.members]
        alike = all(isinstance(f, Mfcc) and f.analysis == frontends[0].analysis for f in frontends)
        self._side_by_side = SideBySide(frontends) if alike else None

    def analyse(
        self, recording: Recording, prompt: Prompt, text_model: HmmSet | None = None
    ) -> Analysis:
        """With a speaker's `text_model` to find and check the words, or else with `anyone`."""
        model = self.model
        verdict, words = self._words(
            self._downsampled(recording), prompt, text_model or self.anyone
        )
        measured = acoustics(words.samples, words.rate)
        seconds, clarity = measured[:2].tolist()
        if seconds and clarity < model.least_clarity:
            raise Unjudgeable("is too noisy to judge")
        if seconds <= model.least_seconds:
            raise Unjudgeable("is too short to judge")
        by_member, distances = [], None
        for member, features in zip(model.members, self._features(words), strict=True):
            phrases, system = Phrases(Features.of([features]), [prompt]), member.scorer.system
            by_member.append((phrases, precomputed := system.precompute(phrases)))
            distances = system.distances(precomputed) if distances is None else distances
        distance = 0.0 if distances is None else float(distances)
        quality = Quality.of(measured, distance, prompt, self.check.units.lexicon)
        return Analysis(prompt, verdict, words, by_member, quality)

    def speaker(self, recordings: Sequence[Analysis], earlier: Speaker | None = None) -> Speaker:
        """Enrolled from these recordings, and from any `earlier` ones."""
        parts = [self.model.text_checker, *self.model.members]
        statistics = [self._statistics(part, recordings) for part in parts]
        count, quality = len(recordings), reduce(add, (analysis.quality for analysis in recordings))
        if earlier:
            statistics = list(map(add, earlier.statistics, statistics))
            count += earlier.recordings
            quality = earlier.quality + quality if earlier.quality else quality
        frontends = json.dumps([part.settings["frontend"] for part in parts])
        return Speaker(self.model.identity, frontends, count, [*map(_rounded, statistics)], quality)

    def voices(self, speakers: Sequence[Speaker]) -> Voices:
        by_member = []
        for index, member in enumerate(self.model.members, 1):
            adapted = _adapted(member, [speaker.statistics[index] for speaker in speakers])
            by_member.append((adapted, member.scorer.impostor_scores(adapted)))
        return Voices(by_member, [speaker.quality for speaker in speakers])

    def ratios(self, voices: Voices, analysis: Analysis) -> list[float]:
        """The log-likelihood ratio of each voice."""
        trials = Trials.all(torch.arange(len(voices.qualities), device=self.device), 1)
        rows = zip(self.model.members, voices.by_member, analysis.by_member, strict=True)
        columns = [
            member.scorer.normalised(speakers, *speech, trials, impostors)[:, None]
            for member, (speakers, impostors), speech in rows
        ]
        fusion: Any = self.model.fusion
        if fusion.limits is not None:
            measures = [
                quality_measures(known, analysis.quality) for known in voices.qualities if known
            ]
            columns.append(columns[0].new_tensor(measures))
        return fusion(torch.cat(columns, 1)).tolist()

    def text_model_for(self, speaker: Speaker) -> HmmSet:
        """The model that checks this speaker's words."""
        return self.check.tolerant(_adapted(self.model.text_checker, speaker.statistics[:1]).models)

    def is_noisy(self, analysis: Analysis, enrolled: Quality | None) -> bool:
        """Whether noise, and not another voice, may be why a recording does not match."""
        clarity = analysis.quality.clarity
        return bool(enrolled and clarity < min(_NOISY_DB, enrolled.clarity - _NOISIER_DB))

    def text_fault(self, verdict: Verdict) -> str | None:
        """A noise may fit its prompt as well as any other words, but free states far better."""
        if not verdict.shortfall <= self.model.text["threshold"]:
            return "the text was not said"
        if not verdict.state_gain <= self.model.text["state_gain"]:
            return "the recording does not sound like the text"
        return None

    @cached_property
    def anyone(self) -> HmmSet:
        """The model that checks the words of no speaker in particular."""
        return self.check.tolerant(self.model.text_checker.background.model)

    def _features(self, words: Recording) -> Sequence[Tensor]:
        """Each member's."""
        if joint := self._side_by_side:
            return extract(joint, [words], self.device)[0].split(joint.widths, 1)
        return [extract(member.frontend, [words], self.device)[0] for member in self.model.members]

    def _downsampled(self, recording: Recording) -> Recording:
        """Once for all parts, to the highest rate that any of them hears."""
        parts: Any = self.model.text_checker, *self.model.members
        rate = max(part.frontend.sample_rate for part in parts)
        if recording.rate <= rate:
            return recording
        samples = torch.from_numpy(audible(recording.samples, recording.rate))
        if len(samples):
            lengths = torch.tensor([len(samples)], device="cpu")
            samples = resampled(samples[None], lengths, recording.rate, rate)[0][0]
        return Recording(recording.name, samples.numpy(), rate)

    def _words(
        self, recording: Recording, prompt: Prompt, text_model: HmmSet
    ) -> tuple[Verdict, Recording]:
        """With the samples of the prompt's words, wherever they fit best."""
        frontend: Any = self.model.text_checker.frontend
        samples = audible(recording.samples, recording.rate, frontend.pause_ms)
        (features,) = extract(
            frontend, [recording._replace(samples=samples)], self.device, cut=False
        )
        whole = Phrases(Features.of([features]), [prompt])
        if not whole.features.lengths[0]:
            raise Unjudgeable("holds no speech")
        verdict = self.check.verdict(text_model, whole)
        if not verdict.words:
            raise Unjudgeable("is too short for the text")
        step = recording.rate * frontend.shift / frontend.sample_rate
        margin, kept = recording.rate * _MARGIN_MS / 1000, np.zeros(len(samples), bool)
        for _, start, stop, _ in verdict.words:
            kept[max(0, round(start * step - margin)) : round(stop * step + margin)] = True
        return verdict, recording._replace(samples=samples[kept])

    def _statistics(self, part: StoredSystem, recordings: Sequence[Analysis]) -> SpeakerStatistics:
        augmentation = AugmentationSettings(**part.settings["augmentation"])
        originals = [analysis.words for analysis in recordings]
        copies = [
            Recording(
                name, distorted(samples, rate, crc32(samples, copy), augmentation.harsh), rate
            )
            for copy in range(augmentation.enrollment)
            for name, samples, rate in originals
        ]
        prompts = [analysis.prompt for analysis in recordings] * (1 + augmentation.enrollment)
        phrases = phrases_of(part, [*originals, *copies], prompts, self.device)
        return part.scorer.system.statistics(
            phrases, torch.zeros(len(prompts), dtype=torch.long, device=self.device)
        )


def _adapted(part: StoredSystem, statistics: Sequence[SpeakerStatistics]) -> Speakers:
    join = torch.cat if isinstance(statistics[0], Tensor) else statistics[0].joined
    return part.scorer.system.adapt(join(list(statistics)))


def _rounded(statistics: SpeakerStatistics) -> SpeakerStatistics:
    """Ours to float32's precision, which halves a speaker's file."""
    if not isinstance(statistics, Statistics):
        return statistics
    return Statistics(*(sums.float().double() for sums in vars(statistics).values()))
