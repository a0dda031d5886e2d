"""A folder of enrolled speakers, with a copy of the model that they belong to."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import torch

from spkver.cache import locked
from spkver.errors import InputError, listed
from spkver.systems import stored
from spkver.systems.stored import Model, Speaker

_NAME = re.compile(r"\w[\w .@'+-]{0,59}")


class Store:
    """A new store takes `model`, or else the English one. Nothing is written until an enrolment."""

    def __init__(self, folder: Path, model: Path | None, device: torch.device) -> None:
        self.folder, self.device, self._given = folder, device, model
        self._copy = folder / "model.safetensors"

    @cached_property
    def model(self) -> Model:
        path = self._given or (self._copy if self._copy.exists() else stored.ENGLISH)
        model = stored.load(path, Model, self.device)
        if self._given:
            self._check_copy(model)
        return model

    def names(self) -> list[str]:
        paths = (self.folder / "speakers").glob("*.safetensors")
        return sorted(unicodedata.normalize("NFC", p.stem) for p in paths if p.name[0] != ".")

    def path(self, name: str, enrolled: bool = False) -> Path:
        name = unicodedata.normalize("NFC", name)
        if not _NAME.fullmatch(name) or name[-1] in " .":
            raise InputError(
                f"{name!r} cannot be a name: use up to 60 letters, digits, spaces and _.@'+-"
            )
        path = self.folder / "speakers" / f"{name}.safetensors"
        if enrolled and not path.exists():
            known = f"it has {listed(self.names())}" if self.names() else "nobody is"
            raise InputError(f"{name} is not enrolled in {self.folder}; {known}")
        return path

    def read(self, name: str) -> Speaker:
        speaker = stored.load(self.path(name, enrolled=True), Speaker, self.device)
        if speaker.model != self.model.identity:
            raise InputError(
                f"{name} was enrolled with the model {speaker.model}, not {self.model.identity}"
            )
        return speaker

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One writer at a time. Voices are personal data, so only their owner may read them."""
        for folder in (self.folder, self.folder / "speakers"):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        with locked(self._copy):
            self._check_copy(self.model)
            if not self._copy.exists():
                stored.save(self._copy, self.model)
            yield

    def _check_copy(self, model: Model) -> None:
        own = stored.load(self._copy, Model, self.device).identity if self._copy.exists() else None
        if own and own != model.identity:
            raise InputError(
                f"{self.folder} belongs to the model {own}, not {model.identity} ({self._given})"
            )
