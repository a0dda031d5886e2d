"""The HMMs of all phones, for a batch of speakers."""

from math import inf
from typing import Self

import torch
from torch import Tensor

from spkver import kernels
from spkver.errors import InputError
from spkver.kernels.checks import check_mixtures
from spkver.models.gmm import Gmm
from spkver.models.parameters import Array
from spkver.serialization import storable


@storable
class HmmSet(Gmm):
    """A mixture and a self-loop for each state of each phone. A graph strings them together.

    A new set is float32, and has all four axes.
    """

    log_stay: Tensor  # [speakers, pdfs]
    occupancy: Tensor  # [1, pdfs], frames of the background speech

    def __init__(
        self,
        log_weights: Tensor,
        means: Tensor,
        variances: Tensor,
        log_stay: Tensor,
        occupancy: Tensor,
    ) -> None:
        super().__init__(log_weights, means.float(), variances)
        self._keep(log_stay=log_stay, occupancy=occupancy)

    @property
    def sizes(self) -> Tensor:
        """The number of Gaussians in each of the first speaker's mixtures, [pdfs]."""
        return self.log_weights[0].isfinite().sum(1)

    @property
    def gaussian_occupancy(self) -> Tensor:
        """Frames of the background speech for each Gaussian, [pdfs, mixtures]."""
        return self.occupancy[0, :, None] * self.log_weights[0].exp()

    def of_pdfs(self, pdfs: Tensor) -> Self:
        """A model of copies of these pdfs."""
        return self.replace(**{name: tensor[:, pdfs] for name, tensor in self._tensors().items()})


@storable
class TransformedHmmSet(HmmSet):
    """The Gaussians of each class see a speaker's frames through a matrix `[b A]`, as `A x + b`."""

    matrices: Tensor  # [speakers, classes, dim, dim + 1]
    classes: Tensor  # [1, pdfs, mixtures]

    def __init__(
        self,
        log_weights: Tensor,
        means: Tensor,
        variances: Tensor,
        log_stay: Tensor,
        occupancy: Tensor,
        matrices: Tensor,
        classes: Tensor,
    ) -> None:
        super().__init__(log_weights, means, variances, log_stay, occupancy)
        self._keep(matrices=matrices, classes=classes)

    def forward(self, frames: Array) -> Tensor:
        frames = self.checked(frames)
        features, pdfs = frames.flatten(0, -2), self.means.shape[1]
        runs = kernels.dense_runs(self.speakers, pdfs, len(features), features.device)
        table = self.log_likelihoods(features, runs).view(self.speakers, pdfs, *frames.shape[:-1])
        return table.movedim(1, -1)

    def log_likelihoods(self, features: Tensor, runs: kernels.Runs) -> Tensor:
        check_mixtures(super().gaussians(), features := features.to(self.means.dtype), runs)
        speakers, row = (runs.speakers % self.speakers).unique(return_inverse=True)
        by_row = runs._replace(frames=runs.frames + row * len(features))
        return self.log_likelihoods_by_row(features.expand(len(speakers), -1, -1), speakers, by_row)

    def log_likelihoods_by_row(self, rows: Tensor, speakers: Tensor, runs: kernels.Runs) -> Tensor:
        """Of runs of `rows` [batch, frames, dim] laid end to end, each row one of `speakers`'."""
        gaussians, total = super().gaussians(), self.means.new_full((runs.cells,), -inf)
        for index, matrices in enumerate(self.matrices.unbind(1)):
            bias, linear = matrices[speakers, None, :, 0], matrices[speakers, :, 1:]
            log_peaks = gaussians.log_peaks + matrices[..., 1:].slogdet().logabsdet[:, None, None]
            of_class = gaussians._replace(log_peaks=log_peaks.where(self.classes == index, -inf))
            features = torch.baddbmm(bias, rows.to(linear), linear.mT).flatten(0, 1)
            total = total.logaddexp(kernels.log_likelihoods(of_class, features, runs))
        return total

    def gaussians(self) -> kernels.Gaussians:
        raise InputError("a model that transforms the frames can score them, but not learn more")
