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
from spkver.serialization import storable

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
        centres, scales = model.centres[0].flatten(0, 1), model.scales[0].flatten(0, 1)
        counts = centres.new_zeros(phrases, len(centres))
        sums = centres.new_zeros(phrases, *centres.shape)
        for batch in batches:
            for part in slices(len(batch.phrase), 4 * centres.numel(), budget(centres.device)):
                rows = torch.arange(part.start, part.stop, device=centres.device)
                some = batch.rows(rows)._replace(phrase=rows - part.start)
                statistics = accumulate(model, [some], some.phrase, squares=False)  # by phrase
                frames = statistics.counts.flatten(1).float()
                about_centres = statistics.sums.flatten(1, 2).float() - frames[..., None] * centres
                counts[batch.phrase[part]], sums[batch.phrase[part]] = (
                    frames,
                    about_centres * scales,
                )
        return cls(counts, sums)

    @classmethod
    def joined(cls, parts: Sequence["Offsets"]) -> "Offsets":
        return cls(torch.cat([p.counts for p in parts]), torch.cat([p.sums for p in parts]))

    def __add__(self, other: "Offsets") -> "Offsets":
        return Offsets(self.counts + other.counts, self.sums + other.sums)

    def pooled(self, groups: Tensor) -> "Offsets":
        """The sum of each group's rows."""
        size = int(groups.max()) + 1
        counts = self.counts.new_zeros(size, *self.counts.shape[1:])
        sums = self.sums.new_zeros(size, *self.sums.shape[1:])
        return Offsets(
            counts.index_add_(0, groups, self.counts), sums.index_add_(0, groups, self.sums)
        )

    def shrunk(self, tau: float) -> Tensor:
        """MAP's estimate of each row's own offsets, [rows, gaussians, dim]."""
        return self.sums / (self.counts[..., None] + tau)


def centred(model: ChannelHmm, statistics: Statistics) -> ChannelHmm:
    """With the mean and deviation of each Gaussian's frames, and of one more that is like all."""
    counts = statistics.counts[..., None]

    def mean(sums: Tensor) -> Tensor:
        return (sums + sums.sum((1, 2), keepdim=True) / counts.sum()) / (counts + 1)

    centres, squares = mean(statistics.sums), mean(statistics.squares)
    least = 1e-12 + _RESOLUTION * squares  # a feature that never moves has only rounding to show
    return model.replace(centres=centres, scales=(squares - centres**2).maximum(least).rsqrt())


def train_channels(phrases: Offsets, speakers: Tensor, rank: int, tau: float, seed: int) -> Tensor:
    """`U` [gaussians, dim, rank], from what is left of each phrase without its speaker.

    Each phrase's `x` is its principal components, and `U` their regression. That verifies as well
    as EM, which must invert a matrix for every phrase at every iteration.
    """
    counts, (_, gaussians, dim) = phrases.counts, phrases.sums.shape
    voices = phrases.pooled(speakers).shrunk(tau)
    residuals = voices[speakers].mul_(-counts[..., None]).add_(phrases.sums).flatten(1)
    factors = _principal_factors(residuals, counts, min(rank, *residuals.shape), seed)

    # For each Gaussian, a ridge regression of its residuals on the factors, weighted by its frames.
    rank = factors.shape[1]
    normal = _RIDGE * torch.eye(rank, device=counts.device)
    for part in slices(len(counts), rank**2, budget(counts.device)):
        normal = normal + weighted_products(counts[part].T, factors[part])
    return solve_positive(normal, (residuals.T @ factors).view(gaussians, dim, rank).mT).mT


def _principal_factors(residuals: Tensor, counts: Tensor, rank: int, seed: int) -> Tensor:
    """[phrases, rank] of unit variance, by power iteration on [phrases, gaussians * dim].

    A sum varies in proportion to its frames, so each is divided by how many it usually has.
    """
    dim = residuals.shape[1] // counts.shape[1]
    usual_counts = (counts.mean(0) + 0.01).repeat_interleave(dim)[:, None]
    lengths = counts.sum(1, keepdim=True).clamp(min=1)
    generator = torch.Generator().manual_seed(seed)
    factors = torch.randn(len(counts), rank, generator=generator, device="cpu").to(residuals)
    for _ in range(_POWER_ITERATIONS):
        directions = residuals.T @ factors / usual_counts
        factors = torch.linalg.qr(residuals @ directions / lengths).Q
    return factors * len(counts) ** 0.5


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
