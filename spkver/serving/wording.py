"""What a recording should say, and where it says that: a prompt, or a speaker's pass-phrase."""

from collections.abc import Sequence
from functools import cached_property
from math import isnan
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spkver.data.audio import Recording
from spkver.errors import InputError
from spkver.frontend.extraction import extract
from spkver.frontend.features import Features
from spkver.frontend.silence import audible
from spkver.language.lexicon import Prompt
from spkver.models.hmm_set import HmmSet
from spkver.recognition.phrases import Phrases
from spkver.scoring.passphrases import ALLOWED, MOST_FRAMES, Heard, Passphrase, PassphraseCheck
from spkver.scoring.text import TextCheck
from spkver.serving.model_files import Model

_MARGIN_MS = 100.0  # around each word, for what its alignment may miss
_LEAST_TAKES = 3
_LEAST_FRAMES = 60  # of a take
_SLACK = 1.3  # for a take against the others, so that one said a little otherwise still enrols


class Unjudgeable(Exception):
    """Its message goes on from "the recording"."""


class Wording(NamedTuple):
    words: Recording  # with all else cut out
    shortfall: float
    fault: str | None  # why the right words were not said
    frames: Tensor  # the text checker's, of all that was heard


class Listener:
    def __init__(self, model: Model, device: torch.device) -> None:
        self.limits, self.device = model.text, device
        self.frontend: Any = model.text_checker.frontend
        self.check = TextCheck(model.text_checker.background, model.text["word_penalty"])

    @cached_property
    def anyone(self) -> HmmSet:
        """The model that checks the words of no speaker in particular."""
        return self.check.tolerant(self.check.background.model)

    @cached_property
    def passphrases(self) -> PassphraseCheck:
        return PassphraseCheck(self.check.background.model)

    def of_prompt(self, recording: Recording, prompt: Prompt, model: HmmSet | None) -> Wording:
        """A noise may fit its prompt as well as any other words, but free states far better."""
        recording, frames = self._heard(recording)
        verdict = self.check.verdict(model or self.anyone, Phrases(Features.of([frames]), [prompt]))
        if not verdict.words:
            raise Unjudgeable("is too short for the text")
        fault = None
        if not verdict.shortfall <= self.limits["threshold"]:
            fault = "the text was not said"
        elif not verdict.state_gain <= self.limits["state_gain"]:
            fault = "the recording does not sound like the text"
        words = self._cut(recording, [(word.start, word.stop) for word in verdict.words])
        return Wording(words, verdict.shortfall, fault, frames)

    def of_passphrase(self, recording: Recording, phrase: Passphrase | None) -> Wording:
        """With no `phrase`, all that is heard, and nothing passes."""
        recording, frames = self._heard(recording)
        if phrase is None:
            return Wording(recording, float("inf"), "no pass-phrase was checked", frames)
        if len(frames) > 4 * MOST_FRAMES:
            raise Unjudgeable("is too long for a pass-phrase")
        shortfalls, (path,) = self.passphrases.match(phrase, [self.passphrases.heard(frames)])
        inside = ((path >= 0) & (path < len(phrase.counts))).nonzero()[:, 0].tolist()
        if isnan(shortfall := float(shortfalls)) or not inside:
            raise Unjudgeable("is too short for the pass-phrase")
        fault = None if shortfall <= ALLOWED else "the pass-phrase was not said"
        words = self._cut(recording, [(inside[0], inside[-1] + 1)])
        return Wording(words, shortfall, fault, frames)

    def learnt(self, wordings: Sequence[Wording], earlier: Passphrase | None) -> Passphrase:
        """Each take must say what the others do, or the `earlier` phrase."""
        check, takes = self.passphrases, [self._take(wording) for wording in wordings]
        if not earlier and len(takes) < _LEAST_TAKES:
            raise InputError(f"give the text, or {_LEAST_TAKES} takes or more of one pass-phrase")
        shortfalls = []
        for index, take in enumerate(takes):
            following = [*takes[index + 1 :], *takes[:index]][:_LEAST_TAKES]
            others = earlier or check.learn(following)
            shortfalls.append(float(check.match(others, [take]).shortfalls.nan_to_num(1e9)))
        if (worst := max(shortfalls)) > _SLACK * ALLOWED:
            odd = wordings[shortfalls.index(worst)].words.name
            raise InputError(f"{odd}: does not say the same pass-phrase as the other takes")
        return earlier + check.aligned(earlier, takes) if earlier else check.learn(takes)

    def _take(self, wording: Wording) -> Heard:
        recording, frames = wording.words, wording.frames
        if not _LEAST_FRAMES <= len(frames) <= MOST_FRAMES:
            seconds = self.frontend.shift / self.frontend.sample_rate
            span = f"{_LEAST_FRAMES * seconds:g} to {MOST_FRAMES * seconds:g} s"
            raise InputError(f"{recording.name}: a pass-phrase must last from {span}")
        return self.passphrases.heard(frames)

    def _heard(self, recording: Recording) -> tuple[Recording, Tensor]:
        """Without its long pauses, and the frames of that."""
        samples = audible(recording.samples, recording.rate, self.frontend.pause_ms)
        recording = recording._replace(samples=samples)
        (frames,) = extract(self.frontend, [recording], self.device, cut=False)
        if not len(frames):
            raise Unjudgeable("holds no speech")
        return recording, frames

    def _cut(self, recording: Recording, spans: Sequence[tuple[int, int]]) -> Recording:
        """To these spans of frames."""
        _, samples, rate = recording
        step = rate * self.frontend.shift / self.frontend.sample_rate
        margin, kept = rate * _MARGIN_MS / 1000, np.zeros(len(samples), bool)
        for start, stop in spans:
            kept[max(0, round(start * step - margin)) : round(stop * step + margin)] = True
        return recording._replace(samples=samples[kept])
