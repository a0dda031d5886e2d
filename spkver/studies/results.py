"""Finished runs, read back from their folders."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import floor
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from spkver.errors import InputError
from spkver.evaluation.confidence import Key
from spkver.evaluation.metrics import Roc
from spkver.tables import read_text

RESULTS = "results.json"
_FIELDS = {"scores.txt": 3, "key.txt": 5}  # a prompt may follow a score


def read_record(path: Path, *needed: str) -> dict[str, Any]:
    with suppress(json.JSONDecodeError):
        record = json.loads(read_text(path))
        if isinstance(record, dict) and record.keys() >= set(needed):
            return record
        if isinstance(record, dict) and "unlabelled" in record.get("trials", ()):
            raise InputError(f"{path}: its trials have no labels; see spkver metrics")
    raise InputError(f"{path}: damaged, or not written by spkver")


@dataclass(frozen=True)
class Result:
    """One run, or several whose trials are pooled."""

    folders: Sequence[Path]

    @cached_property
    def figures(self) -> list[dict[str, Any]]:
        return [read_record(folder / RESULTS, "eer_interval", "config") for folder in self.folders]

    @cached_property
    def scores(self) -> Tensor:
        return torch.tensor(
            [float(row[2]) for row in self._rows("scores.txt")], dtype=torch.float64
        )

    @cached_property
    def key(self) -> Key:
        rows = self._rows("key.txt")
        return Key.of([row[2] == "target" for row in rows], [(row[3], row[4]) for row in rows])

    @property
    def trials(self) -> list[list[str]]:
        """Each one's model, utterance and label, and then the words of any prompt."""
        rows = zip(self._rows("key.txt"), self._rows("scores.txt"), strict=True)
        return [key[:3] + scored[3:] for key, scored in rows]

    @cached_property
    def shortages(self) -> list[str]:
        """Where the speech allowed less than was asked for, such as `3.2 of 8 classes`."""
        found = []
        if (gaussians := self._mean("gaussians")) < (asked := self._mean("gaussians_asked")):
            found.append(f"{100 * gaussians // asked:.0f}% of the Gaussians")
        if (classes := self._mean("classes")) < (asked := self._mean("classes_asked")):
            found.append(f"{floor(10 * classes) / 10:g} of {asked:g} class{'es' * (asked > 1)}")
        return found

    @property
    def ignored(self) -> list[str]:
        """The settings of its sweep that did not apply to it."""
        return self.figures[0].get("ignored_settings", [])

    @cached_property
    def roc(self) -> Roc:
        return Roc.of(self.scores, self.key.targets)

    def _mean(self, name: str) -> float:
        return fmean(figures.get(name, 0) for figures in self.figures)

    def _rows(self, name: str) -> list[list[str]]:
        rows = []
        for folder, figures in zip(self.folders, self.figures, strict=True):
            lines = [line.split() for line in read_text(folder / name).splitlines()]
            whole = all(len(row) >= _FIELDS[name] for row in lines)
            if not whole or len(lines) != sum(figures["trials"].values()):
                raise InputError(f"{folder / name}: not the trials that {RESULTS} counts")
            rows += lines
        return rows
