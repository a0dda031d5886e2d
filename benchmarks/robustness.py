"""How many users and impostors pass a model's default threshold, on ordinary recordings.

FSDD's six voices meet the shipped model. The children and the telephone calls are in its training
set, so their second fold meets a model of the same recipe that lacks it.
Training that takes minutes.
"""

import argparse
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy.signal import resample_poly

from benchmarks import surroundings as around
from benchmarks.english_corpus import write_corpus
from benchmarks.harness import CORPORA, command
from benchmarks.surroundings import RATE, Change, beside, in_noise, in_room, unchanged
from spkver import InputError, Verifier
from spkver.data.audio import read_audio
from spkver.data.corpus import Utterance
from spkver.data.kaldi import read_data_directory
from spkver.data.protocol import Protocol
from spkver.language.english import DIGITS
from spkver.serving.model_files import ENGLISH

VOICES = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")
OFFICE, HALL = in_room((4.6, 3.8, 2.7), 0.4, 1.0), in_room((9, 6.5, 3.2), 0.7, 2.0)
_IN_TEST = {
    "3 s of hiss at each end": around.with_pauses,
    "a click": beside(around.click, 2),
    "a beep": beside(around.beep, 1),
    "a breath": beside(around.breath, 0.3),
    'a synthetic "um"': beside(around.um, 0.6),
}
_IN_EITHER = {
    "white noise, 15 dB down": in_noise(around.white, 15),
    "white noise, 10 dB down": in_noise(around.white, 10),
    "pink noise, 15 dB down": in_noise(around.pink, 15),
    "a crowd, 15 dB down": in_noise(around.crowd, 15),
    "a crowd, 10 dB down": in_noise(around.crowd, 10),
    "an office: 0.4 s of ringing, at 1 m": OFFICE,
    "a hall: 0.7 s, at 2 m": HALL,
}
ROWS: dict[str, tuple[Change, Change]] = {
    "as recorded": (unchanged, unchanged),
    "3 s of hiss, in enrolment too": (around.with_pauses, around.with_pauses),
    **{name: (unchanged, change) for name, change in _IN_TEST.items()},
    **{name: (unchanged, change) for name, change in _IN_EITHER.items()},
    **{f"{name}, in enrolment too": (change, change) for name, change in _IN_EITHER.items()},
}
"""What happens to the enrolment, and to the test."""

HELD_OUT: dict[str, tuple[str, int, Change]] = {
    "`telephone`: another call, from one": ("telephone", 1, unchanged),
    "the same, all in one office": ("telephone", 1, OFFICE),
    "the same, all in a crowd, 10 dB down": ("telephone", 1, in_noise(around.crowd, 10)),
    "`children`: another sentence, from three": ("children", 3, unchanged),
    "the same, from six": ("children", 6, unchanged),
}
"""The corpus, the phrases that enrol, and what happens to all recordings."""


class Outcome(NamedTuple):
    """Of each trial, whether it passed."""

    users: list[bool]
    impostors: list[bool]  # on the voice alone

    def cells(self) -> str:
        return " | ".join(f"{100 * np.mean(kind or 0):.1f}% of {len(kind):,}" for kind in self)


@cache
def _take(digit: int, voice: str, number: int) -> np.ndarray:
    return read_audio(CORPORA / f"fsdd/recordings/{digit}_{voice}_{number}.flac").samples


def phrase(
    voice: str, digits: np.ndarray, takes: range, gap: float, rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    """Joined from single digits, with up to `gap` seconds of faint noise around each."""
    pieces = [around.hiss(rng.uniform(0.3, 1) * gap, 5e-4, rng)]
    for digit in digits:
        pieces.append(_take(digit, voice, rng.choice(takes)))
        pieces.append(around.hiss(rng.uniform(0.3, 1) * gap, 5e-4, rng))
    return np.concatenate(pieces), " ".join(DIGITS[digit] for digit in digits)


def enrolled(store: Path, model: Path, change: Change, gap: float, seed: int) -> Verifier:
    """Each voice from six phrases, of takes 0 to 24. A refused enrolment leaves the voice out."""
    verifier, rng = Verifier(store, model), np.random.default_rng(seed)
    for voice in VOICES:
        digits = rng.permutation(np.arange(36) % 10).reshape(6, 6)
        audio, texts = zip(
            *(phrase(voice, row, range(25), gap, rng) for row in digits), strict=True
        )
        try:
            verifier.enroll(voice, [change(samples, rng) for samples in audio], texts, RATE)
        except InputError as error:
            if "too noisy" not in str(error):
                raise
    return verifier


def tests(count: int, gap: float, seed: int) -> Iterator[tuple[str, np.ndarray, str]]:
    """So many phrases of each voice, from takes 25 to 49."""
    rng = np.random.default_rng([seed, 1])
    for voice in VOICES * count:
        yield voice, *phrase(voice, rng.integers(10, size=6), range(25, 50), gap, rng)


def on_digits(model: Path, row: str, seeds: range, count: int) -> Outcome:
    """Each seed is another enrolment. Even ones have no gaps between the digits."""
    (at_enrolment, at_test), outcome = ROWS[row], Outcome([], [])
    for seed in seeds:
        gap, rng = 0.3 * (seed % 2), np.random.default_rng([seed, 2])
        with TemporaryDirectory() as store:
            verifier = enrolled(Path(store), model, at_enrolment, gap, seed)
            names = verifier.speakers()
            for voice, samples, text in tests(count, gap, seed):
                _try(verifier, at_test(samples, rng), text, [voice], names, outcome)
    return outcome


def on_text(model: Path, seeds: range, count: int) -> dict[str, float]:
    """The percentage of users' own phrases that pass the text check, by what was asked for."""
    passed: dict[str, list[bool]] = {}
    for seed in seeds:
        gap, rng = 0.3 * (seed % 2), np.random.default_rng([seed, 3])
        with TemporaryDirectory() as store:
            verifier = enrolled(Path(store), model, unchanged, gap, seed)
            for voice, samples, text in tests(count, gap, seed):
                words, place = text.split(), rng.integers(6)
                other = rng.choice([digit for digit in DIGITS if digit != words[place]])
                asked = {
                    "the same digits": words,
                    "one other": [*words[:place], other, *words[place + 1 :]],
                    "one fewer": words[:5] if place % 2 else words[1:],
                    "one more": [*words[:place], other, *words[place:]],
                    "random digits": rng.choice(DIGITS, 6),
                }
                for kind, prompt in asked.items():
                    decision = verifier.verify(voice, samples, " ".join(prompt), RATE)
                    passed.setdefault(kind, []).append(decision.text_ok)
    return {kind: 100 * float(np.mean(trials)) for kind, trials in passed.items()}


def on_protocol(model: Path, name: str, fold: str, phrases: int, change: Change) -> Outcome:
    """A corpus's own trials, with so many enrolment `phrases`, and a `change` on both sides."""
    corpus, outcome = read_data_directory(CORPORA / name), Outcome([], [])
    protocol, rng = Protocol.read(CORPORA / name / fold, corpus), np.random.default_rng(0)
    with TemporaryDirectory() as store:
        verifier = Verifier(store, model)

        def sayable(name: str) -> bool:  # half a corpus may lack a rare phone
            return all(word in verifier.lexicon for word in corpus.utterances[name].text.split())

        def heard(utterance: Utterance) -> np.ndarray:
            _, samples, rate = read_audio(utterance.source)
            return change(resample_poly(samples, RATE, rate), rng)

        for client, names in protocol.enroll.items():
            said = [corpus.utterances[name] for name in filter(sayable, names)][:phrases]
            try:
                verifier.enroll(client, [*map(heard, said)], [u.text for u in said], RATE)
            except InputError as error:
                print(f"{client} is not enrolled: {error}", file=sys.stderr)
        known = verifier.speakers()
        for test in filter(sayable, protocol.tests):
            trials = [trial for trial in protocol.trials if trial.utterance == test]
            users = [trial.model for trial in trials if trial.target]
            utterance = corpus.utterances[test]
            claims = [trial.model for trial in trials if trial.model in known]
            _try(verifier, heard(utterance), utterance.text, users, claims, outcome)
    return outcome


def _try(
    verifier: Verifier,
    samples: np.ndarray,
    text: str,
    users: list[str],
    claims: list[str],
    outcome: Outcome,
) -> None:
    """A user who is not among the `claims` could not enrol, and so fails."""
    for name in users:
        outcome.users.append(name in claims and verifier.verify(name, samples, text, RATE).accepted)
    for decision in verifier.identify(samples, text, RATE) if claims else ():
        if decision.name in claims and decision.name not in users:
            outcome.impostors.append(decision.llr is not None and decision.llr > decision.threshold)


def held_out_model(out: Path, fold: str) -> Path:
    corpus = write_corpus(out / "corpus", fold)
    command("-m", "spkver", "train", f"corpus.root={corpus}", "experiment=english", f"out={out}")
    return out / "model.safetensors"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=ENGLISH, help="by default, the shipped one")
    parser.add_argument("--held-out", type=Path, help="a model that lacks the fold's clients")
    parser.add_argument("--fold", default="fold2")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("runs/robustness"))
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + 4)
    print("| Recording | Users who pass | Impostors who pass |\n|---|---|---|")
    for row in ROWS:
        print(f"| {row} | {on_digits(options.model, row, seeds, 8).cells()} |", flush=True)
    model = options.held_out or held_out_model(options.out, options.fold)
    for row, (name, *how) in HELD_OUT.items():
        print(f"| {row} | {on_protocol(model, name, options.fold, *how).cells()} |", flush=True)
    for kind, percent in on_text(options.model, seeds, 15).items():
        print(f"Asked for {kind}, {percent:.1f}% pass the text check")


if __name__ == "__main__":
    main()
