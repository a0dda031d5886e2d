"""Every feature's seconds on a YOHO-shaped workload and on one of its tests, at default sizes."""

import argparse
import os
import secrets
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness import CORPORA, command, evaluate_command, fastest, peer_script
from benchmarks.planted import HMM_SYSTEMS
from spkver import Recognizer, Settings, evaluate, train
from spkver.data.kaldi import read_data_directory
from spkver.evaluation.confidence import interval
from spkver.settings.presets import names, preset
from spkver.studies.results import Result

CHANGES: list[dict[str, Any]] = [
    *({"system": system} for system in (*HMM_SYSTEMS, "gmm_ubm", "hmm_jfa", "gmm_jfa", "dtw")),
    *({"adaptation.variances": kind} for kind in ("scale", "covariance")),
    *({"normalization": name} for name in names("normalization") if name != "none"),
    {"model.units": "triphones"},
    {"scoring.beam": float("inf")},
    {"text.check": True},
    {"identify": True},
]


def one_test(corpus: Path, folder: Path, number: int) -> Path:
    """A protocol of two clients, and one test of the first."""
    shutil.copytree(corpus / "protocol", folder)
    clients = (folder / "enroll").read_text().splitlines()[2 * number : 2 * number + 2]
    own, other = (line.split()[0] for line in clients)
    trials = (line.split() for line in (folder / "trials").read_text().splitlines())
    test = next(name for model, name, label in trials if (model, label) == (own, "target"))
    (folder / "enroll").write_text("\n".join(clients))
    (folder / "trials").write_text(f"{own} {test} target\n{other} {test} nontarget\n")
    return folder


def evaluations(base: Settings, corpus: Path, out: Path) -> None:
    """Each row finds in the cache whatever it shares with those above it."""
    small = [one_test(corpus, out / f"one{number}", number) for number in range(2)]
    print("| Change | Train | Enrol | Score | All | One test: Python | command |")
    for index, changes in enumerate(CHANGES):
        whole = evaluate(base.updated({**changes, "out": out / "runs" / str(index)}))["seconds"]
        one = evaluate(base.updated({**changes, "protocol.dir": small[0]}))["seconds"]["total"]
        ((key, value),) = changes.items()
        override = f"{key}={value}"
        run, _ = evaluate_command(corpus, out, override, f"protocol.dir={small[1]}")
        scoring = whole.get("score", 0) + whole.get("text", 0)
        times = whole.get("train", 0), whole.get("enroll", 0), scoring, whole["total"], one
        print(f"| `{override}` |", *(f"{own:.1f} |" for own in (*times, run.seconds)), flush=True)


def decoding(base: Settings, corpus: Path) -> None:
    files = [own.source.path for own in read_data_directory(corpus).utterances.values()][:1000]
    semicontinuous = train(base.updated(preset("experiment", "opw")))
    for name, model in (("the English model", None), ("a semi-continuous model", semicontinuous)):
        hear = Recognizer(model).recognize
        one, many = (fastest(lambda: list(hear(own)), 2) for own in (files[:1], files))  # noqa: B023
        options = ("--model", model) if model else ()
        runs = (command("-m", "spkver", "recognize", *own, *options) for own in (files[:1], files))
        print(
            f"decoding 1 and 1,000 phrases with {name}: {one:.3f} and {many:.1f} s;",
            "by the command {:.1f} and {:.1f} s".format(*(run.seconds for run in runs)),
        )


def compiling(corpus: Path, out: Path) -> None:
    os.environ["NUMBA_CACHE_DIR"] = str(out / "numba")
    first, second = (
        evaluate_command(corpus, out / name, f"protocol.dir={out / 'one0'}")[0].seconds
        for name in ("first", "second")
    )
    print(f"a machine's first run compiles for {first - second:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="a workload that is already made")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        out, corpus = Path(folder), options.corpus or Path(folder, "corpus")
        if not options.corpus:
            peer_script("make_yoho_shaped.py", CORPORA / "fsdd", corpus, secrets.randbelow(10**6))
        where = {"corpus.root": corpus, "protocol.dir": corpus / "protocol", "out": out}
        base = Settings().updated({**where, "cache.dir": out / "cache"})
        for system in ("hmm_fmllr", "gmm_ubm"):  # so that Numba has compiled
            evaluate_command(corpus, out / "warm", f"system={system}", "model.gaussians=2")
        evaluations(base, corpus, out)
        result = Result([out / "runs" / "0"])
        print(
            f"a confidence interval: {fastest(lambda: interval(result.scores, result.key)):.2f} s"
        )
        report = command("-m", "spkver", "report", out / "runs")
        print(f"a report of all {len(CHANGES)} runs: {report.seconds:.1f} s")
        decoding(base, corpus)
        compiling(corpus, out)


if __name__ == "__main__":
    main()
