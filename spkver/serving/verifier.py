"""Enrolling and verifying voices, one recording at a time."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import batched
from math import isfinite
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

from spkver.cache import stamp
from spkver.data.audio import Recording
from spkver.devices import choose_device
from spkver.errors import InputError
from spkver.language.lexicon import MOST_WORDS, Prompt
from spkver.language.units import OneState
from spkver.language.vocabulary import digits
from spkver.models.hmm_set import HmmSet
from spkver.processes import one_thread
from spkver.scoring.passphrases import Passphrase
from spkver.serving import challenges, model_files
from spkver.serving.calibration import calibrated
from spkver.serving.evidence import phone_evidence
from spkver.serving.judge import Analysis, Judge, Voices
from spkver.serving.model_files import Speaker
from spkver.serving.recordings import Audio, Timed, recording_of
from spkver.serving.store import Store
from spkver.serving.thresholds import Calibrated, threshold_for
from spkver.serving.wording import Unjudgeable
from spkver.settings.changes import within

_GROSS = 150.0  # nats a word; the model of no speaker in particular mishears some for less
_LENIENT = 10.0  # percent of impostors: no recording that is added to a speaker may do worse
_AT_ONCE = 128  # speakers in memory
_OTHER_VOICE = "the voice does not match"
_NO_SCORE = "the recording is too short for the text"


class Decision(NamedTuple):
    """True only if accepted."""

    name: str
    accepted: bool
    reason: str
    llr: float | None  # natural log; None if the recording could not be judged
    threshold: float
    text_ok: bool
    text_shortfall: float | None  # nats by which other words fit better than the prompt
    passphrase: bool = False  # if so, that is a percentage of what it tolerates

    def __bool__(self) -> bool:
        return self.accepted


class Verifier:
    """It may be shared by threads and by forked workers. Each call keeps to one core."""

    @one_thread()
    def __init__(
        self,
        store: str | PathLike,
        model: str | PathLike | None = None,
        false_accepts: float | None = None,
        digit_by_digit: bool = False,
        device: str = "cpu",
        *,
        threshold: float | None = None,
        trust_code: bool = False,
    ) -> None:
        """The threshold aims to let `false_accepts` percent of impostors pass, unless it is given.

        By default that is 1, or what the store was calibrated for.
        """
        if threshold is not None and (false_accepts is not None or not isfinite(threshold)):
            raise InputError("give a finite threshold or a false-accept rate, not both")
        self.device = choose_device(device)
        self.store = Store(Path(store), Path(model) if model else None, self.device, trust_code)
        self.model = self.store.model
        if self.model.impostors is None:
            raise InputError(f"{model}: this model recognises words, but cannot verify voices")
        calibration = self.store.calibration() if threshold is None else None
        self._impostors = calibration.impostors if calibration else self.model.impostors
        if false_accepts is None:
            false_accepts = calibration.false_accepts if calibration else 1.0
        self.threshold = (
            threshold_for(self._impostors, false_accepts) if threshold is None else threshold
        )
        self.units = self.model.text_checker.background.units
        self.lexicon = self.units.lexicon
        if digit_by_digit:
            self.lexicon = replace(self.lexicon, digit_by_digit=True)
        self._judge = Judge(self.model, self.device)
        self._adapted = lru_cache(64)(self._adapt)

    @one_thread()
    def enroll(
        self,
        name: str,
        audio: Audio | Sequence[Audio],
        text: str | Sequence[str] | None = None,
        rate: int | None = None,
        add: bool = False,
        overwrite: bool = False,
        trust_text: bool = False,
        force: bool = False,
    ) -> int:
        """One `text` may serve all recordings. Returns how many the speaker now has.

        With no `text`, the recordings are takes of a pass-phrase, in any language.
        With `add`, the voice must be the one that is enrolled, unless `force`.
        """
        self.store.path(name, enrolled=add)
        if force and not add:
            raise InputError("--force is for --add")
        clips: Any = audio if isinstance(audio, list | tuple) else [audio]
        texts = [text] if text is None or isinstance(text, str) else list(text)
        if trust_text and text is None:
            raise InputError("--trust-text is for --text")
        if not clips or len(texts) not in (1, len(clips)):
            raise InputError(
                f"{len(clips)} recordings and {len(texts)} texts: give one text, or one each"
            )
        recordings = [recording_of(clip, rate, f"recording {i}") for i, clip in enumerate(clips, 1)]
        texts *= len(clips) // len(texts)
        prompts = self._prompts_of([recording.name for recording in recordings], texts)
        analysis = [
            self._fit_to_enrol(recording, prompt, trust_text or not prompt)
            for recording, prompt in zip(recordings, prompts, strict=True)
        ]
        phrase = None if add or text is not None else self._judge.passphrase(analysis, None)
        with self.store.writing():
            path, earlier = self.store.path(name), self.store.read(name) if add else None
            if earlier:
                _check_kind(name, earlier.passphrase, prompts[0])
                phrase = earlier.passphrase and self._judge.passphrase(analysis, earlier)
            if earlier and not force:
                self._check_same_voice(name, earlier, analysis)
            if not add and not overwrite and path.exists():
                raise InputError(f"{name} is already enrolled; use --add or --overwrite")
            model_files.save(path, speaker := self._judge.speaker(analysis, earlier, phrase))
        return speaker.recordings

    @one_thread()
    def verify(
        self, name: str, audio: Audio, text: str | None = None, rate: int | None = None
    ) -> Decision:
        """Is this the named speaker, saying this text, or with none their pass-phrase?"""
        return self._decision(name, recording_of(audio, rate), self._prompt_of(text))

    @one_thread()
    def identify(
        self, audio: Audio, text: str | None = None, rate: int | None = None
    ) -> list[Decision]:
        """A decision for every speaker, the likeliest first. Only that one can be accepted."""
        if not (names := self.speakers()):
            raise InputError(f"nobody is enrolled in {self.store.folder}")
        recording, prompt = recording_of(audio, rate), self._prompt_of(text)
        try:
            analysis = self._judge.analyse(recording, prompt)
        except Unjudgeable as fault:
            return [self._unjudged(name, f"the recording {fault}") for name in names]
        ratios, faults = dict[str, float](), dict[str, str]()
        for group in batched(self._readable(names, prompt, faults), _AT_ONCE):
            members, speakers = zip(*group, strict=True)
            found = self._judge.ratios(self._judge.voices(speakers), analysis)
            ratios |= zip(members, found, strict=True)
        faults |= {name: _NO_SCORE for name, llr in ratios.items() if not isfinite(llr)}
        ranked = sorted((name for name in ratios if name not in faults), key=lambda n: -ratios[n])
        decisions = [self._decision(name, recording, prompt) for name in ranked[:1]]
        for name in ranked[1:]:
            reason = f"{ranked[0]} is likelier" if ratios[name] > self.threshold else _OTHER_VOICE
            decisions.append(
                decisions[0]._replace(name=name, accepted=False, reason=reason, llr=ratios[name])
            )
        return [*decisions, *map(self._unjudged, faults, faults.values())]

    def challenge(self, name: str, length: int = 6, seconds: float = 120.0) -> str:
        """A `prompt` that this speaker may `answer` once, within so many seconds.

        A name that is not enrolled gets one too, so that asking tells nothing.
        """
        within("the seconds that a prompt lasts", seconds, 0, 86400)
        text = self.prompt(length)
        if self.store.path(name).exists():
            challenges.issue(self.store.prompt_path(name), text, seconds)
        return text

    def answer(self, name: str, audio: Audio, rate: int | None = None) -> Decision:
        """`verify` with the speaker's last `challenge`, which is used up whatever comes of it."""
        text = challenges.take(self.store.prompt_path(name))
        if text is None:
            return self._unjudged(name, "no prompt is waiting: it has expired, or was used")
        return self.verify(name, audio, text, rate)

    @one_thread()
    def calibrate(self, corpus: str | PathLike, false_accepts: float = 1.0) -> Calibrated:
        """Set the store's threshold from a data directory or manifest of labelled recordings."""
        calibration, report = calibrated(self.store, self.lexicon, Path(corpus), false_accepts)
        self.store.keep_calibration(calibration)
        self._impostors, self.threshold = calibration.impostors, report.threshold
        return report

    @one_thread()
    def evidence(
        self, name: str, audio: Audio, text: str, rate: int | None = None
    ) -> list[tuple[Timed, list[float]]]:
        """Each word of the text in time, with the HMMs' log ratio per frame in each phone."""
        recording, prompt = recording_of(audio, rate), self._prompt_of(text)
        _, model = self._speaker(name)
        if isinstance(model, Passphrase) or not prompt:
            raise InputError("a pass-phrase has no phones to show")
        anyone = self._judge.listener.anyone
        return phone_evidence(self.model.text_checker, anyone, model, recording, prompt)

    def prompt(self, length: int = 6) -> str:
        """Digits that nobody could have recorded in advance, as words."""
        within("the length of a prompt", length, 1, MOST_WORDS)
        words = list(filter(self.units.knows, digits(self.lexicon) or self.lexicon.entries))
        return " ".join(secrets.choice(words) for _ in range(length))

    def speakers(self) -> list[str]:
        return self.store.names()

    def delete(self, name: str) -> None:
        self.store.delete(name)
        self._adapted.cache_clear()

    def _prompt_of(self, text: str | None) -> Prompt:
        return self._prompts_of(["the text"], [text])[0]

    def _prompts_of(self, names: list[str], texts: Sequence[str | None]) -> list[Prompt]:
        """Empty for a pass-phrase. All unknown words are named at once."""
        given = [(name, text) for name, text in zip(names, texts, strict=True) if text is not None]
        if given and isinstance(self.units, OneState):
            raise InputError("this model knows no words, so it takes only pass-phrases")
        prompts = self.lexicon.prompts(given)
        return [() if text is None else prompts[text] for text in texts]

    def _speaker(self, name: str) -> tuple[Voices, HmmSet | Passphrase]:
        """Adapted again whenever the speaker's file has changed."""
        return self._adapted(name, stamp(self.store.path(name, enrolled=True)))

    def _adapt(self, name: str, _stamp: tuple) -> tuple[Voices, HmmSet | Passphrase]:
        speaker = self.store.read(name)
        return self._judge.voices([speaker]), self._judge.text_model_for(speaker)

    def _readable(
        self, names: list[str], prompt: Prompt, faults: dict[str, str]
    ) -> Iterator[tuple[str, Speaker]]:
        """What is wrong with the others is put in `faults`."""
        for name in names:
            try:
                speaker = self.store.read(name)
                _check_kind(name, speaker.passphrase, prompt)
                yield name, speaker
            except (InputError, OSError) as error:
                faults[name] = str(error)

    @torch.inference_mode()
    def _decision(self, name: str, recording: Recording, prompt: Prompt) -> Decision:
        """Accepts only on comparisons that hold, so that no NaN can."""
        voices, text_model = self._speaker(name)
        _check_kind(name, text_model, prompt)
        try:
            analysis = self._judge.analyse(recording, prompt, text_model)
        except Unjudgeable as fault:
            return self._unjudged(name, f"the recording {fault}")
        (llr,), (_, shortfall, text_fault, _) = (
            self._judge.ratios(voices, analysis),
            analysis.wording,
        )
        if not (isfinite(llr) and isfinite(shortfall)):
            return self._unjudged(name, _NO_SCORE)
        faults = [text_fault] if text_fault else []
        if not llr > self.threshold:
            noisy = self._judge.is_noisy(analysis, voices.qualities[0])
            faults.append(
                "the recording is too noisy to confirm the voice" if noisy else _OTHER_VOICE
            )
        reason = " and ".join(faults) or "the voice and the text match"
        return Decision(
            name, not faults, reason, llr, self.threshold, not text_fault, shortfall, not prompt
        )

    def _unjudged(self, name: str, reason: str) -> Decision:
        return Decision(name, False, reason, None, self.threshold, False, None)

    def _fit_to_enrol(self, recording: Recording, prompt: Prompt, trust_text: bool) -> Analysis:
        """A model made from noise, or from other words than its text, would be quietly wrong."""
        try:
            analysis = self._judge.analyse(recording, prompt)
        except Unjudgeable as fault:
            raise InputError(f"{recording.name}: {fault}") from None
        if not trust_text and analysis.wording.shortfall > _GROSS * (len(prompt) + 2):
            raise InputError(
                f"{recording.name}: does not seem to say '{' '.join(prompt)}';"
                " if it does, use --trust-text"
            )
        return analysis

    def _check_same_voice(self, name: str, speaker: Speaker, recordings: list[Analysis]) -> None:
        """Together they must pass, and none may be far off."""
        voices = self._judge.voices([speaker])
        ratios = [self._judge.ratios(voices, analysis)[0] for analysis in recordings]
        least = min(self.threshold, threshold_for(self._impostors, _LENIENT))
        if not (fmean(ratios) > self.threshold and all(llr > least for llr in ratios)):
            worst = recordings[ratios.index(min(ratios))].wording.words.name
            raise InputError(f"{worst}: does not sound like {name}; if it is, use --force")


def _check_kind(name: str, wording: object, prompt: Prompt) -> None:
    """A text must never stand in for a pass-phrase, nor the lack of one skip the check."""
    if isinstance(wording, Passphrase) and prompt:
        raise InputError(f"{name} enrolled with a pass-phrase, so give no text")
    if not isinstance(wording, Passphrase) and not prompt:
        raise InputError(f"{name} has no pass-phrase, so give the text")
