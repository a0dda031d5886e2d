"""A sweep's cells laid out by two of its settings, as tables and figures."""

from collections.abc import Iterator, Sequence
from math import isnan, nan, prod

from matplotlib.figure import Figure

from spkver.errors import InputError
from spkver.evaluation.plots import Panel, Scale, Series, det_figure, heat_figure, line_figure
from spkver.studies.labels import METRICS, label_of
from spkver.studies.sweep import Cell, axes_of, natural, varying

_CURVES = 10  # in one figure, each with a colour of its own
_SHORT, _IGNORED = "†", "‡"
_MEANINGS = {_SHORT: "fewer Gaussians or classes than asked", _IGNORED: "a setting does not apply"}

Grid = dict[tuple[str, str], Cell]
"""By row and column."""


class Pivot:
    """The first axis runs across, the second down, and the rest make pages.

    With one axis, or with cells that fill little of their grid, each cell gets a row.
    """

    def __init__(
        self, cells: Sequence[Cell], metric: str, x: str | None = None, by: str | None = None
    ) -> None:
        self.metric, self.measure, axes = metric, METRICS[metric], _ordered(cells, x, by)
        full = prod(len({cell.at([axis]) for cell in cells}) for axis in axes)
        listed = len(axes) == 1 or (2 * len(cells) <= full and not (x or by))
        self.across, self.down, rest = ([], axes, []) if listed else (axes[:1], axes[1:2], axes[2:])
        self.pages: dict[str, Grid] = {}
        for cell in sorted(cells, key=lambda cell: [*map(natural, cell.at(rest))]):
            place = ", ".join(cell.at(self.down)), ", ".join(cell.at(self.across))
            self.pages.setdefault(_named(cell, rest), {})[place] = cell
        places = [place for grid in self.pages.values() for place in grid]
        self.rows, self.columns = (
            Scale(", ".join(map(label_of, names)), sorted({p[side] for p in places}, key=natural))
            for side, names in enumerate((self.down, self.across))
        )

    def table(self, grid: Grid, readable: bool = False) -> list[list[str]]:
        """Headed by the settings as they are typed, or else by `readable` names."""
        heading = f"{self.columns.name}: " if readable else f"{''.join(self.across)}="
        head = (
            [heading + value for value in self.columns.labels]
            if self.across
            else [self.measure.name]
        )
        lines = zip(self.rows.labels, self._lines(grid), strict=True)
        corner = self.rows.name if readable else ", ".join(self.down)
        return [[corner, *head], *([row, *map(self._text, line)] for row, line in lines)]

    def notes(self, grid: Grid) -> list[list[str]]:
        """Each marked cell, and what it got."""
        cells = [cell for line in self._lines(grid) for cell in line if cell and cell.notes]
        axes = self.across + self.down
        return [[f"{_marks(cell)} {_named(cell, axes)}", "; ".join(cell.notes)] for cell in cells]

    def figures(self) -> Iterator[tuple[str, Figure]]:
        """By the stems of their files."""
        for number, (title, grid) in enumerate(self.pages.items(), 1):
            if len(grid) > 1:
                yield f"report-line-{number}", self._line_figure(title, grid)
        panels = [
            Panel(
                title,
                [[*map(self._value, line)] for line in self._lines(grid)],
                [[self._text(c).replace(" (", "\n(") for c in line] for line in self._lines(grid)],
            )
            for title, grid in self.pages.items()
        ]
        used = "".join(_marks(cell) for grid in self.pages.values() for cell in grid.values())
        legend = "\n".join(
            f"{mark} {meaning}" for mark, meaning in _MEANINGS.items() if mark in used
        )
        heat = heat_figure(panels, self.rows, self.columns, self.measure.label, legend)
        yield f"report-{self.metric}", heat
        for number, (title, cells) in enumerate(self._overlays(), 1):
            shown = [a for a in self.across + self.down if a in varying(cells)] or self.down
            curves = {_labelled(cell, shown): cell.result.roc for cell in cells}
            notes = [
                "; ".join(["({:.1f} to {:.1f})".format(*c.interval("eer")), *c.notes])
                for c in cells
            ]
            yield f"report-det-{number}", det_figure(curves, title, notes)

    def _line_figure(self, title: str, grid: Grid) -> Figure:
        def series(name: str, cells: list[Cell | None]) -> Series:
            lows, highs = zip(*map(self._interval, cells), strict=True)
            return Series(name, [*map(self._value, cells)], lows, highs)

        lines, label = self._lines(grid), self.measure.label
        if not self.across:
            return line_figure([series("", [cell for (cell,) in lines])], self.rows, label, title)
        names = (f"{self.rows.name}: {row}" for row in self.rows.labels)
        return line_figure([*map(series, names, lines)], self.columns, label, title)

    def _value(self, cell: Cell | None) -> float:
        return cell.measures.get(self.metric, nan) if cell else nan

    def _interval(self, cell: Cell | None) -> tuple[float, float]:
        return cell.interval(self.metric) if cell and not cell.error else (nan, nan)

    def _text(self, cell: Cell | None) -> str:
        if cell is None or cell.error:
            return "failed" if cell else "not run"
        (low, high), decimals = self._interval(cell), self.measure.decimals
        interval = "" if isnan(low) else f" ({low:.{decimals - 1}f} to {high:.{decimals - 1}f})"
        return f"{self._value(cell):.{decimals}f}{interval} {_marks(cell)}".strip()

    def _lines(self, grid: Grid) -> list[list[Cell | None]]:
        return [[grid.get((row, c)) for c in self.columns.labels] for row in self.rows.labels]

    def _overlays(self) -> Iterator[tuple[str, list[Cell]]]:
        """The finished cells of each page, or of each row where a page has too many."""
        for title, grid in self.pages.items():
            groups: dict[str, list[Cell]] = {}
            for cell in (cell for line in self._lines(grid) for cell in line):
                if cell and not cell.error:
                    row = _labelled(cell, self.down) if self.across and len(grid) > _CURVES else ""
                    groups.setdefault(", ".join(filter(None, (title, row))), []).append(cell)
            for name, cells in groups.items():
                for first in range(0, len(cells), _CURVES):
                    yield name, cells[first : first + _CURVES]


def _ordered(cells: Sequence[Cell], x: str | None, by: str | None) -> list[str]:
    axes = axes_of(cells) or ["system"]
    for name in filter(None, (x, by)):
        if name not in axes or x == by:
            raise InputError(f"{name} cannot be an axis: choose among {', '.join(axes)}, each once")
    others = [axis for axis in axes if axis not in (x, by)]
    first = [x] if x else others[:1]
    return list(dict.fromkeys([*first, *filter(None, [by]), *others]))


def _named(cell: Cell, axes: Sequence[str]) -> str:
    return ", ".join(map("{}={}".format, axes, cell.at(axes)))


def _labelled(cell: Cell, axes: Sequence[str]) -> str:
    return ", ".join(map("{} {}".format, map(label_of, axes), cell.at(axes)))


def _marks(cell: Cell) -> str:
    if cell.error:
        return ""
    return _SHORT * bool(cell.result.shortages) + _IGNORED * bool(cell.result.ignored)
