"""The runs under a folder, and the settings that tell them apart."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from math import nan
from pathlib import Path
from typing import Any

from spkver.errors import InputError
from spkver.evaluation.confidence import cllr_interval, interval
from spkver.evaluation.metrics import Roc, summary
from spkver.files import FAILURE
from spkver.settings import Settings
from spkver.settings.presets import PART_GROUPS
from spkver.studies.results import RESULTS, Result, read_record
from spkver.systems.methods import Design

MEASURES = ("eer", "eer_low", "eer_high", "fr_at_1_fa", "min_dcf", "cllr", "min_cllr")
_INCIDENTAL = ("out", "cache.dir", "cache.max_gb", "config_dir", "logger")
_FOLDS = ("protocol", "protocol.dir", "protocol.name")


@dataclass(frozen=True)
class Cell:
    settings: dict[str, str]  # by dotted name
    result: Result
    error: str = ""

    def at(self, axes: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.settings.get(axis, "null") for axis in axes)

    @property
    def notes(self) -> list[str]:
        """Where it is not what its settings say."""
        if self.error:
            return []
        ignored = [f"{name} does not apply" for name in self.result.ignored]
        return [*(f"got {shortage}" for shortage in self.result.shortages), *ignored]

    def interval(self, measure: str) -> tuple[float, float]:
        """The 95% interval of one of its `measures`; NaN for one that has none."""
        if measure == "eer":
            return self.measures["eer_low"], self.measures["eer_high"]
        if measure not in self._intervals:
            self._intervals[measure] = _interval(self.result, measure)
        return self._intervals[measure]

    @cached_property
    def _intervals(self) -> dict[str, tuple[float, float]]:
        return {}

    @cached_property
    def measures(self) -> dict[str, float]:
        if self.error:
            return {}
        result = self.result
        figures, *others = result.figures
        if others:
            figures = {
                **summary(result.scores, result.key.targets),
                "eer_interval": interval(result.scores, result.key),
            }
        low, high = figures["eer_interval"]
        figures = figures | {"eer_low": low, "eer_high": high}
        return {name: float(figures[name]) for name in MEASURES}


def _interval(result: Result, measure: str) -> tuple[float, float]:
    if measure == "cllr":
        return cllr_interval(result.scores, result.key)
    if measure == "min_dcf":
        low, high = interval(result.scores, result.key, Roc.min_dcf)
        return low / 100, high / 100
    return (
        interval(result.scores, result.key, Roc.misses_at)
        if measure == "fr_at_1_fa"
        else (nan, nan)
    )


def read_cells(folder: Path, pool: bool = False) -> list[Cell]:
    """With `pool`, runs that differ only in their protocol make one cell."""
    found = sorted({path.parent for name in (RESULTS, FAILURE) for path in folder.rglob(name)})
    if not found:
        raise InputError(f"{folder}: no run has left a {RESULTS} or {FAILURE} there")
    cells = [_cell(run) for run in found]
    for name in varying(cells):
        _shorten_paths(cells, name)
    cells = _pooled(cells) if pool else cells
    if _distinct(cells, varying(cells)) < len(cells):
        for cell in cells:
            cell.settings["run"] = cell.result.folders[0].relative_to(folder).as_posix()
    axes = axes_of(cells)
    return sorted(cells, key=lambda cell: [natural(value) for value in cell.at(axes)])


def varying(cells: Sequence[Cell]) -> list[str]:
    names = dict.fromkeys(name for cell in cells for name in cell.settings)
    return [name for name in names if _distinct(cells, [name]) > 1]


def axes_of(cells: Sequence[Cell]) -> list[str]:
    """What was swept, and what else it takes to tell the cells apart. Other settings follow."""
    names = varying(cells)
    swept = dict.fromkeys(name for cell in cells for name in _swept(cell.result.folders[0]))
    axes = [name for name in swept if name in names] + [n for n in names if n not in swept]
    for name in reversed(names):
        rest = [axis for axis in axes if axis != name]
        if name not in swept and _distinct(cells, rest) == len(cells):
            axes = rest
    return axes


def natural(value: str) -> tuple[float, str]:
    """A key that sorts numbers by size, and before text."""
    with suppress(ValueError):
        return float(value), ""
    return float("inf"), re.sub(r"\d+", lambda number: number[0].zfill(12), value)


def _cell(folder: Path) -> Cell:
    """A failure outranks results, which are then those of an earlier attempt."""
    result, error = Result([folder]), ""
    if (folder / FAILURE).exists():
        record = read_record(folder / FAILURE, "error", "config")
        config, error = record["config"], record["error"]
        with suppress(InputError):  # fill in defaults as a finished run does, if they are valid
            config = asdict(Design.of(Settings().updated(config)).settings)
    else:
        config = result.figures[0]["config"]
    presets = {
        name: value
        for name, value in _swept(folder).items()
        if "." not in name or name.partition(".")[0] in PART_GROUPS  # or an option in a recipe
    }
    settings_by_name = presets | _flat(config | {"recipes": json.dumps(config.get("recipes"))})
    return Cell({k: v for k, v in settings_by_name.items() if k not in _INCIDENTAL}, result, error)


def _swept(folder: Path) -> dict[str, str]:
    """From the name that a sweep gives to a cell's folder."""
    return dict(re.findall(r"(?:^|,)\+*([\w.]+)=([^,]*)", folder.name))


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in config.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{name}.")
        elif isinstance(value, float) or value == "Infinity":
            flat[prefix + name] = f"{float(value):.10g}"
        else:
            flat[prefix + name] = value if isinstance(value, str) else json.dumps(value)
    return flat


def _shorten_paths(cells: Sequence[Cell], name: str) -> None:
    parts = [cell.at([name])[0].replace(os.sep, "/").split("/") for cell in cells]
    while all(len(path) > 1 and path[0] == parts[0][0] for path in parts):
        parts = [path[1:] for path in parts]
    for cell, path in zip(cells, parts, strict=True):
        cell.settings[name] = "/".join(path)


def _distinct(cells: Sequence[Cell], axes: Sequence[str]) -> int:
    return len({cell.at(axes) for cell in cells})


def _pooled(cells: Sequence[Cell]) -> list[Cell]:
    axes, folds = [name for name in varying(cells) if name not in _FOLDS], _distinct(cells, _FOLDS)
    groups: dict[tuple[str, ...], list[Cell]] = {}
    for cell in cells:
        groups.setdefault(cell.at(axes), []).append(cell)
    pooled = []
    for group in groups.values():
        folders = [cell.result.folders[0] for cell in group]
        if _distinct(group, _FOLDS) < len(group):
            raise InputError(f"{folders[0]}: another run repeats it, so the folds cannot be pooled")
        errors = [cell.error for cell in group if cell.error]
        errors += [f"only {len(group)} of {folds} folds were run"] * (len(group) < folds)
        settings = {k: v for k, v in group[0].settings.items() if k not in _FOLDS}
        pooled.append(Cell(settings, Result(folders), errors[0] if errors else ""))
    return pooled
