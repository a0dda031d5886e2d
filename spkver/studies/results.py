"""Finished runs, read back from their folders."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spkver.errors import InputError
from spkver.evaluation.confidence import Key
from spkver.evaluation.metrics import Roc
from spkver.tables import read_text

RESULTS = "results.json"
_FIELDS = {"scores.txt": 3, "key.txt": 5}


def read_record(path: Path, *needed: str) -> dict[str, Any]:
    with suppress(json.JSONDecodeError):
        record = json.loads(read_text(path))
        if isinstance(record, dict) and record.keys() >= set(needed):
            return record
    raise InputError(f"{path}: damaged, or not written by spkver")


@dataclass(frozen=True)
class Result:
    """One run, or several whose trials are pooled."""

    folders: Sequence[Path]

    @cached_property
    def figures(self) -> list[dict[str, Any]]:
        return [read_record(own / RESULTS, "eer_interval", "config") for own in self.folders]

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
        return [row[:3] for row in self._rows("key.txt")]

    @cached_property
    def roc(self) -> Roc:
        return Roc.of(self.scores, self.key.targets)

    def _rows(self, name: str) -> list[list[str]]:
        rows = []
        for folder, figures in zip(self.folders, self.figures, strict=True):
            own = [line.split() for line in read_text(folder / name).splitlines()]
            if list(map(len, own)) != [_FIELDS[name]] * sum(figures["trials"].values()):
                raise InputError(f"{folder / name}: not the trials that {RESULTS} counts")
            rows += own
        return rows
