"""A sweep as tables and pictures, and the comparison of two runs."""

from collections.abc import Iterator, Sequence
from math import nan, prod
from pathlib import Path

import torch

from spkver.errors import InputError
from spkver.evaluation.confidence import Difference, compare
from spkver.evaluation.plots import Panel, Scale, det_picture, heat_picture
from spkver.files import write_bytes, write_text
from spkver.studies.markup import as_csv, as_latex, as_markdown, markdown
from spkver.studies.results import Result
from spkver.studies.sweep import MEASURES, Cell, axes_of, natural, read_cells, varying

_CURVES = 10  # in one picture, each with a colour of its own
_INTERVAL = "({eer_low:.1f} to {eer_high:.1f})"
_CAPTION = "EER in percent, with its 95% interval from resampling speakers."
_SHORT, _IGNORED = "†", "‡"
_MEANINGS = {_SHORT: "fewer Gaussians or classes than asked", _IGNORED: "a setting does not apply"}


def report(folder: str | Path, out: str | Path | None = None, pool: bool = False) -> str:
    """Write the report of the runs under `folder`, by default to its `report`; return the page."""
    cells, out = read_cells(Path(folder), pool), Path(out or Path(folder, "report"))
    pivot = _Pivot(cells)
    pictures = dict(pivot.pictures()) if any(cell.measures for cell in cells) else {}
    for stale in [*out.glob("report-det-*.png"), out / "report-eer.png"]:
        stale.unlink(missing_ok=True)
    for name, picture in pictures.items():
        write_bytes(out / name, picture)
    write_text(out / "report.csv", as_csv(_tidy(cells)))

    tables, latex = ["# Results", _CAPTION], [f"% {_CAPTION}\n"]
    for title, grid in pivot.pages.items():
        table = pivot.table(grid)
        tables += [f"## {markdown(title)}"] * bool(title) + [as_markdown(table).rstrip()]
        notes = pivot.notes(grid)
        tables += [as_markdown(notes).rstrip()] if notes else []
        comment = f"% {' '.join(title.split())}\n" * bool(title)
        latex.append(comment + as_latex(table) + (f"\n{as_latex(notes)}" if notes else ""))
    if failures := [[cell.result.folders[0].name, cell.error] for cell in cells if cell.error]:
        tables += ["## Failed", as_markdown([["run", "cause"], *failures]).rstrip()]
    page = "\n\n".join(tables) + "\n"
    write_text(out / "report.md", page + "".join(f"\n![{name}]({name})\n" for name in pictures))
    write_text(out / "report.tex", "\n".join(latex))
    return page


def paired(first: str | Path, second: str | Path, pool: bool = False) -> Difference:
    """The EER of the run in `first`, less that of the run in `second`, on the same trials."""
    ours, theirs = (_only_result(Path(folder), pool) for folder in (first, second))
    trials, others = ours.trials, theirs.trials
    if sorted(trials) != sorted(others):
        raise InputError(f"{first} and {second} scored different trials, so they cannot be paired")
    order, other_order = (
        sorted(range(len(listed)), key=listed.__getitem__) for listed in (trials, others)
    )
    scores = torch.empty_like(ours.scores)
    scores[order] = theirs.scores[other_order]
    return compare(ours.scores, scores, ours.key)


def _only_result(folder: Path, pool: bool) -> Result:
    cell, *others = read_cells(folder, pool)
    if others:
        raise InputError(f"{folder} holds {len(others) + 1} runs; name the folder of one")
    if cell.error:
        raise InputError(f"{folder} failed: {cell.error}")
    return cell.result


def _tidy(cells: Sequence[Cell]) -> list[list]:
    names = list(dict.fromkeys([*axes_of(cells), *varying(cells)]))
    rows = [
        [
            *cell.at(names),
            "failed" if cell.error else "finished",
            *(round(cell.measures[name], 4) if cell.measures else "" for name in MEASURES),
            "; ".join(cell.notes),
            cell.error,
            ";".join(map(str, cell.result.folders)),
        ]
        for cell in cells
    ]
    return [[*names, "status", *MEASURES, "note", "error", "folder"], *rows]


_Grid = dict[tuple[str, str], Cell]  # by row and column


class _Pivot:
    """The first axis runs across, the second down, and the rest make pages.

    With one axis, or with cells that fill little of their grid, each cell gets a row.
    """

    def __init__(self, cells: Sequence[Cell]) -> None:
        axes = axes_of(cells) or ["system"]
        full = prod(len({cell.at([axis]) for cell in cells}) for axis in axes)
        listed = len(axes) == 1 or 2 * len(cells) <= full
        self.across, self.down, rest = ([], axes, []) if listed else (axes[:1], axes[1:2], axes[2:])
        self.pages: dict[str, _Grid] = {}
        for cell in sorted(cells, key=lambda cell: [natural(value) for value in cell.at(rest)]):
            place = ", ".join(cell.at(self.down)), ", ".join(cell.at(self.across)) or "EER"
            self.pages.setdefault(_named(cell, rest), {})[place] = cell
        places = [place for grid in self.pages.values() for place in grid]
        self.rows, self.columns = (
            Scale(", ".join(axes), sorted({place[side] for place in places}, key=natural))
            for side, axes in enumerate((self.down, self.across))
        )

    def table(self, grid: _Grid) -> list[list[str]]:
        head = [
            f"{self.columns.name}={label}" if self.across else label
            for label in self.columns.labels
        ]
        lines = zip(self.rows.labels, self._lines(grid), strict=True)
        return [[self.rows.name, *head], *([row, *map(_text, line)] for row, line in lines)]

    def notes(self, grid: _Grid) -> list[list[str]]:
        """What each marked cell got, as a table; empty if none is marked."""
        cells = [cell for line in self._lines(grid) for cell in line if cell and cell.notes]
        axes = self.across + self.down
        rows = [[f"{_marks(cell)} {_named(cell, axes)}", "; ".join(cell.notes)] for cell in cells]
        return [["marked cell", "why"], *rows] if rows else []

    def pictures(self) -> Iterator[tuple[str, bytes]]:
        panels = [
            Panel(
                title,
                [
                    [c.measures.get("eer", nan) if c else nan for c in line]
                    for line in self._lines(grid)
                ],
                [[_text(c).replace(" (", "\n(") for c in line] for line in self._lines(grid)],
            )
            for title, grid in self.pages.items()
        ]
        legend = _legend([cell for grid in self.pages.values() for cell in grid.values()])
        yield "report-eer.png", heat_picture(panels, self.rows, self.columns, "EER (%)", legend)
        for number, (title, cells) in enumerate(self._overlays(), 1):
            axes = varying(cells)
            shown = [axis for axis in self.across + self.down if axis in axes] or self.down
            curves = {_named(cell, shown, short=True): cell.result.roc for cell in cells}
            notes = ["; ".join([_INTERVAL.format(**cell.measures), *cell.notes]) for cell in cells]
            yield f"report-det-{number}.png", det_picture(curves, title, notes)

    def _lines(self, grid: _Grid) -> list[list[Cell | None]]:
        return [
            [grid.get((row, column)) for column in self.columns.labels] for row in self.rows.labels
        ]

    def _overlays(self) -> Iterator[tuple[str, list[Cell]]]:
        """The finished cells of each page, or of each row where a page has too many."""
        for title, grid in self.pages.items():
            groups: dict[str, list[Cell]] = {}
            for cell in (cell for line in self._lines(grid) for cell in line):
                if cell and not cell.error:
                    row = _named(cell, self.down) if self.across and len(grid) > _CURVES else ""
                    groups.setdefault(", ".join(filter(None, (title, row))), []).append(cell)
            for name, cells in groups.items():
                for first in range(0, len(cells), _CURVES):
                    yield name, cells[first : first + _CURVES]


def _named(cell: Cell, axes: Sequence[str], short: bool = False) -> str:
    names = [axis.rpartition(".")[2] if short else axis for axis in axes]
    return ", ".join(map("{}={}".format, names, cell.at(axes)))


def _text(cell: Cell | None) -> str:
    if cell is None or cell.error:
        return "failed" if cell else "not run"
    return f"{cell.measures['eer']:.2f} {_INTERVAL.format(**cell.measures)} {_marks(cell)}".strip()


def _marks(cell: Cell) -> str:
    if cell.error:
        return ""
    return _SHORT * bool(cell.result.shortages) + _IGNORED * bool(cell.result.ignored)


def _legend(cells: Sequence[Cell]) -> str:
    used = "".join(map(_marks, cells))
    return "\n".join(f"{mark} {meaning}" for mark, meaning in _MEANINGS.items() if mark in used)
