"""The files that users keep: a trained model, and a speaker enrolled with it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from spkver import serialization
from spkver.errors import InputError
from spkver.scoring.fusion import Fusion
from spkver.scoring.passphrases import Passphrase
from spkver.scoring.quality import Quality
from spkver.serving import format1
from spkver.settings.parts import Recipe, targets
from spkver.settings.presets import imported
from spkver.systems.base import PoolingSystem, Speakers, SpeakerStatistics
from spkver.systems.methods import assembled
from spkver.systems.scorer import Impostors, Scorer

FORMAT = 2
ENGLISH = Path(__file__).parents[1] / "assets" / "english.safetensors"
"""The model that ships with the package."""

_OUR_PARTS = re.compile(
    r"spkver\.(adaptation|normalization|systems(\.\w+)?|interchange\.htk_models)\.\w+"
)


@serialization.storable
@dataclass(frozen=True)
class StoredSystem:
    """A single system, ready to enrol and score."""

    settings: dict[str, Any]  # its name, its front-end's and its augmentation's
    recipes: list[Recipe]  # of the system and of its normalisation
    frontend: nn.Module
    background: Any
    cohort: Speakers | None  # its models, unless they can be adapted from the impostors
    impostors: Impostors | None = None

    @cached_property
    def scorer(self) -> Scorer:
        system, normalization = assembled(*self.recipes)
        system = system.with_background(self.background)
        cohort, impostors = self.cohort, self.impostors
        if impostors and normalization.needs_cohort_models and isinstance(system, PoolingSystem):
            cohort = system.adapt(system.pooled(impostors.precomputed, impostors.speakers))
        return Scorer(system, normalization, cohort, impostors)


@serialization.storable
class Model(NamedTuple):
    """One for recognition alone has only a text checker."""

    identity: str  # a hash of the rest
    text_checker: StoredSystem  # recognises, aligns, and checks what was said
    members: list[StoredSystem]  # judge who spoke
    fusion: Fusion | None  # to log-likelihood ratios
    impostors: Tensor | None  # those of development speakers, sorted
    text: dict[str, float]  # the text check's settings
    least_seconds: float = 0.0  # of speech that it can judge
    least_clarity: float = 0.0  # and in decibels


@serialization.storable
class Speaker(NamedTuple):
    model: str  # its identity
    frontends: str  # the settings of each system's, as JSON, for the record
    recordings: int
    statistics: list[SpeakerStatistics]  # for the text checker, and then for each member
    quality: Quality | None = None  # of the recordings together
    passphrase: Passphrase | None = None  # which takes the place of the text checker's statistics


@serialization.storable
class Calibration(NamedTuple):
    """Trials of a store's own voices, which stand in for the model's."""

    model: str  # its identity
    impostors: Tensor  # their log-likelihood ratios, sorted
    false_accepts: float  # the percentage that was asked for


def save(path: Path, value: Model | Speaker | Calibration) -> None:
    serialization.save(path, value, compact=True, spkver=type(value).__name__, format=str(FORMAT))


def load[Stored: (Model, Speaker, Calibration)](
    path: Path, kind: type[Stored], device: torch.device, trust_code: bool = False
) -> Stored:
    """Unless `trust_code`, a file that would import a class of its choosing is refused."""
    with _named_if_damaged(path, kind):
        tree, tensors = _unpacked(path, kind)
        foreign = list(_foreign_code(tree, tensors))
        if foreign and not trust_code:
            raise InputError(
                f"{path} would import and run {foreign[0]!r};"
                " if you trust it, use --trust-code (trust_code=True)"
            )
        for name in foreign:  # which may define classes that the file holds
            imported(name)
        value = serialization.rebuilt(tree, tensors, device)
        if not isinstance(value, kind):
            raise TypeError(type(value))
        return value


def _foreign_code(tree: Any, tensors: list[Tensor]) -> Iterator[str]:
    """The import paths in a file, but for those of our own parts."""
    for network in serialization.fields_of("Imported", tree):
        yield network["name"]
    for system in serialization.fields_of("StoredSystem", tree):
        for name in targets(serialization.rebuilt(system["recipes"], tensors, "cpu")):
            if not (_OUR_PARTS.fullmatch(name) and is_dataclass(imported(name))):
                yield name


def identity_of(path: Path) -> str:
    """Of a model, without building it."""
    with _named_if_damaged(path, Model):
        return _unpacked(path, Model)[0]["Model"]["identity"]


def _unpacked(path: Path, kind: type) -> tuple[Any, list[Tensor]]:
    name = kind.__name__
    if not path.is_file():
        raise InputError(f"{path}: no such {name.lower()} file")
    labels = serialization.labels_of(path)
    if labels.get("spkver") != name:
        raise InputError(f"{path}: not a spkver {name.lower()}")
    if labels["format"] == "1":
        return (format1.model_tree if kind is Model else format1.speaker_tree)(path)
    if labels["format"] != str(FORMAT):
        raise InputError(f"{path}: has format {labels['format']}; upgrade spkver to read it")
    return serialization.unpacked(path)


@contextmanager
def _named_if_damaged(path: Path, kind: type) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        damaged = InputError(f"{path}: damaged, or not a spkver {kind.__name__.lower()}")
        raise error if isinstance(error, InputError) else damaged from None
