"""Running an experiment, and writing down what came of it."""

import json
import platform
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

import spkver
from spkver.evaluation.metrics import Roc, summary
from spkver.evaluation.plots import save_det, save_roc
from spkver.files import replacing, write_text
from spkver.pipeline.experiment import Experiment
from spkver.scoring.likelihood_ratio import REJECTED
from spkver.settings import Settings

_LIBRARIES = ("torch", "torchaudio", "numba", "lightning")


def evaluate(settings: Settings) -> dict[str, Any]:
    """Write `scores.txt`, `det.png`, `roc.png` and `results.json` to `out`; return the last."""
    start, out = perf_counter(), Path(settings.out)
    experiment = Experiment(settings)
    out.mkdir(parents=True, exist_ok=True)
    scores, trials = experiment.scores().round(decimals=6), experiment.protocol.trials
    targets = torch.tensor([trial.target for trial in trials])

    lines = (f"{m} {u} {s:.6f}\n" for (m, u, _), s in zip(trials, scores.tolist(), strict=True))
    write_text(out / "scores.txt", "".join(lines))
    for name, save in (("det.png", save_det), ("roc.png", save_roc)):
        with replacing(out / name) as partial:
            save({settings.system: Roc.of(scores, targets)}, partial)

    rejected = scores == REJECTED
    seconds = {**experiment.seconds, "total": perf_counter() - start}
    results = {
        **summary(scores, targets),
        "trials": {"target": int(targets.sum()), "nontarget": int((~targets).sum())},
        "rejected_trials": {
            "target": int(rejected[targets].sum()),
            "nontarget": int(rejected[~targets].sum()),
        },
        **experiment.report,
        "seconds": {stage: round(own, 3) for stage, own in seconds.items()},
        "device": str(experiment.device),
        "config": asdict(settings),
        "versions": {
            "spkver": spkver.__version__,
            "python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
    }
    strict = json.loads(json.dumps(results), parse_constant=str)  # JSON has no infinity
    write_text(out / "results.json", json.dumps(strict, indent=2) + "\n")
    return results


def describe(results: dict[str, Any]) -> str:
    """The results as a short table."""
    config, short = results["config"], results["states_short_of_data"]
    gaussians = f"{results['gaussians']:,} in {results['states']} states"
    if short:
        gaussians += f"; {short} had too little speech for {config['model']['gaussians']} each"
    rows = {
        "system": config["system"],
        "EER": f"{results['eer']:.2f}%",
        "FR at 1% FA": f"{results['fr_at_1_fa']:.2f}%",
        "minDCF": f"{results['min_dcf']:.3f}",
        "Cllr": f"{results['cllr']:.3f} ({results['min_cllr']:.3f} if calibrated)",
        "trials": _counts(results["trials"]),
        "rejected unheard": _counts(results["rejected_trials"]),
        "failed alignments": _counts(results["failed_alignments"]),
        "Gaussians": gaussians,
        "MLLR transforms": _counts(results["transforms"]),
        "seconds": ", ".join(f"{own:.1f} {stage}" for stage, own in results["seconds"].items()),
        "written to": config["out"],
    }
    return "\n".join(f"{name:<18} {value}" for name, value in rows.items() if value)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
