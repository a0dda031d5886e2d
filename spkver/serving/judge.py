"""A stored model at work on recordings: find the words, then weigh the voice and the text."""

import json
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple, cast
from zlib import crc32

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
from spkver.scoring.passphrases import Passphrase
from spkver.scoring.quality import Quality, quality_measures
from spkver.scoring.trials import Trials
from spkver.serving.model_files import Model, Speaker, StoredSystem
from spkver.serving.recordings import phrases_of
from spkver.serving.wording import Listener, Unjudgeable, Wording
from spkver.settings.methods import AugmentationSettings
from spkver.systems.base import Precomputed, Speakers, SpeakerStatistics

_NOISY_DB, _NOISIER_DB = 20.0, 5.0  # clarity, and how far it is below the enrolment's
_KNOWN_PHRASE = 3.2  # nats that any voice gains by saying the enrolment's own words


class Analysis(NamedTuple):
    """A recording, ready to be set against any voice."""

    prompt: Prompt  # empty for a pass-phrase
    wording: Wording
    by_member: list[tuple[Phrases, Precomputed]]  # the words, for each member's system
    quality: Quality


class Voices(NamedTuple):
    """Some speakers, as the members score them."""

    by_member: list[tuple[Speakers, Tensor | None]]  # with their impostors' scores
    qualities: list[Quality | None]


class Judge:
    def __init__(self, model: Model, device: torch.device) -> None:
        self.model, self.device = model, device
        self.listener = Listener(model, device)
        frontends: Any = [member.frontend for member in model.members]
        alike = all(isinstance(f, Mfcc) and f.analysis == frontends[0].analysis for f in frontends)
        self._side_by_side = SideBySide(frontends) if alike else None

    def analyse(
        self, recording: Recording, prompt: Prompt, speakers_way: HmmSet | Passphrase | None = None
    ) -> Analysis:
        """With a speaker's text model to find and check the words; with no prompt, their phrase."""
        model, listener, way = self.model, self.listener, cast(Any, speakers_way)
        recording = self._downsampled(recording)
        if prompt:
            wording = listener.of_prompt(recording, prompt, way)
        else:
            wording = listener.of_passphrase(recording, way)
        words = wording.words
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
        quality = Quality.of(measured, distance, prompt, listener.check.units.lexicon)
        return Analysis(prompt, wording, by_member, quality)

    def speaker(
        self,
        recordings: Sequence[Analysis],
        earlier: Speaker | None = None,
        passphrase: Passphrase | None = None,
    ) -> Speaker:
        """Enrolled from these recordings, and from any `earlier` ones."""
        parts, statistics = [self.model.text_checker, *self.model.members], []
        for index, part in enumerate(parts):
            found = None if passphrase and not index else self._statistics(part, recordings)
            if earlier and found is not None:
                found = earlier.statistics[index] + found
            statistics.append(_rounded(found))
        count, quality = len(recordings), reduce(add, (analysis.quality for analysis in recordings))
        if earlier:
            count += earlier.recordings
            quality = earlier.quality + quality if earlier.quality else quality
        frontends = json.dumps([part.settings["frontend"] for part in parts])
        return Speaker(self.model.identity, frontends, count, statistics, quality, passphrase)

    def passphrase(self, takes: Sequence[Analysis], earlier: Speaker | None) -> Passphrase:
        wordings = [take.wording for take in takes]
        return self.listener.learnt(wordings, earlier.passphrase if earlier else None)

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
        return (fusion(torch.cat(columns, 1)) - _KNOWN_PHRASE * (not analysis.prompt)).tolist()

    def text_model_for(self, speaker: Speaker) -> HmmSet | Passphrase:
        """The model that checks this speaker's words."""
        if speaker.passphrase:
            return speaker.passphrase
        adapted = _adapted(self.model.text_checker, speaker.statistics[:1])
        return self.listener.check.tolerant(adapted.models)

    def is_noisy(self, analysis: Analysis, enrolled: Quality | None) -> bool:
        """Whether noise, and not another voice, may be why a recording does not match."""
        clarity = analysis.quality.clarity
        return bool(enrolled and clarity < min(_NOISY_DB, enrolled.clarity - _NOISIER_DB))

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

    def _statistics(self, part: StoredSystem, recordings: Sequence[Analysis]) -> SpeakerStatistics:
        augmentation = AugmentationSettings(**part.settings["augmentation"])
        originals = [analysis.wording.words for analysis in recordings]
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
