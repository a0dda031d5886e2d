"""Error rates across days, and on two corpora clean and mismatched, for any number of systems.

Each argument is a row: overrides with spaces between them, such as "system=hmm_map seed=1".
"""

import argparse
from math import exp, log
from pathlib import Path
from statistics import fmean

import yaml
from torch import Tensor

from benchmarks.harness import conditions
from spkver import Settings, evaluate
from spkver.evaluation.confidence import Key, compare, interval
from spkver.evaluation.metrics import summary
from spkver.studies.markup import as_markdown
from spkver.studies.results import Result


def run(row: str, name: str, where: tuple[Path, Path], folds: list[str], out: Path) -> Result:
    changes = {
        key: yaml.safe_load(value) for key, value in (own.split("=", 1) for own in row.split())
    }
    return run_changes(
        changes, where, [out / row.replace(" ", ",")[-200:] / name / fold for fold in folds]
    )


def run_changes(changes: dict, where: tuple[Path, Path], folders: list[Path]) -> Result:
    """Each of the `folders` is named after its fold."""
    for folder in folders:
        places = {"corpus.root": where[0], "protocol.dir": where[1] / folder.name, "out": folder}
        evaluate(Settings().updated({**places, **changes}))
    return Result(folders)


def eer_cell(scores: Tensor, key: Key) -> str:
    return "{:.2f} ({:.1f} to {:.1f})".format(
        summary(scores, key.targets)["eer"], *interval(scores, key)
    )


def difference_cell(scores: Tensor, others: Tensor, key: Key) -> str:
    return "{:+.2f} ({:+.1f} to {:+.1f})".format(*compare(scores, others, key))


def start_table(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, dict]:
    """Read the options, and print a heading for each of the chosen conditions."""
    parser.add_argument("--only", nargs="+", help="conditions to keep")
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    chosen = {n: own for n, own in conditions(options.out).items() if n in (options.only or [n])}
    print(as_markdown([["", *chosen, "geometric mean"]]), end="")
    return options, chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+")
    parser.add_argument("--folds", nargs="+", default=["fold1", "fold2"], help="to pool")
    parser.add_argument("--seeds", type=int, help="give each EER's mean over so many")
    options, chosen = start_table(parser)
    seeds = [f" seed={seed}" for seed in range(options.seeds)] if options.seeds else [""]
    for row in options.rows:
        cells, logs = [], []
        for name, where in chosen.items():
            results = [run(row + seed, name, where, options.folds, options.out) for seed in seeds]
            eer = fmean(summary(result.scores, result.key.targets)["eer"] for result in results)
            first = results[0].scores, results[0].key
            cells.append(f"{eer:.2f}" if options.seeds else eer_cell(*first))
            logs.append(log(max(eer, 1e-3)))
        print(f"| `{row}` | {' | '.join(cells)} | {exp(sum(logs) / len(logs)):.2f} |", flush=True)


if __name__ == "__main__":
    main()
