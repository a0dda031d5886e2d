"""Error curves as PNG pictures."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from spkver.evaluation.metrics import Roc

_DET_PERCENTS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 40, 60)
_LINE_STYLES = ("-", "--", ":", "-.")


def det_picture(curves: Mapping[str, Roc], title: str = "") -> bytes:
    """False rejects against false accepts, on probit axes, with each curve's EER marked."""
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
    axes.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]])
    return _with_legend(axes, curves, "upper right")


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
    axes.set_title(title, fontsize=11, parse_math=False)
    axes.grid(color="0.92")
    return axes


def _with_legend(axes: Axes, curves: Mapping[str, Roc], corner: Any) -> bytes:
    lines = [line for line in axes.lines if line.get_gid() == "curve"]
    labels = [f"{name}: EER {100 * roc.equal_error_rate():.2f}%" for name, roc in curves.items()]
    for text in axes.legend(lines, labels, loc=corner, fontsize=8).get_texts():
        text.set_parse_math(False)
    return png(axes.figure)


def png(figure: Any) -> bytes:
    figure.savefig(picture := BytesIO(), format="png", pil_kwargs={"compress_level": 3})
    return picture.getvalue()
