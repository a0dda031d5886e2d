"""Gaussian mixtures for a batch of speakers."""

from collections.abc import Sequence
from math import log, pi
from typing import Any, Self

import torch
from torch import Tensor, nn

from spkver import kernels
from spkver.errors import InputError
from spkver.storage import storable


@storable
class Gmm(nn.Module):
    """A diagonal mixture for each speaker and pdf. Updates return a new model.

    A parameter whose `speakers` axis has size 1 is shared by all speakers; `means` never is.
    An unused Gaussian has `log_weights` -inf, and finite means and variances.
    A new model is float32. After `.double()` it computes in float64, by the slower plain kernels.
    """

    log_weights: Tensor  # [speakers, pdfs, mixtures]
    means: Tensor  # [speakers, pdfs, mixtures, dim]
    variances: Tensor  # [speakers, pdfs, mixtures, dim]

    def __init__(self, log_weights: Tensor, means: Tensor, variances: Tensor) -> None:
        super().__init__()
        shape = means.shape[1:]
        if len(shape) != 3 or variances.shape[1:] != shape or log_weights.shape[1:] != shape[:2]:
            raise InputError(
                "expected log_weights [speakers, pdfs, mixtures], and means and variances with a"
                f" last axis more; not {[*log_weights.shape]}, {[*means.shape]} and"
                f" {[*variances.shape]}"
            )
        self._keep(log_weights=log_weights, means=means, variances=variances)

    def forward(self, features: Tensor) -> Tensor:
        """Log-likelihoods [speakers, frames, pdfs] of `features` [frames, dim]."""
        shape = (self.speakers, self.means.shape[1], len(features))
        runs = kernels.dense_runs(*shape, self.means.device)
        return self.log_likelihoods(features, runs).view(shape).mT

    def log_likelihoods(self, features: Tensor, runs: kernels.Runs) -> Tensor:
        """Of only the chosen runs, [cells]."""
        return kernels.log_likelihoods(self.gaussians(), features, runs)

    def gaussians(self) -> kernels.Gaussians:
        """The parameters as the kernels take them."""
        log_volumes = (self.variances.log().sum(3) + self.variances.shape[3] * log(2 * pi)) / 2
        return kernels.Gaussians(self.means, self.variances.rsqrt(), self.log_weights - log_volumes)

    @property
    def speakers(self) -> int:
        return len(self.means)

    @property
    def sizes(self) -> Tensor:
        """The number of Gaussians in each of the first speaker's mixtures, [pdfs]."""
        return self.log_weights[0].isfinite().sum(1)

    def replace(self, **parameters: Tensor) -> Self:
        """A model with these parameters, in this one's precision. It shares the others."""
        parameters = {**self._tensors(), **parameters}
        model = type(self)(**parameters)
        if self.means.dtype != model.means.dtype:
            model._keep(self.means.dtype, **parameters)
        return model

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

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        """Loading writes in place, which must not reach the models that share a parameter."""
        self._keep(self.means.dtype, **{name: own.clone() for name, own in self._tensors().items()})
        super()._load_from_state_dict(*arguments, **options)

    def _keep(self, dtype: torch.dtype = torch.float32, **parameters: Tensor) -> None:
        for name, tensor in parameters.items():
            self.register_buffer(name, tensor.to(dtype).contiguous())

    def _tensors(self) -> dict[str, Any]:
        return dict(self.named_buffers(remove_duplicate=False))


def _for_each_speaker(parameter: Tensor, speakers: int) -> Tensor:
    return parameter.expand(speakers, *parameter.shape[1:])
