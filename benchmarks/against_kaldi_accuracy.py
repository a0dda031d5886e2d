"""`system=best` beside the best of Kaldi's systems in each condition, by a paired test.

Kaldi's programs must be on the PATH, unless its scores are already in OUT/kaldi.
"""

import argparse
from math import prod
from pathlib import Path

import torch

from benchmarks.accuracy import difference_cell, eer_cell, run
from benchmarks.harness import conditions, peer_script
from spkver.evaluation.metrics import summary
from spkver.studies.results import Result

FOLDS = ["fold1", "fold2"]

# For each condition, the system and whether it subtracts the mean: picked after the fact.
KALDIS_BEST = {
    "an4": ("gmm_ubm", 0),
    "an4 mismatched": ("fusion", 1),
    "arabic-digits": ("fusion", 1),
    "arabic-digits mismatched": ("gmm_ubm", 1),
}


def kaldi_scores(
    system: str, cmn: int, where: tuple[Path, Path], folds: list[str], out: Path
) -> torch.Tensor:
    options = f"--rate 16000 --cepstra 20 --cmn {cmn} --systems hmm_map,gmm_ubm".split()
    scores = []
    for fold in folds:
        if not (file := out / fold / f"{system}.scores").exists():
            peer_script("kaldi_baseline.py", where[0], where[1] / fold, file.parent, *options)
        scores += [float(line.split()[2]) for line in file.read_text().splitlines()]
    return torch.tensor(scores, dtype=torch.float64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"))
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    ratios = []
    for name, where in conditions(out).items():
        ours = run("system=best", name, where, FOLDS, out)
        theirs = kaldi_scores(*KALDIS_BEST[name], where, FOLDS, out / "kaldi" / name)
        second = Result(ours.folders[1:])
        own, other = (summary(scores, ours.key.targets) for scores in (ours.scores, theirs))
        other_second = summary(theirs[-len(second.scores) :], second.key.targets)
        ratios.append((own["eer"] / other["eer"], second.figures[0]["eer"] / other_second["eer"]))
        cells = (
            eer_cell(ours.scores, ours.key),
            f"{other['eer']:.2f}",
            difference_cell(ours.scores, theirs, ours.key),
            f"{second.figures[0]['eer']:.2f} against {other_second['eer']:.2f}",
            f"{own['cllr']:.3f} ({own['min_cllr']:.3f})",
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    pooled, unseen = (prod(own) ** (1 / len(own)) for own in zip(*ratios, strict=True))
    print(f"geometric mean of our EER over Kaldi's: {pooled:.2f} pooled, {unseen:.2f} on fold2")


if __name__ == "__main__":
    main()
