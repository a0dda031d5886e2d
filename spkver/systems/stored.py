"""The files that users keep: a trained model, and a speaker enrolled with it."""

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
from spkver.settings import Settings
from spkver.systems import format1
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
    cohort: Speakers | None  # for T-norm
    impostors: Offsets | None = None  # of the cohort's phrases, for Z-norm

    @cached_property
    def scorer(self) -> Scorer:
        settings = Settings().updated(self.settings)
        system = system_class(settings)(self.background, settings)
        heard = self.impostors
        impostors = Impostors(None, heard, len(heard.counts)) if heard else None
        return Scorer(system, self.cohort, impostors)


@storage.storable
class Model(NamedTuple):
    """One for recognition alone has only a listener."""

    identity: str  # a hash of the rest
    listener: Part  # recognises, aligns, and checks what was said
    members: list[Part]  # judge who spoke
    fusion: Fusion | None  # to log-likelihood ratios
    impostors: Tensor | None  # those of development speakers, sorted
    text: dict[str, float]  # the text check's settings


@storage.storable
class Speaker(NamedTuple):
    model: str  # its identity
    frontends: list[dict[str, Any]]  # the settings of each part's, for the record
    recordings: int
    statistics: list[Statistics | Offsets]  # for the listener, and then for each member


def save(path: Path, value: Model | Speaker) -> None:
    storage.save(path, value, spkver=type(value).__name__, format=str(FORMAT))


def load[Stored: (Model, Speaker)](path: Path, kind: type[Stored], device: torch.device) -> Stored:
    name = kind.__name__
    if not path.is_file():
        raise InputError(f"{path}: no such {name.lower()} file")
    try:
        labels, _ = storage.contents(path)
        if labels.get("spkver") != name:
            raise InputError(f"{path}: not a spkver {name.lower()}")
        if labels["format"] == "1":
            return (format1.load_model if kind is Model else format1.load_speaker)(path, device)
        if labels["format"] != str(FORMAT):
            raise InputError(f"{path}: has format {labels['format']}; upgrade spkver to read it")
        return storage.load(path, device)
    except (LookupError, TypeError, ValueError) as error:
        damaged = InputError(f"{path}: damaged, or not a spkver {name.lower()}")
        raise error if isinstance(error, InputError) else damaged from None
