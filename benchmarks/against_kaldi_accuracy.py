"""`best` and `hybrid` beside the best of Kaldi's systems in each condition, by a paired test.

Kaldi's programs must be on the PATH, unless its scores are already in OUT/kaldi.
"""

import argparse
from pathlib import Path

import torch

from benchmarks.accuracy import difference_cell, eer_cell, run_changes
from benchmarks.harness import conditions, network_settings, peer_script
from spkver.evaluation.metrics import summary
from spkver.studies.results import Result

FOLDS = ["fold1", "fold2"]

# For each condition, the system and whether it subtracts the mean: picked after the fact.
KALDIS_BEST = {
    "telephone": ("hmm_map_tnorm", 1),
    "an4": ("gmm_ubm", 0),
    "an4 mismatched": ("fusion", 1),
    "arabic-digits": ("fusion", 1),
    "arabic-digits mismatched": ("gmm_ubm", 1),
}


def kaldi_scores(
    system: str, cmn: int, where: tuple[Path, Path], folds: list[str], out: Path
) -> torch.Tensor:
    band = "--gaussians 4" if where[1].name == "telephone" else "--rate 16000"
    options = f"{band} --cepstra 20 --cmn {cmn} --systems hmm_map,gmm_ubm".split()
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
    for system, changes in (("best", {}), ("hybrid", network_settings())):
        for name, where in conditions(out).items():
            folders = [out / system / name / fold for fold in FOLDS]
            ours = run_changes({"system": system, **changes}, where, folders)
            theirs = kaldi_scores(*KALDIS_BEST[name], where, FOLDS, out / "kaldi" / name)
            second, figures = Result(ours.folders[1:]), summary(ours.scores, ours.key.targets)
            cells = (
                eer_cell(ours.scores, ours.key),
                eer_cell(second.scores, second.key),
                f"{figures['cllr']:.3f} ({figures['min_cllr']:.3f})",
                f"{summary(theirs, ours.key.targets)['eer']:.2f}",
                difference_cell(ours.scores, theirs, ours.key),
            )
            print(f"| {name} | `{system}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
