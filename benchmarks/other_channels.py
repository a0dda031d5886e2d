"""`system=best` through reverberation and a codec, which no augmentation here imitates.

It is set beside `fusion`, and beside Kaldi's best system on the same copies, picked after the fact.
Kaldi's programs must be on the PATH, unless its scores are already in OUT/kaldi.
"""

import argparse
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve

from benchmarks.accuracy import difference_cell, eer_cell, run
from benchmarks.against_kaldi_accuracy import kaldi_scores
from benchmarks.harness import CORPORA
from spkver.data.kaldi import read_data_directory
from spkver.evaluation.metrics import summary

FOLDS = ["fold2"]  # which chose nothing
KALDI_SYSTEMS = ("hmm_map", "hmm_map_tnorm", "gmm_ubm", "gmm_ubm_tnorm", "fusion")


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
        soundfile.write(own.source.path, elsewhere(samples, rate, rng), rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"))
    out = parser.parse_args().out
    for corpus in ("an4", "arabic-digits"):
        name = f"{corpus}-room"
        if not (out / name).exists():
            copy_elsewhere(CORPORA / corpus, out / name)
        where = out / name, CORPORA / corpus
        best, fusion = (run(f"system={own}", name, where, FOLDS, out) for own in ("best", "fusion"))
        every = [
            kaldi_scores(system, cmn, where, FOLDS, out / "kaldi" / f"{name}-cmn{cmn}")
            for cmn in (0, 1)
            for system in KALDI_SYSTEMS
        ]
        kaldi = min(every, key=lambda own: summary(own, best.key.targets)["eer"])
        cells = [eer_cell(best.scores, best.key)]
        for other in (fusion.scores, kaldi):
            cells += [eer_cell(other, best.key), difference_cell(best.scores, other, best.key)]
        print(f"| {corpus} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
