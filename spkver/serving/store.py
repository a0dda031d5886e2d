"""A folder of enrolled speakers, with a copy of the model that they belong to."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import torch

from spkver.cache import locked
from spkver.devices import CPU
from spkver.errors import InputError
from spkver.files import PARTIAL
from spkver.serving import model_files
from spkver.serving.model_files import Calibration, Model, Speaker

_LONGEST_NAME = 60
_CURLY = "\N{RIGHT SINGLE QUOTATION MARK}"
_PUNCTUATION = f"_ .@'+-{_CURLY}\N{MIDDLE DOT}\N{KATAKANA MIDDLE DOT}"
_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"  # Persian and Indic spelling needs them
_UNFINISHED = (f".*{PARTIAL}", ".tmp*")  # ours, and those of safetensors


class Store:
    """A new store takes `model`, or else the English one. Nothing is written until an enrolment."""

    def __init__(
        self,
        folder: Path,
        model: Path | None = None,
        device: torch.device = CPU,
        trust_code: bool = False,
    ) -> None:
        self.folder, self.device, self._given, self._trust_code = folder, device, model, trust_code
        self._copy, self._calibration = (
            folder / "model.safetensors",
            folder / "calibration.safetensors",
        )

    @cached_property
    def model(self) -> Model:
        path = self._given or (self._copy if self._copy.exists() else model_files.ENGLISH)
        model = model_files.load(path, Model, self.device, self._trust_code)
        if self._given:
            self._check_copy(model)
        return model

    def names(self) -> list[str]:
        paths = (self.folder / "speakers").glob("*.safetensors")
        return sorted(unicodedata.normalize("NFC", p.stem) for p in paths if p.name[0] != ".")

    def path(self, name: str, enrolled: bool = False) -> Path:
        """Keyboards differ in their apostrophes, so either finds a name."""
        name = unicodedata.normalize("NFC", name)
        if not _is_name(name):
            raise InputError(
                f"{name!r} cannot be a name: use up to {_LONGEST_NAME} letters, digits, spaces"
                " and _.@'+-"
            )
        spellings = dict.fromkeys([name, name.replace(_CURLY, "'"), name.replace("'", _CURLY)])
        paths = [self.folder / "speakers" / f"{spelling}.safetensors" for spelling in spellings]
        found = next(filter(Path.exists, paths), None)
        if enrolled and not found:
            raise InputError(f"{name} is not enrolled in {self.folder}")
        return found or paths[0]

    def prompt_path(self, name: str) -> Path:
        """Of the prompt that a speaker has yet to answer."""
        return self.folder / "prompts" / f"{self.path(name).stem}.json"

    def read(self, name: str) -> Speaker:
        speaker = model_files.load(self.path(name, enrolled=True), Speaker, self.device)
        self._check_belongs(f"{name} was enrolled", speaker.model)
        return speaker

    def delete(self, name: str) -> None:
        """With whatever an enrolment that was killed has left of anyone."""
        if (self.folder / "speakers").is_dir():
            with self._locked():
                self.prompt_path(name).unlink(missing_ok=True)
        self.path(name, enrolled=True).unlink()

    def calibration(self) -> Calibration | None:
        if not self._calibration.exists():
            return None
        calibration = model_files.load(self._calibration, Calibration, CPU)
        self._check_belongs(f"{self.folder} was calibrated", calibration.model)
        return calibration

    def keep_calibration(self, calibration: Calibration) -> None:
        with self.writing():
            model_files.save(self._calibration, calibration)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One writer at a time. Voices are personal data, so only their owner may read them."""
        for folder in (self.folder, self.folder / "speakers"):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        with self._locked():
            self._check_copy(self.model)
            if not self._copy.exists():
                model_files.save(self._copy, self.model)
            yield

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with locked(self._copy):
            for pattern in _UNFINISHED:
                for abandoned in (self.folder / "speakers").glob(pattern):
                    abandoned.unlink()
            yield

    def _check_belongs(self, what: str, identity: str) -> None:
        if identity != self.model.identity:
            raise InputError(f"{what} with the model {identity}, not {self.model.identity}")

    def _check_copy(self, model: Model) -> None:
        if self._copy.exists() and (kept := model_files.identity_of(self._copy)) != model.identity:
            raise InputError(
                f"{self.folder} belongs to the model {kept}, not {model.identity} ({self._given})"
            )


def _is_name(name: str) -> bool:
    """Letters, their marks and digits of any script, and punctuation that is safe in a path."""
    return (
        0 < len(name) <= _LONGEST_NAME
        and (name[0].isalnum() or name[0] == "_")
        and name[-1] not in " ."
        and all(c in _PUNCTUATION + _JOINERS or unicodedata.category(c)[0] in "LMN" for c in name)
    )
