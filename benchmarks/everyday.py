"""How long the everyday verbs take with a model, and how much memory they need at their limits."""

import argparse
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


def largest(verifier: Verifier, scratch: Path, model: Path) -> None:
    rng, store = np.random.default_rng(0), verifier.store.folder
    samples, text = phrase("theo", rng.integers(10, size=300), range(25, 50), 0.3, rng)
    samples = np.resize(samples, 299 * RATE)  # says more than its text, so no pause is cut
    soundfile.write(long := scratch / "long.flac", resample_poly(samples, 441, 80), 44100)
    _, samples, digits = next(tests(1, 0.3, 0))
    soundfile.write(short := scratch / "short.wav", samples, RATE)
    speaker = verifier.store.path("lucas")
    for number in range(10_000 - len(verifier.speakers())):
        speaker.with_stem(f"copy {number}").hardlink_to(speaker)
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
        "identify among 10,000": ("identify", short, "--text", digits, "--store", store),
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
