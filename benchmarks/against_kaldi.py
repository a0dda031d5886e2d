"""spkver and Kaldi on the same cores, on a YOHO-shaped workload made from a fresh seed.

Kaldi's programs must be on the PATH. Its part takes a quarter of an hour on two cores.
"""

import argparse
import json
import secrets
import shutil
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.harness import CORPORA, evaluate_command, peer_script
from spkver.estimation.statistics import accumulate
from spkver.estimation.updates import baum_welch, variance_floor
from spkver.models.background import Background
from spkver.pipeline.stages import Stages
from spkver.pipeline.workspace import workspace
from spkver.settings import Settings

HMM = ("system=hmm_mllr", "model.gaussians=40", "adaptation.classes=2")
UBM = ("system=gmm_ubm", "model.gaussians=1024")


def race(corpus: Path, scratch: Path, kaldi: dict[str, float]) -> None:
    def total(*stages: str) -> float:
        return sum(kaldi[stage] for stage in stages)

    plain = total("features", "train_hmm", "graphs", "enrol_hmm_mllr", "score_hmm_mllr")
    normalised = plain + kaldi["cohort_hmm_mllr"]
    mixture = total("features", "train_ubm", "enrol_gmm_ubm", "score_gmm_ubm", "cohort_gmm_ubm")
    commands = {
        "hmm_mllr": (HMM, plain),
        "hmm_mllr with T-norm": ((*HMM, "normalization=tnorm"), normalised),
        "the same, a search for each model": (
            (*HMM, "normalization=tnorm", "scoring.beam=30"),
            normalised,
        ),
        "gmm_ubm with T-norm": ((*UBM, "normalization=tnorm"), mixture),
    }
    for system in (HMM, UBM):  # so that Numba has compiled
        evaluate_command(corpus, scratch / "warm", system[0], "model.gaussians=2")
    print(f"{'':<36}{'spkver':>9}{'Kaldi':>9}{'ratio':>8}{'memory':>10}")
    stages = {}
    for name, (overrides, theirs) in commands.items():
        shutil.rmtree(scratch / "run", ignore_errors=True)
        run, results = evaluate_command(corpus, scratch / "run", *overrides)
        stages[name] = results["seconds"]
        _row(name, run.seconds, theirs, f"{run.gigabytes:7.1f} GB")
    ours = stages["hmm_mllr with T-norm"]
    _row("features", ours["features"], kaldi["features"])
    _row("background HMM training", ours["train"], total("train_hmm", "graphs"))
    _row("MLLR enrolment", ours["enroll"], kaldi["enrol_hmm_mllr"])
    _row("scoring trials and cohort", ours["score"], total("score_hmm_mllr", "cohort_hmm_mllr"))


def _row(name: str, ours: float, theirs: float, more: str = "") -> None:
    print(f"{name:<36}{ours:7.1f} s{theirs:7.1f} s{theirs / ours:7.1f}x{more}", flush=True)


def held_out_likelihoods(corpus: Path, scratch: Path) -> None:
    """On the enrolment speech: default training, beside training that takes no shortcut."""
    where = {"corpus.root": corpus, "protocol.dir": corpus / "protocol", "out": scratch}
    base = Settings().updated({**where, "cache.dir": scratch / "run" / "cache"})
    with workspace(base) as space:
        protocol = space.task.protocol
        held, _ = space.enrolment(base.frontend, protocol.enroll)

        def trained(changes: dict) -> Background:
            return Stages(space, protocol, base.updated(changes)).system.background

        def fit(background: Background) -> str:
            statistics = accumulate(background.model, held.batches(background.units.network))
            return f"{statistics.log_likelihood_per_frame:.3f}"

        pruned, unpruned = (
            trained({"model.gaussians": 40, **own}) for own in ({}, {"training.beam": inf})
        )
        print(f"held-out log-likelihood a frame, HMM: {fit(pruned)}; unpruned {fit(unpruned)}")

        ubm = trained({"system": "gmm_ubm", "model.gaussians": 1024})
        speech = space.phrases(base.frontend, protocol.background)
        frames, batches = speech.features.read(), list(speech.batches(ubm.units.network))
        model = ubm.model.replace(
            means=frames[torch.randperm(len(frames))[:1024]][None, None],
            variances=frames.var(0).expand_as(ubm.model.variances),
            log_weights=torch.full_like(ubm.model.log_weights, 1 / 1024).log(),
        )
        floor = variance_floor(ubm.model, base.model.variance_floor)
        for _ in range(20):
            model = baum_welch(model, accumulate(model, batches), floor)
        print(
            f"UBM: {fit(ubm)}; 20 full passes from random frames {fit(ubm._replace(model=model))}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument(
        "--kaldi-seconds",
        type=Path,
        help="Kaldi's seconds.json from this machine, to spare its run",
    )
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch, corpus = Path(folder), Path(folder, "corpus")
        print(f"seed {options.seed}, {torch.get_num_threads()} cores", flush=True)
        peer_script("make_yoho_shaped.py", CORPORA / "fsdd", corpus, options.seed)
        if not options.kaldi_seconds:
            sizes = ("--gaussians", 40, "--ubm", 1024, "--systems", "hmm_mllr,gmm_ubm")
            peer_script("kaldi_baseline.py", corpus, corpus / "protocol", scratch / "kaldi", *sizes)
        race(
            corpus,
            scratch,
            json.loads((options.kaldi_seconds or scratch / "kaldi/seconds.json").read_text()),
        )
        held_out_likelihoods(corpus, scratch)


if __name__ == "__main__":
    main()
