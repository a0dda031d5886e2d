"""Training a model that users can enrol and verify with."""

from collections.abc import Collection
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from spkver.errors import InputError
from spkver.language.lexicon import Lexicon
from spkver.models.background import Background
from spkver.pipeline.effects import ignored_settings
from spkver.pipeline.experiment import Development, Experiment
from spkver.pipeline.stages import Stages
from spkver.pipeline.task import Task
from spkver.pipeline.workspace import workspace
from spkver.scoring.fusion import Fusion
from spkver.serialization import digest
from spkver.serving import model_files
from spkver.serving.model_files import Model, StoredSystem
from spkver.settings import Settings
from spkver.settings.changes import value_of
from spkver.settings.parts import lasting
from spkver.systems.base import PoolingSystem
from spkver.systems.methods import Design, Method
from spkver.systems.scorer import Impostors, Scorer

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
    for method in Design.of(settings).methods * verifies:
        _check_storable(method)
    ignored_settings(settings, "train", given, swept)
    settings = replace(settings, calibrate=True)
    with workspace(settings, Task.read(settings, evaluating=False)) as space:
        experiment = Experiment(space, settings)
        text_checker = _stored(experiment.text_checker, space.task.dictionary)
        text = {
            name: getattr(settings.text, name)
            for name in ("threshold", "word_penalty", "state_gain")
        }
        model = Model("", text_checker, [], None, None, text)
        if verifies and experiment.fusion:
            model = model._replace(
                members=[_stored(member) for member in experiment.members],
                fusion=experiment.fusion,
                impostors=_impostor_ratios(experiment.fusion, experiment.development),
            )
            model = _with_limits(model, experiment)
        path = Path(settings.out, "model.safetensors")
        model_files.save(path, model._replace(identity=digest(model)[:12]))
    return path


def _check_storable(method: Method) -> None:
    """A stored speaker is statistics, to which more recordings can be added."""
    system, name = method.system, method.system.unstorable
    if method.normalization.needs_cohort_phrases and not isinstance(system, PoolingSystem):
        name = name or "normalization"
    if name:
        value = method.reading.values.get(name, value_of(method.settings, name))
        raise InputError(
            f"{name}={value} needs the recordings themselves, so it can only be evaluated"
        )


def _stored(stages: Stages, dictionary: Lexicon | None = None) -> StoredSystem:
    """Of the settings it keeps only what enrolment reads: others name the trainer's own files."""
    method, frontend, system = stages.method, stages.frontend, stages.system
    speech = partial(stages.space.enrolment, frontend, stages.protocol.cohort)
    scorer = Scorer.of(system, method.normalization, speech)
    background, cohort, impostors = system.background, scorer.cohort, scorer.impostors
    if impostors and isinstance(system, PoolingSystem):
        background, precomputed = system.compacted(impostors.precomputed)
        cohort, impostors = None, Impostors(None, precomputed, impostors.speakers)
    if isinstance(background, Background):
        background = _with_usable_words(background, dictionary)
    settings = asdict(method.settings)
    kept = {name: settings[name] for name in ("system", "frontend", "augmentation")}
    kept["frontend"] |= {"options": None, "pretrained": None}
    recipes = [lasting(recipe) for recipe in method.recipes]
    return StoredSystem(kept, recipes, frontend, background, cohort, impostors)


def _with_usable_words(background: Background, dictionary: Lexicon | None) -> Background:
    """With the language's numbers and the whole `dictionary`, less words of untrained phones."""
    model, units, _ = background
    if not hasattr(units, "trees") or not hasattr(model, "occupancy"):
        return background
    trained = {units.labels[pdf][0] for pdf in model.occupancy[0].nonzero()[:, 0].tolist()}

    def usable(entries: dict[str, list[str]]) -> dict[str, list[str]]:
        kept = {
            word: [phones for phones in spellings if trained.issuperset(phones.split())]
            for word, spellings in entries.items()
        }
        return {word: spellings for word, spellings in kept.items() if spellings}

    entries = Lexicon.built_in(units.lexicon.language).entries | units.lexicon.entries
    known = dictionary.entries if dictionary else {}
    others = {word: spellings for word, spellings in known.items() if word not in entries}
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
