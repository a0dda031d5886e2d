"""AN4, the telephone calls and the children as one corpus at 8 kHz: the English model's.

With --fold, only that fold's background of the last two, so that its clients can measure the model.
"""

import argparse
import csv
from importlib.resources import files
from pathlib import Path

import soundfile
from scipy.signal import resample_poly

from benchmarks.harness import CORPORA
from spkver.data.audio import read_audio
from spkver.data.kaldi import read_data_directory
from spkver.data.protocol import read_background
from spkver.language.lexicon import Lexicon

RATE = 8000
SITES = ("an4", "telephone", "children")


def write_corpus(root: Path, fold: str | None = None) -> Path:
    """Returns its manifest."""
    (root / "audio").mkdir(parents=True, exist_ok=True)
    rows = [("path", "speaker", "text", "gender", "site")]
    for site in SITES:
        corpus = read_data_directory(CORPORA / site)
        halved = fold and site != "an4"
        for name in read_background(CORPORA / site / fold, corpus) if halved else corpus.utterances:
            source, text, speaker, _ = corpus.utterances[name]
            if not (root / (path := f"audio/{site}-{name}.wav")).exists():
                _, samples, rate = read_audio(source)
                soundfile.write(root / path, resample_poly(samples, RATE, rate).clip(-1, 1), RATE)
            rows.append((path, f"{site}-{speaker}", text, corpus.genders.get(speaker, ""), site))
    with (manifest := root / f"{fold or 'all'}.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    if not (root / "lexicon.txt").exists():
        write_lexicon(root / "lexicon.txt")
    return manifest


def write_lexicon(path: Path) -> None:
    """CMUdict, as PocketSphinx ships it, with AN4's own words first and the others' last."""
    cmudict = Path(str(files("pocketsphinx") / "model/en-us/cmudict-en-us.dict"))
    an4, *others = (Lexicon.read(CORPORA / site / "lexicon.txt") for site in SITES)
    lexicon = an4 | Lexicon.built_in() | Lexicon.read(cmudict) | others[0] | others[1]
    lines = (f"{word} {phones}\n" for word, known in lexicon.entries.items() for phones in known)
    path.write_text("".join(lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--fold")
    options = parser.parse_args()
    print(write_corpus(options.root, options.fold))
