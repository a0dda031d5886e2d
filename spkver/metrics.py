"""Measuring, fusing and calibrating any system's scores.

Scores and labels may be NumPy arrays, tensors or lists. A label is 1 or true for a target.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spkver.errors import InputError
from spkver.evaluation import metrics
from spkver.evaluation.metrics import Cost, Roc
from spkver.files import write_bytes
from spkver.scoring.fusion import logistic_fusion
from spkver.settings.changes import one_of

COSTS = {
    "sre08": [Cost(0.01, 10)],
    "sre10": [Cost(0.001)],
    "sre16": [Cost(0.01), Cost(0.005)],
    "sre18": [Cost(0.01), Cost(0.005)],
    "sre21": [Cost(0.01), Cost(0.05)],
    "voxceleb": [Cost(0.01)],
    "voxsrc": [Cost(0.05)],
    "sdsv": [Cost(0.01, 10)],
}
"""By evaluation. Where there are two operating points, their costs are averaged."""


def eer(scores: ArrayLike, labels: ArrayLike) -> float:
    """In percent."""
    return 100 * float(Roc.of(*_checked(scores, labels)).equal_error_rate())


def min_dcf(scores: ArrayLike, labels: ArrayLike, cost: str | Cost = "sre08") -> float:
    return _min_dcf(Roc.of(*_checked(scores, labels)), cost)


def actual_dcf(scores: ArrayLike, labels: ArrayLike, cost: str | Cost = "sre08") -> float:
    """At Bayes's threshold, for scores that are natural-log likelihood ratios."""
    values, targets = _checked(scores, labels)

    def at(point: Cost) -> float:
        wrong = (values >= point.threshold) != targets
        return float(point.of(wrong[targets].double().mean(), wrong[~targets].double().mean()))

    return fmean(map(at, _points(cost)))


def cllr(scores: ArrayLike, labels: ArrayLike) -> float:
    return metrics.cllr(*_checked(scores, labels))


def min_cllr(scores: ArrayLike, labels: ArrayLike) -> float:
    return Roc.of(*_checked(scores, labels)).min_cllr()


def measure(
    scores: ArrayLike, labels: ArrayLike, cost: str | Cost = "sre08", det: Path | str | None = None
) -> dict[str, Any]:
    """All of those. `det` names a PNG, PDF or SVG file for the DET curve."""
    values, targets = _checked(scores, labels)
    roc, count = Roc.of(values, targets), int(targets.sum())
    if det:
        from spkver.evaluation.plots import det_figure, format_of, rendered  # slow

        write_bytes(Path(det), rendered(det_figure({"scores": roc}), format_of(Path(det))))
    return {
        "eer": 100 * float(roc.equal_error_rate()),
        "min_dcf": _min_dcf(roc, cost),
        "actual_dcf": actual_dcf(values, targets, cost),
        "cllr": metrics.cllr(values, targets),
        "min_cllr": roc.min_cllr(),
        "trials": {"target": count, "nontarget": len(targets) - count},
    }


def fit_fusion(scores: ArrayLike, labels: ArrayLike) -> Callable[[ArrayLike], np.ndarray]:
    """From development scores [trials, systems], a map of others to log-likelihood ratios.

    With one system, whose scores may be [trials], that is a calibration.
    """
    table = _columns(scores)
    if not table.isfinite().all():
        raise InputError("development scores must be finite numbers")
    fusion = logistic_fusion(table, _checked(table[:, 0], labels)[1])

    def fused(others: ArrayLike) -> np.ndarray:
        if (columns := _columns(others)).shape[1] != table.shape[1]:
            raise InputError(f"expected scores of {table.shape[1]} systems, not {columns.shape[1]}")
        return fusion(columns).numpy()

    return fused


def _min_dcf(roc: Roc, cost: str | Cost) -> float:
    return fmean(float(roc.min_dcf(*point)) for point in _points(cost))


def _points(cost: str | Cost) -> Sequence[Cost]:
    if isinstance(cost, str):
        one_of("cost", cost, tuple(COSTS))
        return COSTS[cost]
    point = Cost(*cost)
    if not (0 < point.prior < 1 and point.miss > 0 and point.false_accept > 0):
        raise InputError("a prior must lie between 0 and 1, and costs above 0")
    return [point]


def _tensor(values: ArrayLike) -> Tensor:
    return values.detach().cpu() if isinstance(values, Tensor) else torch.tensor(np.asarray(values))


def _columns(scores: ArrayLike) -> Tensor:
    table = _tensor(scores).double()
    return table.reshape(len(table), -1)


def _checked(scores: ArrayLike, labels: ArrayLike) -> tuple[Tensor, Tensor]:
    values, flags = _tensor(scores).double(), _tensor(labels)
    if values.ndim != 1 or values.shape != flags.shape:
        raise InputError(f"expected a label for each score: {[*values.shape]}, {[*flags.shape]}")
    targets = flags == 1
    if not (targets | (flags == 0)).all() or targets.all() or not targets.any():
        raise InputError("labels must be 1 for a target and 0 for a nontarget, with some of each")
    if values.isnan().any():
        raise InputError("a score is not a number")
    return values, targets
