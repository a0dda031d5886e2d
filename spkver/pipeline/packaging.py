"""Training a model that users can enrol and verify with."""

from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from spkver.errors import InputError
from spkver.language.lexicon import Lexicon
from spkver.models.background import Background
from spkver.pipeline.experiment import Experiment
from spkver.pipeline.stages import Stages
from spkver.pipeline.task import Task
from spkver.pipeline.workspace import workspace
from spkver.settings import METHOD, Settings
from spkver.settings.effects import ignored_settings
from spkver.storage import digest
from spkver.systems import stored
from spkver.systems.stored import Model, Part

_FROM_STATISTICS = (
    "hmm_mllr",
    "hmm_map",
    "hmm_mllr_map",
    "hmm_baum_welch",
    "gmm_ubm",
    "gmm_jfa",
    "hmm_jfa",
)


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
        listener = _part(experiment.stages(settings.listener()))
        text = {
            name: getattr(settings.text, name)
            for name in ("threshold", "word_penalty", "state_gain")
        }
        model = Model("", listener, [], None, None, text)
        if verifies and experiment.fusion:
            scores, targets = experiment.development
            impostors = experiment.fusion(scores[~targets])
            model = model._replace(
                members=[_part(member) for member in experiment.members],
                fusion=experiment.fusion,
                impostors=impostors[impostors.isfinite()].sort().values.float(),
            )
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


def _part(stages: Stages) -> Part:
    """Only the method's settings are kept: the others name the trainer's own files."""
    settings: dict[str, Any] = asdict(stages.settings)
    method = {name: settings[name] for name in (*METHOD, "cohort")}
    background, scorer = _with_usable_words(stages.system.background), stages.scorer
    impostors = scorer.impostors.heard if scorer.impostors else None
    return Part(method, stages.frontend, background, scorer.cohort, impostors)


def _with_usable_words(background: Background) -> Background:
    """With the language's numbers, and without words that have a phone that was never heard."""
    model, units, _ = background
    if not hasattr(units, "trees") or not hasattr(model, "occupancy"):
        return background
    heard = {units.labels[pdf][0] for pdf in model.occupancy[0].nonzero()[:, 0].tolist()}
    entries = Lexicon.built_in(units.lexicon.language).entries | units.lexicon.entries
    if entries.get("oh") == ["OW"]:  # so that 0, zero and oh are one word, said either way
        entries["zero"] = list(dict.fromkeys([*entries["zero"], *entries.pop("oh")]))
    usable = {word: [p for p in own if set(p.split()) <= heard] for word, own in entries.items()}
    lexicon = replace(units.lexicon, entries={word: own for word, own in usable.items() if own})
    return background._replace(units=replace(units, lexicon=lexicon))
