"""How long the everyday verbs take with a model, and how much memory they need at their limits."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from scipy.signal import resample_poly

from benchmarks.harness import command, fastest
from benchmarks.robustness import enrolled, phrase, tests
from benchmarks.surroundings import RATE, unchanged
from spkver import Verifier
from spkver.serving.model_files import ENGLISH


def usual(verifier: Verifier, scratch: Path, model: Path) -> None:
    voice, samples, text = min(tests(10, 0.4, 0), key=lambda test: abs(len(test[1]) - 4 * RATE))
    file, store = scratch / "a.wav", verifier.store.folder
    for rate in (48000, RATE):
        soundfile.write(file, resample_poly(samples, rate, RATE), rate)
        assert verifier.verify(voice, file, text)
        warm = median(fastest(lambda: verifier.verify(voice, file, text), 1) for _ in range(100))
        print(
            f"a warm verification of {len(samples) / RATE:.1f} s at {rate} Hz: {1e3 * warm:.1f} ms"
        )
    claim = "--text", text, "--store", store
    commands = {
        "import torch": ("-c", "import torch"),
        "--help": ("-m", "spkver", "--help"),
        "verify": ("-m", "spkver", "verify", voice, file, *claim),
        "enroll from six": ("-m", "spkver", "enroll", "six", *[file] * 6, *claim, "--overwrite"),
        "recognize": ("-m", "spkver", "recognize", file, "--model", model),
    }
    for name, arguments in commands.items():
        print(f"{name}: {min(command(*arguments).seconds for _ in range(3)):.2f} s")


def passphrase(scratch: Path, model: Path) -> None:
    rng, store = np.random.default_rng(0), scratch / "phrases"
    takes = [scratch / f"take{number}.wav" for number in range(4)]
    for take in takes:
        soundfile.write(take, phrase("theo", [3, 1, 4, 1], range(25, 50), 0.2, rng)[0], RATE)
    verifier, where = Verifier(store, model), ("--store", store)
    works = {
        "enroll": (lambda: verifier.enroll("a", takes[:3], overwrite=True), "b", *takes[:3]),
        "verify": (lambda: verifier.verify("a", takes[3]), "a", takes[3]),
    }
    for verb, (call, *arguments) in works.items():
        _both_ways(f"{verb}, a pass-phrase", call, verb, *arguments, *where)


def among_many(verifier: Verifier, scratch: Path) -> None:
    """The store grows by links to one speaker."""
    rows, store = [("path", "speaker", "text")], ("--store", verifier.store.folder)
    for number, (voice, samples, text) in enumerate(tests(20, 0.3, 0)):
        soundfile.write(file := scratch / f"call{number}.wav", samples, RATE)
        rows.append((str(file), voice, text))
    (calls := scratch / "calls.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    for size in (6, 10_000):
        speaker = verifier.store.path("lucas")
        for number in range(len(verifier.speakers()), size):
            speaker.with_stem(f"copy {number}").hardlink_to(speaker)
        identify = partial(verifier.identify, file, text)
        _both_ways(f"identify among {size:,}", identify, "identify", file, "--text", text, *store)
        name = f"calibrate on {len(rows) - 1} recordings, {size:,} enrolled"
        _both_ways(name, partial(verifier.calibrate, calls), "calibrate", calls, *store)


def _both_ways(name: str, call: Callable, *arguments: object) -> None:
    seconds, _, status = command("-m", "spkver", *arguments, check=False)
    assert status < 2
    warm = fastest(call, 1 if seconds > 8 else 3)
    print(f"{name}: {warm:.3f} s in Python; the command {seconds:.1f} s")


def largest(verifier: Verifier, scratch: Path, model: Path) -> None:
    rng, store = np.random.default_rng(0), verifier.store.folder
    samples, text = phrase("theo", rng.integers(10, size=300), range(25, 50), 0.3, rng)
    samples = np.resize(samples, 299 * RATE)  # says more than its text, so no pause is cut
    soundfile.write(long := scratch / "long.flac", resample_poly(samples, 441, 80), 44100)
    commands = {
        "verify, 299 s and 300 words": ("verify", "theo", long, "--text", text, "--store", store),
        "align, the same": ("align", long, "--text", text, "--model", model),
        "recognize digits:50, 299 s": (
            "recognize",
            long,
            "--grammar",
            "digits:50",
            "--model",
            model,
        ),
    }
    for name, arguments in commands.items():
        seconds, gigabytes, status = command("-m", "spkver", *arguments, check=False)
        assert status < 2
        print(f"{name}: {seconds:.1f} s, {gigabytes:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=ENGLISH, help="by default, the shipped one")
    chosen = parser.parse_args().model
    with TemporaryDirectory() as folder:
        six_voices = enrolled(Path(folder, "store"), chosen, unchanged, 0.3, 0)
        for measure in (usual, largest):
            measure(six_voices, Path(folder), chosen)
        passphrase(Path(folder), chosen)
        among_many(six_voices, Path(folder))
