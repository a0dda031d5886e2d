"""The files that users keep: a trained model, and a speaker enrolled with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from spkver import storage
from spkver.errors import InputError
from spkver.estimation.channels import Offsets
from spkver.estimation.statistics import Statistics
from spkver.models.background import Background
from spkver.scoring.fusion import Fusion
from spkver.scoring.quality import Quality
from spkver.serving import format1
from spkver.settings import Settings
from spkver.systems.base import Speakers
from spkver.systems.scorer import Impostors, Scorer, system_class

FORMAT = 2
ENGLISH = Path(__file__).parents[1] / "assets" / "english.safetensors"
"""The model that ships with the package."""


@storage.storable
@dataclass(frozen=True)
class Part:
    """A single system, ready to enrol and score."""

    settings: dict[str, Any]
    frontend: nn.Module
    background: Background
    cohort: Speakers | None  # for T-norm, unless it can be adapted from the impostors
    impostors: Impostors | None = None  # for Z-norm

    @cached_property
    def scorer(self) -> Scorer:
        settings = Settings().updated(self.settings)
        system: Any = system_class(settings)(self.background, settings)
        cohort, impostors = self.cohort, self.impostors
        if impostors and settings.normalization != "znorm":
            cohort = system.adapt(impostors.heard.pooled(impostors.speakers))
        return Scorer(system, cohort, impostors)


@storage.storable
class Model(NamedTuple):
    """One for recognition alone has only a listener."""

    identity: str  # a hash of the rest
    listener: Part  # recognises, aligns, and checks what was said
    members: list[Part]  # judge who spoke
    fusion: Fusion | None  # to log-likelihood ratios
    impostors: Tensor | None  # those of development speakers, sorted
    text: dict[str, float]  # the text check's settings
    least_seconds: float = 0.0  # of speech that it can judge
    least_clarity: float = 0.0  # and in decibels


@storage.storable
class Speaker(NamedTuple):
    model: str  # its identity
    frontends: Any  # the settings of each part's, as JSON, for the record
    recordings: int
    statistics: list[Statistics | Offsets]  # for the listener, and then for each member
    quality: Quality | None = None  # of the recordings together


@storage.storable
class Calibration(NamedTuple):
    """Trials of a store's own voices, which stand in for the model's."""

    model: str  # its identity
    impostors: Tensor  # their log-likelihood ratios, sorted
    false_accepts: float  # the percentage that was asked for


def save(path: Path, value: Model | Speaker | Calibration) -> None:
    storage.save(path, value, compact=True, spkver=type(value).__name__, format=str(FORMAT))


def load[Stored: (Model, Speaker, Calibration)](
    path: Path, kind: type[Stored], device: torch.device, trust_code: bool = False
) -> Stored:
    """Unless `trust_code`, a file that would import a class of its choosing is refused."""
    with _named_if_damaged(path, kind):
        tree, tensors = _unpacked(path, kind)
        for network in () if trust_code else storage.fields_of("Imported", tree):
            raise InputError(
                f"{path} would import and run {network['name']!r};"
                " if you trust it, use --trust-code (trust_code=True)"
            )
        value = storage.rebuilt(tree, tensors, device)
        if not isinstance(value, kind):
            raise TypeError(type(value))
        return value


def identity_of(path: Path) -> str:
    """Of a model, without building it."""
    with _named_if_damaged(path, Model):
        return _unpacked(path, Model)[0]["Model"]["identity"]


def _unpacked(path: Path, kind: type) -> tuple[Any, list[Tensor]]:
    name = kind.__name__
    if not path.is_file():
        raise InputError(f"{path}: no such {name.lower()} file")
    labels = storage.labels_of(path)
    if labels.get("spkver") != name:
        raise InputError(f"{path}: not a spkver {name.lower()}")
    if labels["format"] == "1":
        return (format1.model_tree if kind is Model else format1.speaker_tree)(path)
    if labels["format"] != str(FORMAT):
        raise InputError(f"{path}: has format {labels['format']}; upgrade spkver to read it")
    return storage.unpacked(path)


@contextmanager
def _named_if_damaged(path: Path, kind: type) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        damaged = InputError(f"{path}: damaged, or not a spkver {kind.__name__.lower()}")
        raise error if isinstance(error, InputError) else damaged from None
