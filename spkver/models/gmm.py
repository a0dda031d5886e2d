"""Gaussian mixtures for a batch of speakers."""

from collections.abc import Sequence
from math import log, pi
from typing import Any, Self

import torch
from torch import Tensor, nn

from spkver import kernels
from spkver.storage import storable


@storable
class Gmm(nn.Module):
    """A diagonal mixture for each speaker and pdf. Updates return a new model.

    A parameter whose `speakers` axis has size 1 is shared by all speakers; `means` never is.
    An unused Gaussian has `log_weights` -inf, and finite means and variances.
    """

    log_weights: Tensor  # [speakers, pdfs, mixtures]
    means: Tensor  # [speakers, pdfs, mixtures, dim]
    variances: Tensor  # [speakers, pdfs, mixtures, dim]

    def __init__(self, log_weights: Tensor, means: Tensor, variances: Tensor) -> None:
        super().__init__()
        self._keep(log_weights=log_weights, means=means, variances=variances)
        self._widths: tuple = (None,)  # the variances, and what was last derived from them

    def forward(self, features: Tensor) -> Tensor:
        """Log-likelihoods [speakers, frames, pdfs] of `features` [frames, dim]."""
        return kernels.dense_log_likelihoods(self.gaussians(), features.float())

    def log_likelihoods(self, features: Tensor, runs: kernels.Runs) -> Tensor:
        """Of only the chosen runs, [cells]."""
        return kernels.log_likelihoods(self.gaussians(), features, runs)

    def gaussians(self) -> kernels.Gaussians:
        """The parameters as the kernels take them."""
        if self._widths[0] is not self.variances or self.variances.requires_grad:
            log_volumes = (self.variances.log() + log(2 * pi)).sum(3) / 2
            self._widths = self.variances, self.variances.rsqrt(), log_volumes
        return kernels.Gaussians(self.means, self._widths[1], self.log_weights - self._widths[2])

    @property
    def speakers(self) -> int:
        return len(self.means)

    @property
    def sizes(self) -> Tensor:
        """The number of Gaussians in each of the first speaker's mixtures, [pdfs]."""
        return self.log_weights[0].isfinite().sum(1)

    def replace(self, **parameters: Tensor) -> Self:
        return type(self)(**{**self._tensors(), **parameters})

    def repeat(self, speakers: int) -> Self:
        """A one-speaker model as so many equal speakers."""
        return self.replace(means=self.means.expand(speakers, -1, -1, -1))

    @classmethod
    def joined(cls, models: Sequence[Self]) -> Self:
        """The speakers of several models, which go on sharing each parameter that they share."""
        changed = {
            name: torch.cat([_for_each_speaker(getattr(m, name), m.speakers) for m in models])
            for name, own in models[0]._tensors().items()
            if name == "means"
            or len(own) > 1
            or not all(own.equal(getattr(m, name)) for m in models)
        }
        return models[0].replace(**changed)

    def _keep(self, **parameters: Tensor) -> None:
        for name, tensor in parameters.items():
            self.register_buffer(name, tensor.float().contiguous())

    def _tensors(self) -> dict[str, Any]:
        return dict(self.named_buffers(remove_duplicate=False))


def _for_each_speaker(parameter: Tensor, speakers: int) -> Tensor:
    return parameter.expand(speakers, *parameter.shape[1:])
