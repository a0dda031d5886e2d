"""Training a model that users can enrol and verify with."""

from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spkver.errors import InputError
from spkver.language.lexicon import Lexicon
from spkver.models.background import Background
from spkver.pipeline.experiment import Development, Experiment
from spkver.pipeline.stages import Stages
from spkver.pipeline.task import Task
from spkver.pipeline.workspace import workspace
from spkver.scoring.fusion import Fusion
from spkver.serving import stored
from spkver.serving.stored import Model, Part
from spkver.settings import METHOD, Settings
from spkver.settings.effects import ignored_settings
from spkver.storage import digest

_FROM_STATISTICS = (
    "hmm_mllr",
    "hmm_map",
    "hmm_mllr_map",
    "hmm_baum_welch",
    "gmm_ubm",
    "gmm_jfa",
    "hmm_jfa",
)
_MOST_IMPOSTORS = 20_000  # scores that a model keeps
_SPARE_DB, _CLEAR_ENOUGH_DB = 3.0, 16.0
_RARE = 0.03  # the share of development tests that are too short, or too noisy


def train(settings: Settings, given: Collection[str] = (), swept: Collection[str] = ()) -> Path:
    """Train on a corpus, or on its protocol's background list; returns `out/model.safetensors`.

    `given` and `swept` are as for `evaluate`.
    """
    verifies = not settings.model.semicontinuous
    if settings.corpus.features:
        raise InputError(
            "a model that is to hear audio must be trained on audio, not corpus.features"
        )
    for member in settings.members() * verifies:
        _check_storable(member)
    ignored_settings(settings, "train", given, swept)
    settings = replace(settings, calibrate=True)
    with workspace(settings, Task.read(settings, evaluating=False)) as space:
        experiment = Experiment(space, settings)
        listener = _part(experiment.stages(settings.listener()), space.task.dictionary)
        text = {
            name: getattr(settings.text, name)
            for name in ("threshold", "word_penalty", "state_gain")
        }
        model = Model("", listener, [], None, None, text)
        if verifies and experiment.fusion:
            model = model._replace(
                members=[_part(member) for member in experiment.members],
                fusion=experiment.fusion,
                impostors=_impostor_ratios(experiment.fusion, experiment.development),
            )
            model = _with_limits(model, experiment)
        path = Path(settings.out, "model.safetensors")
        stored.save(path, model._replace(identity=digest(model)[:12]))
    return path


def _check_storable(member: Settings) -> None:
    """A stored speaker is statistics, to which more recordings can be added."""
    adaptation, by_model = member.adaptation, member.normalization in ("znorm", "snorm", "asnorm")
    refused = {
        f"system={member.system}": member.system not in _FROM_STATISTICS,
        f"adaptation.passes={adaptation.passes}": adaptation.passes > 1,
        f"frontend.mfccs={member.frontend.mfccs}": member.frontend.two_streams,
        "adaptation.variances=covariance": adaptation.variances == "covariance",
        f"normalization={member.normalization}": by_model and not member.system.endswith("jfa"),
    }
    for setting in filter(refused.get, refused):
        raise InputError(f"{setting} needs the recordings themselves, so it can only be evaluated")


def _part(stages: Stages, dictionary: Lexicon | None = None) -> Part:
    """Only the method's settings are kept: the others name the trainer's own files."""
    settings: dict[str, Any] = asdict(stages.settings)
    method = {name: settings[name] for name in (*METHOD, "cohort")}
    background, scorer = _with_usable_words(stages.system.background, dictionary), stages.scorer
    if scorer.impostors is None:
        return Part(method, stages.frontend, background, scorer.cohort)
    heard, model = scorer.impostors.heard, background.model  # half precision halves the file
    impostors = scorer.impostors._replace(
        phrases=None, heard=replace(heard, sums=_half(heard.sums))
    )
    background = background._replace(model=model.replace(channels=_half(model.channels)))
    return Part(method, stages.frontend, background, None, impostors)


def _half(values: Tensor) -> Tensor:
    return values.half().to(values.dtype)


def _with_usable_words(background: Background, dictionary: Lexicon | None) -> Background:
    """With the language's numbers and the whole `dictionary`, less words of phones never heard."""
    model, units, _ = background
    if not hasattr(units, "trees") or not hasattr(model, "occupancy"):
        return background
    heard = {units.labels[pdf][0] for pdf in model.occupancy[0].nonzero()[:, 0].tolist()}

    def usable(entries: dict[str, list[str]]) -> dict[str, list[str]]:
        kept = {w: [p for p in own if heard.issuperset(p.split())] for w, own in entries.items()}
        return {word: spellings for word, spellings in kept.items() if spellings}

    entries = Lexicon.built_in(units.lexicon.language).entries | units.lexicon.entries
    others = (
        {w: own for w, own in dictionary.entries.items() if w not in entries} if dictionary else {}
    )
    if entries.get("oh") == ["OW"]:  # so that 0, zero and oh are one word, said either way
        entries["zero"] = list(dict.fromkeys([*entries["zero"], *entries.pop("oh")]))
    lexicon = replace(units.lexicon, entries=usable(entries))
    lexicon = lexicon.with_packed(usable(others)) if others else lexicon
    return background._replace(units=replace(units, lexicon=lexicon))


def _impostor_ratios(fusion: Fusion, development: Development) -> Tensor:
    """Sorted, and spread as the trials' weights say.

    Those that share a harsh channel are left out: the few worst would set everyone's threshold.
    """
    ratios = fusion(development.table)
    judged = ratios.isfinite() & ~development.targets & ~development.shared_channel
    ratios, order = ratios[judged].sort()
    shares = development.weights[judged][order].double().cumsum(0)
    count = min(len(ratios), _MOST_IMPOSTORS)
    steps = (torch.arange(count).to(shares) + 0.5) / count * shares[-1]
    return ratios[torch.searchsorted(shares, steps)].float()


def _with_limits(model: Model, experiment: Experiment) -> Model:
    """It judges nothing noisier, or much shorter, than the trials that calibrated it."""
    tests = sorted({name for fold in experiment.folds for name in fold.tests})
    measured = experiment.space.acoustics(tests)[:, :2]
    seconds, clarity = measured[measured[:, 0] > 0].quantile(_RARE, 0).tolist()
    if not experiment.settings.fusion.quality:  # whose trials have noise to spare
        clarity = min(clarity - _SPARE_DB, _CLEAR_ENOUGH_DB)
    return model._replace(least_seconds=seconds / 2, least_clarity=clarity)
