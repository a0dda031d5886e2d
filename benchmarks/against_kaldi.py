"""spkver and Kaldi on the same cores, on a YOHO-shaped workload made from a fresh seed.

Kaldi's programs must be on the PATH. Each of its rounds takes a quarter of an hour on two cores.
"""

import argparse
import json
import secrets
import shutil
from collections import defaultdict
from math import inf
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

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
NORMALISED = (*HMM, "normalization=tnorm")
_PLAIN = ("features", "train_hmm", "graphs", "enrol_hmm_mllr", "score_hmm_mllr")
_WITH_COHORT = (*_PLAIN, "cohort_hmm_mllr")
COMMANDS = {  # our overrides, and Kaldi's stages
    "hmm_mllr with T-norm": (NORMALISED, _WITH_COHORT),
    "the same, a search for each model": ((*NORMALISED, "scoring.beam=30"), _WITH_COHORT),
    "the same, and whole pauses": (
        (*NORMALISED, "scoring.beam=30", "frontend.pause_ms=null"),
        _WITH_COHORT,
    ),
    "hmm_mllr alone": (HMM, _PLAIN),
    "gmm_ubm with T-norm": (
        (*UBM, "normalization=tnorm"),
        ("features", "train_ubm", "enrol_gmm_ubm", "score_gmm_ubm", "cohort_gmm_ubm"),
    ),
}
STAGES = {  # ours in the first command, and Kaldi's
    "features": ("features",),
    "train": ("train_hmm", "graphs"),
    "enroll": ("enrol_hmm_mllr",),
    "score": ("score_hmm_mllr", "cohort_hmm_mllr"),
}


def race(corpus: Path, scratch: Path, rounds: int) -> None:
    """Two runs of ours come before and after each of Kaldi's, as a machine's speed may drift."""
    for system in (HMM, UBM):  # so that Numba has compiled
        evaluate_command(corpus, scratch / "warm", system[0], "model.gaussians=2")
    ours, theirs = defaultdict(list), []
    for turn in range(rounds + 1):
        for name in [*COMMANDS] * 2:
            shutil.rmtree(scratch / "run", ignore_errors=True)
            run, results = evaluate_command(corpus, scratch / "run", *COMMANDS[name][0])
            ours[name].append({**results["seconds"], **run._asdict()})
        if turn < rounds:
            theirs.append(_kaldi_seconds(corpus, scratch / "kaldi"))

    def row(name: str, times: list[float], stages: tuple[str, ...], more: str = "") -> None:
        kaldi = median(sum(seconds[stage] for stage in stages) for seconds in theirs)
        spread = f"{median(times):.1f} s ({min(times):.1f} to {max(times):.1f})"
        print(f"| {name}{more} | {spread} | {kaldi:.1f} s | {kaldi / median(times):.1f} |")

    for name, runs in ours.items():
        memory = f", in {max(run['gigabytes'] for run in runs):.1f} GB"
        row(name, [run["seconds"] for run in runs], COMMANDS[name][1], memory)
    for stage, stages in STAGES.items():
        row(stage, [run[stage] for run in next(iter(ours.values()))], stages)


def _kaldi_seconds(corpus: Path, out: Path) -> dict[str, float]:
    shutil.rmtree(out, ignore_errors=True)
    sizes = ("--gaussians", 40, "--ubm", 1024, "--systems", "hmm_mllr,gmm_ubm")
    peer_script("kaldi_baseline.py", corpus, corpus / "protocol", out, *sizes)
    return json.loads((out / "seconds.json").read_text())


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

        pruned = trained({"model.gaussians": 40})
        with patch("spkver.estimation.baum_welch._PLENTY_OF_FRAMES", inf):
            exact = trained({"model.gaussians": 40, "training.beam": inf})
        print(f"held-out log-likelihood a frame, HMM: {fit(pruned)}; exact {fit(exact)}")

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
    parser.add_argument("--rounds", type=int, default=3, help="of Kaldi")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch, corpus = Path(folder), Path(folder, "corpus")
        print(f"seed {options.seed}, {torch.get_num_threads()} cores", flush=True)
        peer_script("make_yoho_shaped.py", CORPORA / "fsdd", corpus, options.seed)
        race(corpus, scratch, options.rounds)
        held_out_likelihoods(corpus, scratch)


if __name__ == "__main__":
    main()
