"""The background model of the eigenchannel systems."""

from collections.abc import Sequence
from typing import Self

from torch import Tensor

from spkver import kernels
from spkver.models.hmm_set import HmmSet
from spkver.serialization import storable

_IGNORED = 1e12  # the variance of a column that has no say in where a frame belongs


@storable
class ChannelHmm(HmmSet):
    """Its Gaussians only share out the frames. Each one's are then measured from its centre."""

    channels: Tensor  # [1, pdfs * mixtures, dim, rank], the directions in which a channel moves
    centres: Tensor  # [1, pdfs, mixtures, dim]
    scales: Tensor  # [1, pdfs, mixtures, dim], one over the deviations about the centres
    sharpness: Tensor  # [1], the power to which each weighted density is raised

    def __init__(
        self,
        log_weights: Tensor,
        means: Tensor,
        variances: Tensor,
        log_stay: Tensor,
        occupancy: Tensor,
        channels: Tensor,
        centres: Tensor | None = None,
        scales: Tensor | None = None,
        sharpness: Tensor | None = None,
    ) -> None:
        super().__init__(log_weights, means, variances, log_stay, occupancy)
        self._keep(
            channels=channels,
            centres=means if centres is None else centres,
            scales=variances.rsqrt() if scales is None else scales,
            sharpness=means.new_ones(1) if sharpness is None else sharpness,
        )

    @classmethod
    def widened(cls, narrow: HmmSet, columns: Sequence[int], dim: int, softness: float) -> Self:
        """For frames of `dim` numbers, from a model of some of their `columns`. No channels yet."""
        means = narrow.means.new_zeros(*narrow.log_weights.shape, dim)
        variances = means + _IGNORED
        means[..., columns], variances[..., columns] = narrow.means, narrow.variances
        return cls(
            **{**narrow.state_dict(), "means": means, "variances": variances},
            channels=means.new_empty(1, 0),
            sharpness=means.new_full((1,), 1 / softness),
        )

    def gaussians(self) -> kernels.Gaussians:
        means, scales, log_peaks = super().gaussians()
        return kernels.Gaussians(means, scales * self.sharpness.sqrt(), log_peaks * self.sharpness)
