"""Running an experiment, and writing down what came of it."""

import json
import platform
from collections.abc import Callable, Collection
from dataclasses import asdict
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any

from torch import Tensor

import spkver
from spkver.cache import cached
from spkver.errors import InputError
from spkver.evaluation.confidence import Key, interval
from spkver.evaluation.metrics import Roc, summary
from spkver.files import FAILURE, RUN_FILES, discard_aside, set_aside, write_bytes, write_json
from spkver.journal import seconds_so_far, timed
from spkver.pipeline.breakdown import breakdowns
from spkver.pipeline.effects import ignored_settings
from spkver.pipeline.experiment import Experiment
from spkver.pipeline.task import Task
from spkver.pipeline.workspace import workspace
from spkver.scoring.trials import REJECTED, WRONG_TEXT
from spkver.settings import Settings


def evaluate(
    settings: Settings,
    given: Collection[str] = (),
    swept: Collection[str] = (),
    settled: Collection[str] = (),
) -> dict[str, Any]:
    """Write scores, their key, plots and `results.json` to `out`; return the last.

    A setting that was changed, or is named as `given`, must have an effect. In a loop over some
    settings, name those as `swept`: what only other values of them read is then let pass, as are
    those that an earlier run has `settled`.
    """
    start, out = perf_counter(), Path(settings.out)
    set_aside(out / name for name in RUN_FILES)
    task = Task.read(settings)
    ignored = ignored_settings(settings, "evaluate", given, swept, task.protocol.prompted, settled)
    if task.protocol.blind and (settings.identify or settings.text.wrong):
        raise InputError("identify and text.wrong need trials with labels")
    with workspace(settings, task) as space:
        out.mkdir(parents=True, exist_ok=True)
        experiment, logger = Experiment(space, settings), _logger(settings)
        (figures, files), seconds = _outcome(experiment), seconds_so_far()
    for name, content in files.items():
        write_bytes(out / name, content)
    seconds["total"] = perf_counter() - start
    results = {
        **json.loads(figures),
        "seconds": {stage: round(spent, 3) for stage, spent in seconds.items()},
        "device": str(space.device),
        "config": asdict(experiment.settings),
        "ignored_settings": ignored,
        "versions": versions(),
    }
    write_json(out / "results.json", results)
    (out / FAILURE).unlink(missing_ok=True)
    discard_aside(out / name for name in RUN_FILES)
    if logger:
        logger(results)
    return results


def _logger(settings: Settings) -> Callable[[dict[str, Any]], None] | None:
    """Made before the work, so that one that cannot be made stops it."""
    if not settings.logger:
        return None
    with timed("import"):  # Lightning takes seconds
        from spkver.training.loggers import log_results, logger_of
    return partial(log_results, logger_of(settings))


@cached("results")
def _outcome(experiment: Experiment) -> tuple[str, dict[str, bytes]]:
    """The figures as JSON, and the other files by name."""
    task, text = experiment.task, experiment.settings.text
    trials, spell = task.protocol.trials, task.protocol.spellings.get
    scores, report = experiment.scores(trials)
    scores = scores.round(decimals=6)
    if text.checked(task.protocol.prompted):
        scores = scores.where(experiment.said(trials) | (scores == REJECTED), WRONG_TEXT)
    pairs = [f"{spell(t.model, t.model)} {spell(t.utterance, t.utterance)}" for t in trials]
    lines = zip(pairs, scores.tolist(), trials, strict=True)
    listed = "".join(f"{pair} {score:.6f} {t.prompt}".rstrip() + "\n" for pair, score, t in lines)
    files: dict[str, bytes] = {}
    if task.protocol.blind:
        rejected = {"unlabelled": int((scores == REJECTED).sum())}
        figures = {"trials": {"unlabelled": len(trials)}, "rejected_trials": rejected}
    else:
        figures, files = _measured(experiment, scores, pairs)
    return json.dumps(figures | report), {"scores.txt": listed.encode(), **files}


def _measured(
    experiment: Experiment, scores: Tensor, pairs: list[str]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    from spkver.evaluation.plots import det_figure, rendered, roc_figure  # slow

    task = experiment.task
    trials, speakers = task.protocol.trials, task.speakers_of(task.protocol.trials)
    key = Key.of([bool(trial.target) and task.said(trial) for trial in trials], speakers)
    if not key.targets.any():
        raise InputError("no target trial has the prompt that its utterance says")
    kinds = {"target": key.targets, "nontarget": ~key.targets}
    for name, among in kinds.items():
        if (scores[among] == REJECTED).all():
            raise InputError(f"no {name} trial could be scored: is the speech silent or too short?")
    if len(scores[scores > REJECTED].unique()) == 1:
        raise InputError("every trial has the same score, so there is no error rate to measure")
    figures = {
        **summary(scores, key.targets),
        "eer_interval": interval(scores, key),
        "trials": {name: int(among.sum()) for name, among in kinds.items()},
        "rejected_trials": {
            name: int((scores[among] == REJECTED).sum()) for name, among in kinds.items()
        },
        **breakdowns(task, scores, key.targets),
    }
    if experiment.settings.identify:
        figures["identification"] = experiment.identification()

    curves = {experiment.settings.system: Roc.of(scores, key.targets)}
    rows = zip(pairs, key.targets.tolist(), speakers, strict=True)
    lines = (f"{pair} {'target' if t else 'nontarget'} {a} {b}\n" for pair, t, (a, b) in rows)
    return figures, {
        "key.txt": "".join(lines).encode(),
        "det.png": rendered(det_figure(curves)),
        "roc.png": rendered(roc_figure(curves)),
    }


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "torchaudio", "numba", "lightning")}
    return {"spkver": spkver.__version__, "python": platform.python_version(), **libraries}


def describe(results: dict[str, Any]) -> str:
    """The results as a short table."""
    config, short = results["config"], results["states_short_of_data"]
    gaussians = (
        f"{results['gaussians']:,} in {results['states']} state{'s' * (results['states'] > 1)}"
    )
    if short:
        gaussians += f", not {results['gaussians_asked']:,}: {short} had too little speech"
    rows = {
        "system": config["system"],
        **(_rates(results) if "eer" in results else {}),
        "trials": _counts(results["trials"]),
        "rejected unheard": _counts(results["rejected_trials"]),
        "failed alignments": _counts(results["failed_alignments"]),
        "untrained phones": " ".join(results["untrained_phones"]),
        "Gaussians": results["gaussians"] and gaussians,
        "MLLR transforms": _counts(results["transforms"]),
        "MLLR classes": results["classes"] < results["classes_asked"]
        and "{classes:.3g} a model, not {classes_asked}: too little speech".format(**results),
        "does not apply": ", ".join(results["ignored_settings"]),
        "seconds": ", ".join(f"{spent:.1f} {stage}" for stage, spent in results["seconds"].items()),
        "written to": config["out"],
    }
    return "\n".join(f"{name:<20} {value}" for name, value in rows.items() if value)


def _rates(results: dict[str, Any]) -> dict[str, Any]:
    found, by_gender = results.get("identification"), results["by_gender"]
    return {
        "EER": "{:.2f}% (95% interval {:.2f} to {:.2f})".format(
            results["eer"], *results["eer_interval"]
        ),
        "FR at 1% FA": f"{results['fr_at_1_fa']:.2f}%",
        "minDCF": f"{results['min_dcf']:.3f}",
        "Cllr": f"{results['cllr']:.3f} ({results['min_cllr']:.3f} at best)",
        "identification": found
        and "{:.2f}% wrong, mean rank {:.2f}, open-set EER {:.2f}%".format(*found.values()),
        "EER by gender": ", ".join(f"{by_gender[g]['eer']:.2f}% {g}" for g in by_gender),
        **{kind: _of_kind(figures) for kind, figures in results["by_kind"].items()},
    }


def _of_kind(figures: dict[str, Any]) -> str:
    against = f"; EER {figures['eer']:.2f}% against the first kind" if "eer" in figures else ""
    return (
        f"{figures['trials']:,} trials, {figures['text_passed']:.2f}% pass the text check{against}"
    )


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
