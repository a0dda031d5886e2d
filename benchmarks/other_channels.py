"""Copy a corpus through reverberation and a codec, which no augmentation here imitates."""

import argparse
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve

from spkver.data.kaldi import read_data_directory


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("copy", type=Path)
    options = parser.parse_args()
    shutil.copytree(options.corpus, options.copy, copy_function=shutil.copyfile)
    lines = (
        line.split()
        for own in options.corpus.glob("fold?/enroll")
        for line in own.read_text().splitlines()
    )
    sittings = {name: model for model, *names in lines for name in names}  # one room for each
    for name, own in read_data_directory(options.copy).utterances.items():
        samples, rate = soundfile.read(own.source.path)
        rng = np.random.default_rng([*sittings.get(name, name).encode()])
        soundfile.write(own.source.path, elsewhere(samples, rate, rng), rate)


if __name__ == "__main__":
    main()
