"""The shipped model on pass-phrases of three Arabic digits, a language that it never heard.

Each phrase joins one speaker's recordings of single digits, with random pauses. Three takes enrol.
Then a model that lacks them meets the telephone calls, whose five words span days and phones.
"""

import argparse
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import CORPORA
from benchmarks.robustness import held_out_model
from spkver import InputError, Verifier
from spkver.data.audio import read_audio
from spkver.data.distortion import distorted
from spkver.data.kaldi import read_data_directory
from spkver.data.protocol import Protocol

RATE, PHRASES = 16000, 2  # of each speaker


def recordings(fold: str) -> dict[str, dict[str, list[np.ndarray]]]:
    """The fold's clients' takes of each word."""
    corpus = read_data_directory(root := CORPORA / "arabic-digits")
    clients = corpus.by_speaker(Protocol.read(root / fold, corpus).tests)
    takes: dict = {speaker: defaultdict(list) for speaker in clients}
    for source, word, speaker, _ in corpus.utterances.values():
        if speaker in clients:
            takes[speaker][word].append(read_audio(source).samples)
    return takes


def said(takes: dict, rng: np.random.Generator, words: list[str], first: int = 0) -> np.ndarray:
    """From the take `first`, or with 0 from any that does not enrol."""
    parts = []
    for word in words:
        parts.append(takes[word][first - 1 if first else rng.integers(3, len(takes[word]))])
        parts.append(3e-4 * rng.normal(size=rng.integers(0.3 * RATE)))
    return np.concatenate(parts).astype(np.float32)


def with_pause_and_click(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    pause = 3e-4 * rng.normal(size=2 * RATE)
    pause[RATE : RATE + 80] = 0.5 * rng.normal(size=80)
    return np.concatenate([pause, samples, pause[: RATE // 2]])


def across_days(model: Path, fold: str) -> dict[str, list[bool]]:
    """Each caller with four calls or more enrols on every run of three, as a user could.

    The user tries with each other call, and impostors of that gender with their first.
    """
    corpus = read_data_directory(root := CORPORA / "telephone")
    callers = corpus.by_speaker(Protocol.read(root / fold, corpus).tests)
    calls = {s: [corpus.utterances[n].source.path for n in names] for s, names in callers.items()}
    passed = defaultdict(list)
    with TemporaryDirectory() as store:
        verifier = Verifier(store, model)
        for caller, files in ((name, files) for name, files in calls.items() if len(files) > 3):
            gender = corpus.genders.get(caller)
            rivals = [calls[s][0] for s in calls if s != caller and corpus.genders.get(s) == gender]
            for first in range(len(files)):
                turned = files[first:] + files[:first]
                try:
                    verifier.enroll("user", turned[:3], overwrite=True)
                except InputError:
                    passed["enrolments on three calls"].append(False)
                    continue
                passed["enrolments on three calls"].append(True)
                for kind, tries in (("the user's other calls", turned[3:]), ("others'", rivals)):
                    passed[kind] += [bool(verifier.verify("user", file)) for file in tries]
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fold", default="fold2", help="fold1 chose the settings")
    parser.add_argument("--held-out", type=Path, help="a model that lacks the fold's callers")
    options = parser.parse_args()
    voices, rng = recordings(options.fold), np.random.default_rng(0)
    passed = defaultdict(list)
    with TemporaryDirectory() as store:
        verifier = Verifier(store)
        for speaker in [*voices] * PHRASES:
            say, words = partial(said, voices[speaker], rng), sorted(voices[speaker])
            *phrase, other = rng.permutation(words)[:4]
            try:
                takes = [say(phrase, take) for take in (1, 2, 3)]
                verifier.enroll("user", takes, rate=RATE, overwrite=True)
            except InputError:
                passed["enrolments"].append(False)
                continue
            passed["enrolments"].append(True)
            others = [rng.choice(words, 3).tolist() for _ in range(8)]
            tries = {
                "the user": [say(phrase) for _ in range(6)],
                "with pauses and a click": [with_pause_and_click(say(phrase), rng) for _ in "ab"],
                "through a filter and noise": [distorted(say(phrase), RATE, i) for i in range(2)],
                "impostors who know the phrase": [
                    said(voices[name], rng, phrase) for name in voices if name != speaker
                ],
                "the user's other phrases": [say(words) for words in others if words != phrase],
                "with one digit changed": [
                    say([*phrase[:i], other, *phrase[i + 1 :]]) for i in range(3)
                ],
            }
            for kind, clips in tries.items():
                passed[kind] += [bool(verifier.verify("user", clip, rate=RATE)) for clip in clips]
    model = options.held_out or held_out_model(Path("runs/robustness"), options.fold)
    for kind, outcomes in (passed | across_days(model, options.fold)).items():
        print(f"| {kind} | {100 * fmean(outcomes):.1f}% | {len(outcomes)} |")


if __name__ == "__main__":
    main()
