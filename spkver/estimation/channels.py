"""Eigenchannels: the few directions in which one speaker's means move from phrase to phrase.

A phrase's means are `background + speaker + U x`, with `x` standard normal.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.estimation.normal_equations import solve_positive, weighted_products
from spkver.estimation.statistics import Statistics, accumulate
from spkver.models.channels import ChannelHmm
from spkver.recognition.phrases import Batch
from spkver.storage import storable

_POWER_ITERATIONS = 2
_RESOLUTION = 1e-5  # of a variance from float32 sums, as a share of the mean square
_RIDGE = 100.0  # frames, which keep a rare Gaussian from moving with the channel


@storable
@dataclass(frozen=True)
class Offsets:
    """How far each row's frames lie from a model's centres, in their standard deviations."""

    counts: Tensor  # [rows, gaussians]
    sums: Tensor  # [rows, gaussians, dim]

    @classmethod
    def of(cls, model: ChannelHmm, batches: Iterable[Batch], phrases: int) -> "Offsets":
        """A row for each phrase. One with no path has no counts."""
        means, scales = (own[0].flatten(0, 1) for own in (model.centres, model.scales))
        counts, sums = means.new_zeros(phrases, len(means)), means.new_zeros(phrases, *means.shape)
        for batch in batches:
            for part in slices(len(batch.phrase), 4 * means.numel(), budget(means.device)):
                rows = torch.arange(part.start, part.stop, device=means.device)
                own = batch.rows(rows)._replace(phrase=rows - part.start)
                statistics = accumulate(model, [own], own.phrase, squares=False)
                counts[batch.phrase[part]] = n = statistics.counts.flatten(1).float()
                sums[batch.phrase[part]] = (
                    statistics.sums.flatten(1, 2).float() - n[..., None] * means
                ) * scales
        return cls(counts, sums)

    @classmethod
    def joined(cls, parts: Sequence["Offsets"]) -> "Offsets":
        return cls(torch.cat([own.counts for own in parts]), torch.cat([own.sums for own in parts]))

    def __add__(self, other: "Offsets") -> "Offsets":
        return Offsets(self.counts + other.counts, self.sums + other.sums)

    def pooled(self, groups: Tensor) -> "Offsets":
        """The sum of each group's rows."""
        size = int(groups.max()) + 1
        return Offsets(
            *(
                own.new_zeros(size, *own.shape[1:]).index_add_(0, groups, own)
                for own in (self.counts, self.sums)
            )
        )

    def shrunk(self, tau: float) -> Tensor:
        """MAP's estimate of each row's own offsets, [rows, gaussians, dim]."""
        return self.sums / (self.counts[..., None] + tau)


def centred(model: ChannelHmm, statistics: Statistics) -> ChannelHmm:
    """With the mean and deviation of each Gaussian's frames, and of one more that is like all."""
    counts, moments = statistics.counts[..., None], (statistics.sums, statistics.squares)
    centres, squares = (
        (own + own.sum((1, 2), True) / counts.sum()) / (counts + 1) for own in moments
    )
    least = 1e-12 + _RESOLUTION * squares  # a feature that never moves has only rounding to show
    return model.replace(centres=centres, scales=(squares - centres**2).maximum(least).rsqrt())


def train_channels(phrases: Offsets, speakers: Tensor, rank: int, tau: float, seed: int) -> Tensor:
    """`U` [gaussians, dim, rank], from what is left of each phrase without its speaker.

    Each phrase's `x` is its principal components, and `U` their regression. That verifies as well
    as EM, which must invert a matrix for every phrase at every iteration.
    """
    counts, own = phrases.counts, phrases.pooled(speakers).shrunk(tau)
    left = own[speakers].mul_(-counts[..., None]).add_(phrases.sums).flatten(1)
    usual = (counts.mean(0) + 0.01).repeat_interleave(own.shape[2])[:, None]
    lengths = counts.sum(1, True).clamp(min=1)
    rank = min(rank, *left.shape)
    generator = torch.Generator().manual_seed(seed)
    factors = torch.randn(len(left), rank, generator=generator, device="cpu").to(left)
    for _ in range(_POWER_ITERATIONS):
        factors = torch.linalg.qr(left @ (left.T @ factors / usual) / lengths).Q
    factors = factors * len(left) ** 0.5
    normal = _RIDGE * torch.eye(rank, device=left.device)
    for part in slices(len(left), rank**2, budget(left.device)):
        normal = normal + weighted_products(counts[part].T, factors[part])
    return solve_positive(normal, (left.T @ factors).view(*own.shape[1:], rank).mT).mT


def without_channels(phrases: Offsets, channels: Tensor, products: Tensor) -> Offsets:
    """Take each phrase's likeliest channel out of its sums, in place. `products` is `U' U`."""
    flat, rank = channels.flatten(0, 1), channels.shape[2]
    for part in slices(len(phrases.counts), 4 * max(len(flat), rank**2), budget(flat.device)):
        counts, sums = phrases.counts[part], phrases.sums[part]
        precisions = (counts @ products.flatten(1)).view(-1, rank, rank)
        precisions.diagonal(dim1=1, dim2=2).add_(1)
        factors = solve_positive(precisions, (sums.flatten(1) @ flat)[..., None])[..., 0]
        sums -= counts[..., None] * (factors @ flat.T).view_as(sums)
    return phrases
