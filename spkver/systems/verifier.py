"""Enrolling and verifying voices, one recording at a time."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import ceil, isfinite
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import torch

from spkver.cache import stamp
from spkver.data.audio import Recording
from spkver.data.distortion import distorted
from spkver.devices import choose_device
from spkver.errors import InputError
from spkver.language.lexicon import MOST_WORDS, Prompt
from spkver.language.vocabulary import digits
from spkver.recognition.alignment import word_spans
from spkver.recognition.phrases import Phrases
from spkver.scoring.text import free_state_gain, text_shortfalls
from spkver.scoring.trials import Trials
from spkver.settings.changes import within
from spkver.systems import stored
from spkver.systems.base import Speakers
from spkver.systems.listening import Audio, Timed, in_seconds, phrases_of, recording_of
from spkver.systems.store import Store
from spkver.systems.stored import Part, Speaker

_GROSS = 150.0  # nats a word; the model of no speaker in particular mishears some for less


class Decision(NamedTuple):
    """True only if accepted."""

    name: str
    accepted: bool
    reason: str
    llr: float | None  # natural log; None if the recording could not be judged
    threshold: float
    text_ok: bool
    text_shortfall: float | None  # nats by which other words fit better than the prompt

    def __bool__(self) -> bool:
        return self.accepted


class Verifier:
    def __init__(
        self,
        store: str | PathLike,
        model: str | PathLike | None = None,
        false_accepts: float = 1.0,
        digit_by_digit: bool = False,
        device: str = "cpu",
    ) -> None:
        """`false_accepts` is the percentage of impostors that the threshold aims to let pass."""
        self.device = choose_device(device)
        self.store = Store(Path(store), Path(model) if model else None, self.device)
        self.model = self.store.model
        if self.model.impostors is None:
            raise InputError(f"{model}: this model recognises words, but cannot verify voices")
        impostors = self.model.impostors
        within("the false-accept rate in percent", false_accepts, 100 / len(impostors), 50)
        self.threshold = float(impostors[-ceil(len(impostors) * false_accepts / 100)])
        self.parts = [self.model.listener, *self.model.members]
        self.units = self.model.listener.background.units
        self.lexicon = (
            replace(self.units.lexicon, digit_by_digit=True)
            if digit_by_digit
            else self.units.lexicon
        )
        self._adapted = lru_cache(64)(self._adapt)

    def enroll(
        self,
        name: str,
        audio: Audio | Sequence[Audio],
        text: str | Sequence[str],
        rate: int | None = None,
        add: bool = False,
        overwrite: bool = False,
        trust_text: bool = False,
    ) -> int:
        """One `text` may serve all recordings. Returns how many the speaker now has."""
        path = self.store.path(name, enrolled=add)
        audio = audio if isinstance(audio, list | tuple) else [audio]  # type: ignore[list-item]
        texts = [text] if isinstance(text, str) else list(text)
        if not audio or len(texts) not in (1, len(audio)):
            raise InputError(
                f"{len(audio)} recordings and {len(texts)} texts: give one text, or one each"
            )
        recordings = [recording_of(own, rate, f"recording {i}") for i, own in enumerate(audio, 1)]
        texts *= len(audio) // len(texts)
        known = self.lexicon.prompts(zip((own.name for own in recordings), texts, strict=True))
        prompts = [known[own] for own in texts]
        self._check_enrolment(recordings, prompts, trust_text)
        statistics = [self._statistics(part, recordings, prompts) for part in self.parts]
        count = len(recordings)
        with self.store.writing():
            if add:
                old = self.store.read(name)
                statistics = [a + b for a, b in zip(old.statistics, statistics, strict=True)]
                count += old.recordings
            elif path.exists() and not overwrite:
                raise InputError(f"{name} is already enrolled; use --add or --overwrite")
            frontends = [part.settings["frontend"] for part in self.parts]
            stored.save(path, Speaker(self.model.identity, frontends, count, statistics))
        return count

    def verify(self, name: str, audio: Audio, text: str, rate: int | None = None) -> Decision:
        """Is this the named speaker, saying this text?"""
        return self._decide([name], recording_of(audio, rate), text)[0]

    def identify(self, audio: Audio, text: str, rate: int | None = None) -> list[Decision]:
        """A decision for every speaker, the likeliest first. Only that one can be accepted."""
        if not (names := self.speakers()):
            raise InputError(f"nobody is enrolled in {self.store.folder}")
        decisions = self._decide(names, recording_of(audio, rate), text)
        best, *others = sorted(decisions, key=lambda own: -(own.llr or 0))
        reason = f"{best.name} is likelier"
        return [
            best,
            *(own._replace(accepted=False, reason=reason) if own else own for own in others),
        ]

    def evidence(
        self, name: str, audio: Audio, text: str, rate: int | None = None
    ) -> list[tuple[Timed, list[float]]]:
        """Each word of the text in time, with the HMMs' log ratio per frame in each phone."""
        recording, listener = recording_of(audio, rate), self.model.listener
        prompt = self.lexicon.prompts([("the text", text)])[text]
        phrases, system = (
            phrases_of(listener, [recording], [prompt], self.device),
            listener.scorer.system,
        )
        by_phone = system.settings.updated(
            {"normalization": "phone_average", "scoring.silence": False}
        )
        heard = system.hear(phrases)
        trials = Trials.all(heard[0].phrase, 1)
        scores = replace(system, settings=by_phone).score(
            self._speakers([name])[0].models, phrases, heard, trials
        )
        (spans,), ratios = (
            word_spans(heard[0].segments, [self.units.network(prompt)], self.units),
            iter(scores.values.tolist()),
        )
        return [
            (word, [next(ratios) for _ in word.parts])
            for word in in_seconds(spans, listener, recording)
        ]

    def prompt(self, length: int = 6) -> str:
        """Digits that nobody could have recorded in advance, as words."""
        within("the length of a prompt", length, 1, MOST_WORDS)
        words = [
            own for own in digits(self.lexicon) or self.lexicon.entries if self.units.knows(own)
        ]
        return " ".join(secrets.choice(words) for _ in range(length))

    def speakers(self) -> list[str]:
        return self.store.names()

    def delete(self, name: str) -> None:
        self.store.path(name, enrolled=True).unlink()
        self._adapted.cache_clear()

    def _decide(self, names: list[str], recording: Recording, text: str) -> list[Decision]:
        prompt = self.lexicon.prompts([("the text", text)])[text]
        listener, *members = self._speakers(names)
        heard: dict[str, Phrases] = {}
        for part in self.parts:
            if (key := repr(part.settings["frontend"])) not in heard:
                heard[key] = phrases_of(part, [recording], [prompt], self.device)
        phrases, *others = (heard[repr(part.settings["frontend"])] for part in self.parts)
        trials = Trials.all(torch.arange(len(names), device=self.device), 1)
        columns = [
            part.scorer.scores(speakers, own, trials)
            for part, speakers, own in zip(self.model.members, members, others, strict=True)
        ]
        ratios = self.model.fusion(torch.stack(columns, 1))  # type: ignore[misc]
        shortfalls = text_shortfalls(
            listener.models, self.units, phrases, trials, self.model.text["word_penalty"]
        )
        rows = zip(names, ratios.tolist(), shortfalls.tolist(), strict=True)
        return [self._decision(*row, phrases) for row in rows]

    def _decision(self, name: str, llr: float, shortfall: float, phrases: Phrases) -> Decision:
        """Accepts only on comparisons that hold, so that no NaN can."""
        if not (isfinite(llr) and isfinite(shortfall)):
            cause = (
                "is too short for the text" if phrases.features.lengths[0] else "holds no speech"
            )
            return Decision(
                name, False, f"the recording {cause}", None, self.threshold, False, None
            )
        voice, text = llr > self.threshold, shortfall <= self.model.text["threshold"]
        faults = ["the text was not said"] * (not text) + ["the voice does not match"] * (not voice)
        if not faults and not self._sounds_like_words(name, phrases):
            text, faults = False, ["the recording does not sound like the text"]
        reason = " and ".join(faults) or "the voice and the text match"
        return Decision(name, not faults, reason, llr, self.threshold, text, shortfall)

    def _sounds_like_words(self, name: str, phrases: Phrases) -> bool:
        """A noise may fit its prompt as well as any other words, but free states far better."""
        gain = free_state_gain(self._speakers([name])[0].models, self.units, phrases)
        return gain <= self.model.text["state_gain"]

    def _speakers(self, names: list[str]) -> list[Speakers]:
        """For each part. They are adapted again whenever a speaker's file has changed."""
        return self._adapted(
            tuple((name, stamp(self.store.path(name, enrolled=True))) for name in names)
        )

    def _adapt(self, stamped: tuple[tuple[str, Any], ...]) -> list[Speakers]:
        columns = zip(*(self.store.read(name).statistics for name, _ in stamped), strict=True)
        systems: list[Any] = [part.scorer.system for part in self.parts]
        return [
            system.adapt(own[0].joined(own)) for system, own in zip(systems, columns, strict=True)
        ]

    def _statistics(self, part: Part, recordings: list[Recording], prompts: list[Prompt]) -> Any:
        system: Any = part.scorer.system
        copies = [
            own._replace(
                samples=distorted(own.samples, own.rate, crc32(own.samples.tobytes(), number))
            )
            for number in range(system.settings.augmentation.enrollment)
            for own in recordings
        ]
        every = [*recordings, *copies]
        phrases = phrases_of(part, every, prompts * (len(every) // len(prompts)), self.device)
        return system.statistics(
            phrases, torch.zeros(len(every), dtype=torch.long, device=self.device)
        )

    def _check_enrolment(
        self, recordings: list[Recording], prompts: list[Prompt], trust_text: bool
    ) -> None:
        """A model made from silence, or from other words than its text, would be quietly wrong."""
        listener = self.model.listener
        phrases = phrases_of(listener, recordings, prompts, self.device)
        trials = Trials.all(torch.zeros(1, dtype=torch.long, device=self.device), len(phrases))
        shortfalls = text_shortfalls(
            listener.background.model, self.units, phrases, trials, self.model.text["word_penalty"]
        )
        for recording, prompt, shortfall in zip(
            recordings, prompts, shortfalls.tolist(), strict=True
        ):
            if not isfinite(shortfall):
                raise InputError(f"{recording.name}: holds no speech, or too little for its text")
            if not trust_text and shortfall > _GROSS * (len(prompt) + 2):
                raise InputError(
                    f"{recording.name}: does not seem to say '{' '.join(prompt)}';"
                    " if it does, use --trust-text"
                )
