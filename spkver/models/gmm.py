"""Gaussian mixtures with diagonal covariances: one, or a batch of them."""

from collections.abc import Sequence
from math import inf, log, pi
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import type_before_parametrizations

from spkver import kernels
from spkver.errors import InputError
from spkver.kernels import Moments, operators
from spkver.models.clustering import clusters
from spkver.models.maximization import maximised
from spkver.models.parameters import (
    Array,
    LogProbabilities,
    Positive,
    check_finite,
    floats,
    make_trainable,
)
from spkver.serialization import constructor_arguments, storable

_AXES = ("speakers", "pdfs", "gaussians", "dim")


@storable
class Gmm(nn.Module):
    """One mixture; one for each pdf, such as an HMM's states; or those for each of some speakers.

    A parameter whose `speakers` axis has size 1 is shared by all speakers; `means` never is.
    An unused Gaussian has `log_weights` -inf, and finite means and variances.
    Updates return a new model. One in float64 computes by the slower, plain kernels.
    """

    log_weights: Tensor  # [speakers, pdfs, mixtures], or only the last axes of that
    means: Tensor  # [speakers, pdfs, mixtures, dim], likewise
    variances: Tensor  # [speakers, pdfs, mixtures, dim], likewise

    def __init__(self, log_weights: Array, means: Array, variances: Array) -> None:
        super().__init__()
        log_weights, means, variances = map(floats, (log_weights, means, variances))
        first = int(means.ndim == 4)  # the axes from this one on must be equal
        shape, fitting = means.shape[first:], means.ndim == variances.ndim == log_weights.ndim + 1
        fitting &= variances.shape[first:] == shape and log_weights.shape[first:] == shape[:-1]
        if not (fitting and 2 <= means.ndim <= 4):
            raise InputError(
                "expected log_weights [..., mixtures], and means and variances with a last axis"
                f" more; not {[*log_weights.shape]}, {[*means.shape]} and {[*variances.shape]}"
            )
        self._keep(means.dtype, log_weights=log_weights, means=means, variances=variances)

    @staticmethod
    def fit(
        frames: Array,
        gaussians: int = 1,
        *,
        iterations: int = 100,
        tolerance: float = 1e-3,
        variance_floor: float = 1e-4,
        seed: int = 0,
    ) -> "Gmm":
        """One mixture of `frames` [frames, dim], by k-means and then `refit`."""
        frames = floats(frames).detach()
        if frames.ndim != 2 or not 1 <= gaussians <= len(frames):
            raise InputError(f"cannot fit {gaussians} Gaussians to frames {[*frames.shape]}")
        check_finite(frames)
        start = Gmm.of_clusters(
            frames, clusters(frames, gaussians, seed), gaussians, variance_floor
        )
        return start.refit(frames, iterations, tolerance, variance_floor)

    @staticmethod
    def of_clusters(frames: Tensor, labels: Tensor, count: int, variance_floor: float) -> "Gmm":
        """A Gaussian for the frames [frames, dim] of each label. An empty one is like them all."""
        variance, mean = torch.var_mean(frames, 0, correction=0)
        centred, sizes = frames - mean, labels.bincount(minlength=count).to(frames)[:, None]
        first, second = (
            frames.new_zeros(count, frames.shape[1]).index_add_(0, labels, power)
            / sizes.clamp(min=1)
            for power in (centred, centred.square())
        )
        variances = (second - first.square()).where(sizes > 1, variance)
        log_weights = sizes[:, 0].clamp(min=1).log().log_softmax(0)
        return Gmm(log_weights, mean + first, variances.maximum(floor_of(frames, variance_floor)))

    @torch.no_grad()
    def refit(
        self,
        frames: Array,
        iterations: int = 100,
        tolerance: float = 1e-3,
        variance_floor: float = 1e-4,
    ) -> Self:
        """EM from this mixture, until the mean log-likelihood gains less than `tolerance`.

        No variance falls below `variance_floor` times that of all the frames.
        """
        model, frames, last = self, self.checked(frames).flatten(0, -2), -inf
        check_finite(frames)
        floor = floor_of(frames, variance_floor)
        for _ in range(iterations):
            log_likelihoods, moments = model.moments(frames)
            model = model.maximised(moments, floor)
            if abs(last - (last := float(log_likelihoods.mean(dtype=torch.float64)))) < tolerance:
                break
        return model

    def forward(self, frames: Array) -> Tensor:
        """Log-likelihoods [speakers, ..., pdfs] of `frames` [..., dim], less any axis it lacks."""
        frames = self.checked(frames)
        table = operators.log_likelihoods(frames.reshape(-1, self.dim), *self.gaussians())
        speakers, pdfs = self.means.shape[:-3], self.means.shape[-3:-2]
        return table.mT.reshape((*speakers, *frames.shape[:-1], *pdfs))

    def posteriors(self, frames: Array) -> Tensor:
        """Of one mixture's Gaussians, [..., mixtures]."""
        frames = self.checked(frames)
        densities = kernels.log_densities(self.gaussians(), *self._whole(frames))
        return densities.softmax(1).view(*frames.shape[:-1], -1)

    def moments(self, frames: Tensor) -> tuple[Tensor, Moments]:
        """One mixture's E-step on `frames` [frames, dim], with their log-likelihoods [frames]."""
        return kernels.whole_moments(self.gaussians(), *self._whole(frames), 1)

    def weighted_moments(self, frames: Tensor, table: Tensor, occupancies: Tensor) -> Moments:
        """The E-step of pdfs whose log-likelihoods and `occupancies` are both [frames, pdfs]."""
        runs = kernels.dense_runs(1, table.shape[1], len(frames), frames.device)
        cells = table.T.flatten(), occupancies.T.flatten()
        return kernels.moments(self.gaussians(), frames, runs, *cells, 1)

    def maximised(self, moments: Moments, floor: Tensor) -> Self:
        """The M-step, with no variance below `floor` [dim]."""
        missing = (0,) * (4 - self.means.ndim)
        return self.replace(**{k: v[missing] for k, v in maximised(self, moments, floor).items()})

    def sample(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        """[count, ..., dim]: so many frames from each mixture."""
        weights = self.log_weights.exp().expand(self.means.shape[:-1])
        chosen = weights.reshape(-1, weights.shape[-1]).multinomial(
            count, True, generator=generator
        )
        chosen = chosen.view(*weights.shape[:-1], count, 1)
        means, variances = (p.take_along_dim(chosen, -2) for p in (self.means, self.variances))
        noise = torch.empty_like(means).normal_(generator=generator)
        return (means + noise * variances.sqrt()).movedim(-2, 0)

    def trainable(self) -> Self:
        """Make its tensors parameters. Weights go on adding to 1, and variances stay positive."""
        make_trainable(self, "log_weights", LogProbabilities)
        make_trainable(self, "means")
        make_trainable(self, "variances", Positive)
        return self

    def checked(self, frames: Array) -> Tensor:
        """In the model's precision."""
        frames = frames if isinstance(frames, Tensor) else self.means.new_tensor(frames)
        if frames.ndim < 2 or frames.shape[-1] != self.dim:
            raise InputError(f"expected frames [..., frames, {self.dim}], not {[*frames.shape]}")
        return frames.to(self.means.dtype)

    def log_likelihoods(self, features: Tensor, runs: kernels.Runs) -> Tensor:
        """Of only the chosen runs of `features` [frames, dim], [cells]."""
        return kernels.log_likelihoods(self.gaussians(), features, runs)

    def gaussians(self) -> kernels.Gaussians:
        """The parameters as the kernels take them."""
        variances, missing = self.variances, (None,) * (4 - self.means.ndim)
        log_peaks = self.log_weights - (variances.log().sum(-1) + self.dim * log(2 * pi)) / 2
        return kernels.Gaussians(
            self.means[missing], variances.rsqrt()[missing], log_peaks[missing]
        )

    @property
    def dim(self) -> int:
        return self.means.shape[-1]

    @property
    def speakers(self) -> int:
        return len(self.means) if self.means.ndim == 4 else 1

    @property
    def gaussian_occupancy(self) -> Tensor:
        """How the first speaker's frames are spread over the Gaussians, [pdfs, mixtures]."""
        return self.batched().log_weights[0].exp()

    def batched(self) -> Self:
        """With all four axes."""
        missing = (None,) * (4 - self.means.ndim)
        return (
            self.replace(**{k: v[missing] for k, v in self._tensors().items()}) if missing else self
        )

    def replace(self, **parameters: Tensor) -> Self:
        """A model with these parameters, in this one's precision. It shares the others."""
        parameters, dtype = {**self._tensors(), **parameters}, self.means.dtype
        model = type_before_parametrizations(self)(
            **parameters | {"means": parameters["means"].to(dtype)}
        )
        if model.means.dtype != dtype:
            model._keep(dtype, **parameters)
        return model

    def repeat(self, speakers: int) -> Self:
        """A one-speaker model as so many equal speakers."""
        return (model := self.batched()).replace(means=model.means.expand(speakers, -1, -1, -1))

    @classmethod
    def joined(cls, models: Sequence[Self]) -> Self:
        """The speakers of several models, which go on sharing each parameter that they share."""
        changed = {
            name: torch.cat([_for_each_speaker(getattr(m, name), m.speakers) for m in models])
            for name, first in models[0]._tensors().items()
            if name == "means"
            or len(first) > 1
            or not all(first.equal(getattr(m, name)) for m in models)
        }
        return models[0].replace(**changed)

    def extra_repr(self) -> str:
        sizes = zip(_AXES[-self.means.ndim :], self.means.shape, strict=True)
        return ", ".join(f"{axis}={size}" for axis, size in sizes)

    def _whole(self, frames: Tensor) -> tuple[Tensor, kernels.Runs]:
        if self.means.shape[:-2].numel() > 1:
            raise InputError(f"this is for one mixture, not for {[*self.means.shape[:-2]]} of them")
        frames = frames.flatten(0, -2)
        return frames, kernels.dense_runs(1, 1, len(frames), frames.device)

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        """Loading writes in place, which must not reach the models that share a buffer."""
        buffers = self.named_buffers(recurse=False, remove_duplicate=False)
        self._keep(self.means.dtype, **{name: buffer.clone() for name, buffer in buffers})
        super()._load_from_state_dict(*arguments, **options)

    def _keep(self, dtype: torch.dtype = torch.float32, **parameters: Tensor) -> None:
        for name, tensor in parameters.items():
            self.register_buffer(name, tensor.to(dtype).contiguous())

    def _tensors(self) -> dict[str, Tensor]:
        names = constructor_arguments(type_before_parametrizations(self))
        return {name: getattr(self, name) for name in names}


def floor_of(frames: Tensor, share: float) -> Tensor:
    """A share of the variance [dim] of `frames` [frames, dim], and more than rounding leaves."""
    mean = frames.mean(0)
    variance = sum((part - mean).square().sum(0) for part in frames.split(4096)) / len(frames)
    return share * variance + torch.finfo(frames.dtype).eps ** 1.5 * (1e-3 + mean.square())


def _for_each_speaker(parameter: Tensor, speakers: int) -> Tensor:
    return parameter.expand(speakers, *parameter.shape[1:])
