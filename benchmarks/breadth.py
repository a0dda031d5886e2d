"""Every feature's seconds on a YOHO-shaped workload, with features and background models cached."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.harness import CORPORA, command, evaluate_command, peer_script
from spkver import Recognizer, Settings, evaluate, train
from spkver.data.kaldi import read_data_directory
from spkver.settings import HMM_SYSTEMS, NORMALIZATIONS
from spkver.settings.presets import preset

CHANGES = [
    *({"system": system} for system in (*HMM_SYSTEMS, "gmm_ubm", "hmm_jfa", "gmm_jfa", "dtw")),
    *({"adaptation.variances": kind} for kind in ("scale", "covariance")),
    *({"normalization": name} for name in NORMALIZATIONS[1:]),
    {"model.units": "triphones"},
    {"scoring.beam": float("inf")},
    {"text.check": True},
    {"identify": True},
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="a workload that is already made")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        out, corpus = Path(folder), options.corpus or Path(folder, "corpus")
        if not options.corpus:
            peer_script("make_yoho_shaped.py", CORPORA / "fsdd", corpus, 1)
        where = {
            "corpus.root": corpus,
            "protocol.dir": corpus / "protocol",
            "cache.dir": out / "cache",
        }
        base = Settings().updated(where)
        for index, changes in enumerate(CHANGES):
            seconds = evaluate(base.updated({**changes, "out": out / "runs" / str(index)}))[
                "seconds"
            ]
            print(
                changes,
                ", ".join(f"{own:.1f} {stage}" for stage, own in seconds.items() if own > 0.05),
                flush=True,
            )
        print(f"a cached cell, by the command: {evaluate_command(corpus, out)[0].seconds:.1f} s")
        print(
            f"a report of them all: {command('-m', 'spkver', 'report', out / 'runs').seconds:.1f} s"
        )

        files = [own.source.path for own in read_data_directory(corpus).utterances.values()][:1000]
        semicontinuous = train(base.updated({**preset("experiment", "opw"), "out": out}))
        for name, model in (
            ("the English model", None),
            ("a semi-continuous model", semicontinuous),
        ):
            recognizer, start = Recognizer(model), perf_counter()
            speech = sum(own.seconds for own in recognizer.recognize(files))
            print(f"decoding with {name}: {speech / (perf_counter() - start):.0f} times real time")


if __name__ == "__main__":
    main()
