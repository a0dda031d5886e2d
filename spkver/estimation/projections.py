"""Principal components and linear discriminants, from the scatter of labelled vectors."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from spkver.errors import ShortOfDataError
from spkver.frontend.projections import Affine

_LEAST_SHARE = 1e-8  # of the largest variance: a direction with less holds only rounding
_RIDGE = 1e-4  # of the total variance, added to that within classes


class Scatter(NamedTuple):
    """Float64 sums."""

    counts: Tensor  # [classes]
    sums: Tensor  # [classes, dim]
    products: Tensor  # [dim, dim]

    @classmethod
    def of(cls, batches: Iterable[tuple[Tensor, Tensor]], classes: int) -> "Scatter":
        """From vectors [n, dim] and their classes [n]. Those of class -1 are left out."""
        total: list = [0, 0, 0]
        for vectors, labels in batches:
            vectors, labels = vectors[labels >= 0].double(), labels[labels >= 0]
            sums = vectors.new_zeros(classes, vectors.shape[1]).index_add_(0, labels, vectors)
            of_batch = labels.bincount(minlength=classes), sums, vectors.T @ vectors
            total = [a + b for a, b in zip(total, of_batch, strict=True)]
        if total[0].sum() <= total[0].count_nonzero():
            raise ShortOfDataError("too little of the background is usable to fit a projection")
        return cls(*total)

    @property
    def mean(self) -> Tensor:
        return self.sums.sum(0) / self.counts.sum()

    @property
    def covariance(self) -> Tensor:
        return self.products / self.counts.sum() - self.mean.outer(self.mean)

    @property
    def between(self) -> Tensor:
        """The covariance of the classes' means, each weighted by its count."""
        squares = self.sums.T @ (self.sums / self.counts.clamp(min=1)[:, None])
        return squares / self.counts.sum() - self.mean.outer(self.mean)

    @property
    def rank(self) -> int:
        variances = torch.linalg.eigvalsh(self.covariance)
        return int((variances > _LEAST_SHARE * variances[-1]).sum())


def principal_components(scatter: Scatter, dim: int) -> Affine:
    """The directions of most variance, each scaled to variance 1."""
    return Affine(scatter.mean, _whitening(scatter.covariance)[:, :dim])


def discriminants(scatter: Scatter, dim: int) -> tuple[Affine, Tensor]:
    """The directions that part the classes best, and the variance [dim] between classes in each.

    The variance within classes becomes 1.
    """
    total, between = scatter.covariance, scatter.between
    whitening = _whitening(total - between + _RIDGE * total.diagonal().diag())
    variances, axes = torch.linalg.eigh(whitening.T @ between @ whitening)
    return Affine(scatter.mean, whitening @ axes.flip(1)[:, :dim]), variances.flip(0)[:dim]


def speaker_classes(speakers: Sequence[str], purpose: str) -> list[int]:
    """A number for each phrase's speaker, or -1 if that is unknown."""
    numbers = {name: index for index, name in enumerate(sorted(set(speakers) - {""}))}
    if len(numbers) < 2:
        raise ShortOfDataError(f"{purpose} needs a background of two known speakers or more")
    return [numbers.get(name, -1) for name in speakers]


def _whitening(covariance: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(covariance)
    floor = max(_LEAST_SHARE * float(variances[-1]), 1e-20)
    return (axes / variances.clamp(min=floor).sqrt()).flip(1)
