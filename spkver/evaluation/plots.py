"""Error curves and heat maps as PNG pictures."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from torch import Tensor

from spkver.evaluation.metrics import Roc

_DET_PERCENTS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 40, 60)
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


def heat_picture(
    panels: Sequence[Panel], rows: Scale, columns: Scale, measure: str, footnote: str = ""
) -> bytes:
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
    return png(figure)


def det_picture(curves: Mapping[str, Roc], title: str = "", notes: Sequence[str] = ()) -> bytes:
    """False rejects against false accepts, on probit axes, with each curve's EER marked.

    Any `notes` follow the curves' names in the legend, which then stands beside the plot.
    """
    axes = _axes(title, "False rejects (%)")
    ticks = _probit(torch.tensor(_DET_PERCENTS) / 100)
    axes.plot(ticks, ticks, color="0.8", linewidth=0.8)
    for index, roc in enumerate(curves.values()):
        false_accepts, misses = _corners(roc)
        axes.plot(_probit(false_accepts), _probit(misses), **_style(index), gid="curve")
        equal = _probit(roc.equal_error_rate().cpu()).clamp(ticks[0], ticks[-1])
        axes.plot(equal, equal, "o", color=_style(index)["color"], markersize=4, clip_on=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{percent:g}" for percent in _DET_PERCENTS])
    axes.set(xlim=ticks[[0, -1]].tolist(), ylim=ticks[[0, -1]].tolist())
    return _with_legend(axes, curves, "best", notes)


def roc_picture(curves: Mapping[str, Roc], title: str = "") -> bytes:
    """True accepts against false accepts, on linear axes."""
    axes = _axes(title, "True accepts (%)")
    for index, roc in enumerate(curves.values()):
        false_accepts, misses = _corners(roc)
        axes.plot(100 * false_accepts, 100 * (1 - misses), **_style(index), gid="curve")
    axes.set(xlim=(-1, 100), ylim=(0, 101))
    return _with_legend(axes, curves, "lower right")


def _probit(shares: Tensor) -> Tensor:
    return torch.special.ndtri(shares.double().clamp(1e-9, 1 - 1e-9))


def _corners(roc: Roc) -> tuple[Tensor, Tensor]:
    """The curve without the points inside its level and upright stretches."""
    points = torch.stack([roc.false_accepts, roc.misses]).cpu()
    keep = points.new_ones(points.shape[1], dtype=torch.bool)
    keep[1:-1] = (points[:, :-2] != points[:, 2:]).all(0)
    return points[0, keep], points[1, keep]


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
) -> bytes:
    lines = [line for line in axes.lines if line.get_gid() == "curve"]
    labels = [f"{name}: EER {100 * roc.equal_error_rate():.2f}%" for name, roc in curves.items()]
    if notes:
        labels, corner = list(map("{} {}".format, labels, notes)), "upper left"
    beside = (1, 1) if notes else None
    for text in axes.legend(lines, labels, loc=corner, bbox_to_anchor=beside, fontsize=8).texts:
        text.set_parse_math(False)
    return png(axes.figure, bbox_inches="tight" if notes else None)


def png(figure: Any, **options: Any) -> bytes:
    figure.savefig(picture := BytesIO(), format="png", pil_kwargs={"compress_level": 3}, **options)
    return picture.getvalue()
