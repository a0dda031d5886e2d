"""Error curves and heat maps as figures, and those as PNG, PDF or SVG."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn.functional import pad

from spkver.errors import InputError
from spkver.evaluation.metrics import Roc

FORMATS = ("png", "pdf", "svg")
_DET_PERCENTS = (0.001, 0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 90, 98)
_MOST_POINTS = 2000  # of a curve
_LINE_STYLES = ("-", "--", ":", "-.")


class Panel(NamedTuple):
    """One grid of a heat map."""

    title: str
    values: Sequence[Sequence[float]]  # NaN where there is none
    texts: Sequence[Sequence[str]]


class Scale(NamedTuple):
    """One side of a heat map."""

    name: str
    labels: Sequence[str]


class Series(NamedTuple):
    """A measure at each value of a setting; NaN where there is none."""

    name: str
    values: Sequence[float]
    lows: Sequence[float]
    highs: Sequence[float]


def line_figure(lines: Sequence[Series], across: Scale, measure: str, title: str = "") -> Figure:
    """With a bar for each interval. Numbers lie to scale, a log scale if they span tenfold."""
    figure = Figure(figsize=(6, 4), dpi=110, layout="constrained")
    axes, count = figure.add_subplot(), len(across.labels)
    try:
        places = np.array(across.labels, float)
    except ValueError:
        places = np.full(count, np.nan)
    if not (numeric := np.isfinite(places).all()):
        places = np.arange(count)
    elif 0 < 10 * places.min() <= places.max():
        places = np.log(places)
    gap = np.diff(np.sort(places)).min() if count > 1 else 1
    for index, (name, values, lows, highs) in enumerate(lines):
        shifted = places + gap * 0.3 * (index - (len(lines) - 1) / 2) / len(lines)  # bars apart
        style: dict[str, Any] = _style(index) | ({} if numeric else {"linestyle": "none"})
        axes.vlines(shifted, lows, highs, style["color"], linewidth=1, alpha=0.6)
        axes.plot(shifted, values, marker="o", markersize=4, label=name, **style)
    crowded = sum(map(len, across.labels)) > 50
    slant: dict[str, Any] = {"rotation": 25, "ha": "right"} if crowded else {}
    axes.set_xticks(places, across.labels, parse_math=False, **slant)
    axes.set_xlabel(across.name, parse_math=False)
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set(ylabel=measure, ylim=(0, None))
    axes.grid(axis="y", color="0.92")
    for text in axes.legend(fontsize=8).texts if len(lines) > 1 else ():
        text.set_parse_math(False)
    return figure


def heat_figure(
    panels: Sequence[Panel], rows: Scale, columns: Scale, measure: str, footnote: str = ""
) -> Figure:
    """Grids on one colour scale, each cell with its text."""
    width = len(columns.labels) * max(1.3, 0.085 * max(map(len, columns.labels)))
    width = max(width + 0.6 + 0.08 * max(map(len, rows.labels)), 0.085 * len(panels[0].title))
    across = max(1, min(len(panels), int(14 // width)))
    down = -(-len(panels) // across)
    size = (across * width + 1, down * (0.6 * len(rows.labels) + 1) + 0.4 * bool(footnote))
    figure = Figure(figsize=size, dpi=110, layout="constrained")
    values = np.array([panel.values for panel in panels])
    shades = Normalize()
    shades.autoscale(values[np.isfinite(values)])
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(down, across, index + 1, facecolor="0.88")
        image = axes.imshow(values[index], cmap="YlGnBu", norm=shades, aspect="auto")
        for row, texts in enumerate(panel.texts):
            for column, text in enumerate(texts):
                colour = "white" if shades(panel.values[row][column]) > 0.55 else "black"
                axes.text(column, row, text, color=colour, ha="center", va="center", fontsize=9)
        for axis, scale in ((axes.yaxis, rows), (axes.xaxis, columns)):
            axis.set_ticks(range(len(scale.labels)), scale.labels, parse_math=False)
            axis.set_label_text(scale.name)
        axes.tick_params(length=0)
        axes.set_title(panel.title, fontsize=10, parse_math=False)
    figure.colorbar(image, ax=figure.axes, label=measure, aspect=6 * size[1], pad=0.02)
    if footnote:
        figure.supxlabel(footnote, fontsize=9)
    return figure


def det_figure(curves: Mapping[str, Roc], title: str = "", notes: Sequence[str] = ()) -> Figure:
    """False rejects against false accepts, on probit axes, with each curve's EER marked.

    Any `notes` follow the curves' names in the legend, which then stands beside the plot.
    """
    axes = _axes(title, "False rejects (%)")
    percents = _fitting_percents(list(curves.values()))
    ticks = _probit(torch.tensor(percents) / 100)
    axes.plot(ticks, ticks, color="0.8", linewidth=0.8)
    for index, roc in enumerate(curves.values()):
        false_accepts, misses = _corners(roc)
        axes.plot(_probit(false_accepts), _probit(misses), **_style(index), gid="curve")
        equal = _probit(roc.equal_error_rate().cpu()).clamp(ticks[0], ticks[-1])
        axes.plot(equal, equal, "o", color=_style(index)["color"], markersize=4, clip_on=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{percent:g}" for percent in percents])
    axes.set(xlim=ticks[[0, -1]].tolist(), ylim=ticks[[0, -1]].tolist())
    return _with_legend(axes, curves, "best", notes)


def roc_figure(curves: Mapping[str, Roc], title: str = "") -> Figure:
    """True accepts against false accepts, on linear axes."""
    axes = _axes(title, "True accepts (%)")
    for index, roc in enumerate(curves.values()):
        false_accepts, misses = _corners(roc)
        axes.plot(100 * false_accepts, 100 * (1 - misses), **_style(index), gid="curve")
    axes.set(xlim=(-1, 100), ylim=(0, 101))
    return _with_legend(axes, curves, "lower right")


def _fitting_percents(curves: Sequence[Roc]) -> list[float]:
    """Ticks from the rarest error that the trials can show, to well above the worst EER."""
    rates = [100 * float(roc.equal_error_rate()) for roc in curves]
    rarest = min(100 * float(roc.misses[roc.misses > 0].min()) for roc in curves)
    low, high = max(rarest, min(rates) / 30), min(98, max(5 * max(rates), 4 * rarest, 2))
    percents = np.array(_DET_PERCENTS)
    first = max(0, np.searchsorted(percents, min(low, 10), "right") - 1)
    return percents[first : np.searchsorted(percents, min(high, 30 + max(rates))) + 1].tolist()


def _probit(shares: Tensor) -> Tensor:
    return torch.special.ndtri(shares.double().clamp(1e-9, 1 - 1e-9))


def _corners(roc: Roc) -> tuple[Tensor, Tensor]:
    """The curve without the points inside its level and upright stretches."""
    points = torch.stack([roc.false_accepts, roc.misses]).cpu()
    keep = points.new_ones(points.shape[1], dtype=torch.bool)
    keep[1:-1] = (points[:, :-2] != points[:, 2:]).all(0)
    points = points[:, keep]
    if points.shape[1] > _MOST_POINTS:  # one for each small step on probit axes
        steps = (_probit(points[1]) - _probit(points[0])).mul(100).round()
        points = points[:, pad(steps.diff() != 0, (1, 0), value=True)]
    return points[0], points[1]


def _style(index: int) -> dict:
    return {"color": f"C{index % 10}", "linestyle": _LINE_STYLES[index // 10 % 4]}


def _axes(title: str, vertical: str) -> Axes:
    figure = Figure(figsize=(5.6, 5.6), dpi=110)
    axes = figure.add_axes((0.12, 0.1, 0.83, 0.83))
    axes.set(xlabel="False accepts (%)", ylabel=vertical)
    axes.set_title(title, fontsize=11 if len(title) < 60 else 8, parse_math=False, wrap=True)
    axes.grid(color="0.92")
    return axes


def _with_legend(
    axes: Axes, curves: Mapping[str, Roc], corner: Any, notes: Sequence[str] = ()
) -> Figure:
    lines = [line for line in axes.lines if line.get_gid() == "curve"]
    labels = [f"{name}: EER {100 * roc.equal_error_rate():.2f}%" for name, roc in curves.items()]
    if notes:
        labels, corner = list(map("{} {}".format, labels, notes)), "upper left"
    beside = (1, 1) if notes else None
    for text in axes.legend(lines, labels, loc=corner, bbox_to_anchor=beside, fontsize=8).texts:
        text.set_parse_math(False)
    return cast(Figure, axes.figure)


def rendered(figure: Figure, kind: str = "png") -> bytes:
    """In one of the `FORMATS`, with room for a legend that stands beside the plot."""
    legends = [legend for axes in figure.axes if (legend := axes.get_legend())]
    beside = any(legend.get_bbox_to_anchor().width == 0 for legend in legends)
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 1}} if kind == "png" else {}
    figure.savefig(
        file := BytesIO(), format=kind, bbox_inches="tight" if beside else None, **options
    )
    return file.getvalue()


def format_of(path: Path) -> str:
    if (kind := path.suffix[1:].lower()) not in FORMATS:
        raise InputError(f"{path}: a figure's name must end in .png, .pdf or .svg")
    return kind
