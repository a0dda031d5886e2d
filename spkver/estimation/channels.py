"""Eigenchannels: the few directions in which one speaker's means move from phrase to phrase.

A phrase's means are `background + speaker + U x`, with `x` standard normal.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.estimation.statistics import accumulate
from spkver.models.hmm import Hmm
from spkver.recognition.phrases import Batch
from spkver.storage import storable

_ITERATIONS = 4


@storable
@dataclass(frozen=True)
class Offsets:
    """How far each row's frames lie from a model's Gaussians, in their standard deviations."""

    counts: Tensor  # [rows, gaussians]
    sums: Tensor  # [rows, gaussians, dim]

    @classmethod
    def of(cls, model: Hmm, batches: Iterable[Batch], phrases: int) -> "Offsets":
        """A row for each phrase. One with no path has no counts."""
        means, scales = (own[0].flatten(0, 1) for own in model.gaussians()[:2])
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


def train_channels(phrases: Offsets, speakers: Tensor, rank: int, tau: float, seed: int) -> Tensor:
    """`U` [gaussians, dim, rank], by EM on what is left of each phrase without its speaker."""
    counts, own = phrases.counts, phrases.pooled(speakers).shrunk(tau)
    left = Offsets(counts, own[speakers].mul_(-counts[..., None]).add_(phrases.sums))
    generator = torch.Generator().manual_seed(seed)
    channels = 0.03 * torch.randn(*own.shape[1:], rank, generator=generator, device="cpu").to(own)
    ridge = 1e-3 * torch.eye(rank, device=own.device)
    for _ in range(_ITERATIONS):
        cholesky = _precisions(channels, counts, channels.mT @ channels)
        covariances = torch.cholesky_inverse(cholesky)
        factors = covariances @ (left.sums.flatten(1) @ channels.flatten(0, 1))[..., None]
        moments = covariances + factors * factors.mT
        normal = (counts.T @ moments.flatten(1)).view(-1, rank, rank) + ridge
        right = (left.sums.flatten(1).T @ factors[..., 0]).view_as(channels)
        # The last factor makes the posteriors standard again, which speeds EM up.
        channels = torch.linalg.solve(normal, right.mT).mT @ torch.linalg.cholesky(moments.mean(0))
    return channels


def without_channels(phrases: Offsets, channels: Tensor, products: Tensor) -> Offsets:
    """Take each phrase's likeliest channel out of its sums, in place. `products` is `U' U`."""
    flat = channels.flatten(0, 1)
    for part in slices(len(phrases.counts), 4 * len(flat), budget(flat.device)):
        counts, sums = phrases.counts[part], phrases.sums[part]
        pulls = (sums.flatten(1) @ flat)[..., None]
        factors = torch.cholesky_solve(pulls, _precisions(channels, counts, products))[..., 0]
        sums -= counts[..., None] * (factors @ flat.T).view_as(sums)
    return phrases


def _precisions(channels: Tensor, counts: Tensor, products: Tensor) -> Tensor:
    """The Cholesky factor of each row's posterior precision of `x`, [rows, rank, rank]."""
    rank = channels.shape[2]
    precisions = (counts @ products.flatten(1)).view(-1, rank, rank)
    return torch.linalg.cholesky(precisions + torch.eye(rank, device=counts.device))
