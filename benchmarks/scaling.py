"""Seconds and peak memory of a sweep, and of a larger corpus, each from an empty cache."""

import secrets
import shutil
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import CORPORA, command, peer_script

CELL = "model.gaussians=40 adaptation.classes=2"
GRID = "model.gaussians=5,10,20,40,80 adaptation.classes=1,2,4,8,16,32"

_COUNTED = ("wav.scp", "protocol/trials")
_RIVALS = 4  # copies of a model, which each impostor trial of the larger corpus is tried against

# How many of a line's first fields are names of utterances, speakers or models; None for all.
_NAMES = {
    **{"wav.scp": 1, "text": 1, "utt2spk": 2, "protocol/trials": 2},
    **{f"protocol/{name}": None for name in ("background", "enroll")},
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("overrides", nargs="*", help="for every run, such as device=cpu")
    add("--corpus", type=Path, help="a YOHO-shaped workload that is already made")
    add("--only", choices=("grid", "size"))
    add("--times", type=int, default=13, help="how much larger the larger corpus is")
    add("--cell", default=CELL)
    add("--grid", default=GRID)
    options = parser.parse_args()

    with TemporaryDirectory() as folder:
        work = Path(folder)
        corpus = (options.corpus or work / "corpus").resolve()
        if not options.corpus:
            peer_script("make_yoho_shaped.py", CORPORA / "fsdd", corpus, secrets.randbelow(10**6))

        def measure(label: str, root: Path, cache: str, overrides: str) -> float:
            where = [f"corpus.root={root}", f"protocol.dir={root / 'protocol'}"]
            where += [f"cache.dir={work / cache}", f"out={work / cache}-out"]
            arguments = *where, *overrides.split(), *options.overrides
            seconds, peak, _ = command("-m", "spkver", "evaluate", *arguments)
            print(f"{label:<24}{seconds:>9.1f} s{peak:>7.2f} GB", flush=True)
            return seconds

        cell = measure("one cell", corpus, "cell", options.cell)
        if options.only != "size":
            first = measure("the grid", corpus, "grid", f"-m {options.grid}")
            again = measure("the grid again", corpus, "grid", f"-m {options.grid}")
            print(f"the grid takes {first / cell:.1f} times one cell; again, {again / first:.1%}")
        if options.only != "grid":
            enlarge(corpus, work / "larger", options.times)
            counts = (len((work / "larger" / name).read_text().splitlines()) for name in _COUNTED)
            print("{:,} utterances and {:,} trials".format(*counts))
            label = f"{options.times} times the size"
            larger = measure(label, work / "larger", "size", options.cell)
            print(f"the larger corpus takes {larger / cell:.1f} times as long")


def enlarge(source: Path, target: Path, times: int) -> None:
    """Repeat speakers and trials under new names, with audio of their own for the cache to miss."""
    (target / "protocol").mkdir(parents=True)
    shutil.copyfile(source / "lexicon.txt", target / "lexicon.txt")
    for file, names in _NAMES.items():
        rows = [line.split() for line in (source / file).read_text().splitlines()]
        lines = []
        for copy in range(times):
            for row in rows:
                renamed = [f"x{copy}-{name}" for name in row[:names]]
                rest = row[len(renamed) :]
                if file == "wav.scp":
                    rest = [renamed[0] + Path(row[1]).suffix]
                    shutil.copyfile(source / row[1], target / rest[0])
                lines.append(" ".join(renamed + rest) + "\n")
                for step in range(1, min(_RIVALS, times)) if rest == ["nontarget"] else ():
                    lines.append(f"x{(copy + step) % times}-{row[0]} {renamed[1]} nontarget\n")
        (target / file).write_text("".join(lines))


if __name__ == "__main__":
    main()
