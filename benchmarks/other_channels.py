"""`best`, `hybrid` and `fusion` through reverberation and a codec."""

import argparse
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve

from benchmarks.accuracy import difference_cell, eer_cell, run_changes
from benchmarks.harness import CORPORA, network_settings
from spkver.data.kaldi import read_data_directory

FOLDS = ["fold2"]  # which chose nothing


def elsewhere(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """A room that rings for 0.15 to 0.5 s, and then Ogg Vorbis at a low quality."""
    times = np.arange(rate // 2) / rate
    room = rng.standard_normal(len(times)) * 1000 ** (-times / rng.uniform(0.15, 0.5))
    room *= rng.uniform(0.3, 1) / np.linalg.norm(room)
    room[0] = 1
    heard = fftconvolve(samples, room)[: len(samples)]
    heard *= np.abs(samples).max() / np.abs(heard).max()
    soundfile.write(
        coded := BytesIO(), heard, rate, format="OGG", compression_level=rng.uniform(0.8, 1)
    )
    coded.seek(0)
    return soundfile.read(coded)[0].clip(-1, 1)


def copy_elsewhere(corpus: Path, copy: Path) -> None:
    """Each enrolment has one room, and every other utterance its own."""
    shutil.copytree(corpus, copy, copy_function=shutil.copyfile)
    lines = (
        line.split() for own in corpus.glob("fold?/enroll") for line in own.read_text().splitlines()
    )
    sittings = {name: model for model, *names in lines for name in names}
    for name, own in read_data_directory(copy).utterances.items():
        samples, rate = soundfile.read(own.source.path)
        rng = np.random.default_rng([*sittings.get(name, name).encode()])
        soundfile.write(own.source.path, elsewhere(samples, rate, rng), rate, format="FLAC")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"))
    out = parser.parse_args().out
    for corpus in ("an4", "children"):
        if not (copy := out / f"{corpus}-room").exists():
            copy_elsewhere(CORPORA / corpus, copy)
        fusion, *others = (
            run_changes(
                {"system": system, **(network_settings() if system == "hybrid" else {})},
                (copy, CORPORA / corpus),
                [out / system / copy.name / fold for fold in FOLDS],
            )
            for system in ("fusion", "best", "hybrid")
        )
        cells = [eer_cell(fusion.scores, fusion.key)]
        for other in others:
            cells += [eer_cell(other.scores, other.key)]
            cells += [difference_cell(other.scores, fusion.scores, other.key)]
        print(f"| {corpus} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
