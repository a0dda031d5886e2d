"""A model on FSDD, which it never heard: its error rates, and how long it takes."""

import argparse
from collections import Counter
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from benchmarks.harness import CORPORA, command, fastest
from spkver import Verifier
from spkver.data.audio import read_audio
from spkver.data.kaldi import read_data_directory
from spkver.language.english import DIGITS
from spkver.systems.stored import ENGLISH

RATE = 8000


def phrase(
    root: Path, speaker: str, takes: range, rng: Random, gap: float
) -> tuple[np.ndarray, str]:
    """Six random digits, with up to `gap` seconds of faint noise around each."""
    words, noise = rng.choices(range(10), k=6), np.random.default_rng(rng.getrandbits(32))
    pieces = []
    for word in words:
        pieces.append(noise.normal(0, 5e-4, round(rng.uniform(0.3, 1) * gap * RATE)))
        pieces.append(
            read_audio(root / f"recordings/{word}_{speaker}_{rng.choice(takes)}.flac").samples
        )
    return np.concatenate([*pieces, pieces[0]]).astype(np.float32), " ".join(
        DIGITS[own] for own in words
    )


def decisions(
    root: Path, scratch: Path, gap: float, draws: int = 3, tests: int = 20, model: Path = ENGLISH
) -> Counter:
    """Counts by truth and decision. Speakers enrol from takes 0 to 24, and are tested on others."""
    speakers, counts = sorted(read_data_directory(root).by_speaker()), Counter()
    for draw in range(draws):
        rng, verifier = Random(draw), Verifier(scratch / f"{gap}-{draw}", model)
        for speaker in speakers:
            audio, texts = zip(
                *(phrase(root, speaker, range(25), rng, gap) for _ in range(6)), strict=True
            )
            verifier.enroll(speaker, audio, texts, RATE)
        for speaker in speakers * tests:
            audio, text = phrase(root, speaker, range(25, 50), rng, gap)
            for claim in speakers:
                counts[claim == speaker, bool(verifier.verify(claim, audio, text, RATE))] += 1
    return counts


def rates(root: Path, scratch: Path, gap: float, model: Path) -> None:
    counts = decisions(root, scratch, gap, model=model)
    for own, name in ((True, "users"), (False, "impostors")):
        total = counts[own, True] + counts[own, False]
        print(f"gaps up to {gap} s: {100 * counts[own, True] / total:.1f}% of {total} {name} pass")


def times(root: Path, scratch: Path, model: Path) -> None:
    rng = Random(0)
    audio, text = min(
        (phrase(root, "theo", range(50), rng, 0.4) for _ in range(50)),
        key=lambda own: abs(len(own[0]) - 4 * RATE),
    )
    soundfile.write(file := scratch / "a.wav", audio, RATE)
    verifier = Verifier(store := scratch / "timed", model)
    verifier.enroll("theo", file, text)
    warm = median(fastest(lambda: verifier.verify("theo", file, text), 1) for _ in range(100))
    print(f"a warm verification of {len(audio) / RATE:.1f} s: {1e3 * warm:.1f} ms")
    commands = {
        "import torch": ("-c", "import torch"),
        "--help": ("-m", "spkver", "--help"),
        "verify": ("-m", "spkver", "verify", "theo", file, "--text", text, "--store", store),
        "enroll from six": (
            "-m",
            "spkver",
            "enroll",
            "six",
            *[file] * 6,
            "--text",
            text,
            "--store",
            store,
            "--overwrite",
        ),
        "recognize": ("-m", "spkver", "recognize", file),
    }
    for name, arguments in commands.items():
        print(f"{name}: {min(command(*arguments).seconds for _ in range(3)):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=ENGLISH, help="by default, the shipped one")
    chosen = parser.parse_args().model
    with TemporaryDirectory() as folder:
        for longest_gap in (0.0, 0.3):
            rates(CORPORA / "fsdd", Path(folder), longest_gap, chosen)
        times(CORPORA / "fsdd", Path(folder), chosen)
