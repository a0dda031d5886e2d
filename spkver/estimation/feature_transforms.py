"""Transforms that act on the frames: constrained MLLR, and the full transform of covariances.

Each maximises `n log|A| - sum_i (w_i G_i w_i' / 2 - w_i k_i)` over the rows `w_i` of `[b A]`.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from spkver import kernels
from spkver.batching import budget, slices
from spkver.estimation.mllr import Plan, Share, identity
from spkver.estimation.normal_equations import weighted_products
from spkver.estimation.statistics import Statistics
from spkver.models.hmm import Hmm, TransformedHmm
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Batch

_SWEEPS = 20
_ROUNDING = 1e-5  # outweighs float32 error, which centring could turn into a negative scatter
_LEAST_PRIOR = 1.0  # frames, so that a constant feature cannot be stretched without end


def frame_products(model: Hmm, batches: Iterable[Batch], speakers: Tensor, plan: Plan) -> Tensor:
    """Outer products of `[1 x]`, weighted by each class's posterior precision in each dimension.

    That is [speakers, classes, dim, dim + 1, dim + 1], for the speakers [phrases] of the batches.
    """
    dim, classes = model.means.shape[3], plan.sources.shape[1]
    table = (one_hot(plan.classes, classes)[..., None] / model.variances[..., None, :]).flatten(3)
    total = table.new_zeros(len(plan.sources), classes * dim, dim + 1, dim + 1, dtype=torch.float64)
    for batch in batches:
        owners, frames = speakers[batch.phrase], batch.frames
        trellis, runs = build_trellis(model, batch, owners)
        occupancies = kernels.forward_backward(trellis).occupancies
        weights = kernels.expectations(model.gaussians(), frames.features, runs, occupancies, table)
        real = torch.arange(frames.longest, device=owners.device) < frames.lengths[:, None]
        cost = (frames.longest + classes * dim) * dim**2
        for rows in slices(len(owners) * bool(frames.longest), cost, budget(owners.device) // 16):
            own = frames._replace(starts=frames.starts[rows], lengths=frames.lengths[rows])
            padded = own._replace(features=weights).padded() * real[rows, :, None]
            extended = pad(own.padded().double(), (1, 0), value=1)
            total.index_add_(0, owners[rows], weighted_products(padded.double().mT, extended))
    return total.unflatten(1, (classes, dim))


def constrained_mllr(
    background: Hmm, statistics: Statistics, products: Tensor, plan: Plan, prior_frames: float
) -> TransformedHmm:
    """One transform for means and variances, applied to the frames (fMLLR)."""

    def solve(share: Share) -> Tensor:
        means, precisions = share.of(background.means)[0], 1 / share.of(background.variances)[0]
        extended = pad(means, (1, 0), value=1)
        prior = max(prior_frames, _LEAST_PRIOR) * share.prior(background)
        weights = precisions.T * prior
        quadratic = _pooled(products, plan, share) + weighted_products(weights, extended)
        quadratic += pad(weights @ (1 / precisions), (1, 0)).diag_embed()
        counts = share.of(statistics.counts)
        sums = (
            torch.cat([counts[..., None], share.of(statistics.sums)], 2) + prior[:, None] * extended
        )
        return _maximised(quadratic, (means * precisions).T @ sums, sums[..., 0].sum(1), share.free)

    matrices = plan.solved(solve, identity(products[..., 1:]))
    return _transformed(background.repeat(len(matrices)), matrices, plan)


def transform_covariances(
    models: Hmm, statistics: Statistics, products: Tensor, plan: Plan, prior_frames: float
) -> TransformedHmm:
    """Covariances `H S H'` about means that stay put: frames and means both pass through `1/H`."""
    prior_frames = max(prior_frames, _LEAST_PRIOR)

    def solve(share: Share) -> Tensor:
        means, variances = share.of(models.means), share.of(models.variances)[0]
        counts = share.of(statistics.counts)
        pulls = share.of(statistics.sums) - counts[..., None] * means / 2
        pairs = zip(means, pulls, strict=True)  # one by one: together they would fill the memory
        cross = torch.stack([(mean.T / variances.T[:, None]) @ pull for mean, pull in pairs])
        scatter = _pooled(products, plan, share)[..., 1:, 1:]
        scatter.diagonal(dim1=2, dim2=3).mul_(1 + _ROUNDING)
        scatter -= cross + cross.mT
        scatter += (prior_frames * share.prior(models) / variances.T @ variances).diag_embed()
        free = pad(share.free[..., 1:], (1, 0))
        frames = counts.sum(1) + prior_frames
        return _maximised(pad(scatter, (1, 0, 1, 0)), 0 * free.double(), frames, free)

    matrices = plan.solved(solve, identity(products[..., 1:]))
    means = models.means.clone()
    for index, own in enumerate(matrices[..., 1:].to(means).unbind(1)):
        means[:, plan.classes == index] = models.means[:, plan.classes == index] @ own.mT
    return _transformed(models.replace(means=means), matrices, plan)


def _pooled(products: Tensor, plan: Plan, share: Share) -> Tensor:
    """The sum over the classes under the share's node."""
    return products[share.users[:, None], plan.classes.flatten()[share.under].unique()].sum(1)


def _transformed(models: Hmm, matrices: Tensor, plan: Plan) -> TransformedHmm:
    model = TransformedHmm(**models.state_dict(), matrices=matrices, classes=plan.classes[None])
    return model.to(models.means.dtype)


def _maximised(quadratic: Tensor, linear: Tensor, frames: Tensor, free: Tensor) -> Tensor:
    """Row by row, each in closed form given the others (Gales, 1998): [users, dim, dim + 1]."""
    start, both = identity(quadratic[..., 1:]), free[..., None] & free[..., None, :]
    inverses = (quadratic * both + (~free).double().diag_embed()).inverse() * both
    slopes = linear - (quadratic @ start[..., None])[..., 0]
    resting = start + (inverses @ slopes[..., None])[..., 0]  # each row, but for the determinant
    inverses, resting = (own.transpose(0, 1).contiguous() for own in (inverses[:, :, 1:], resting))
    matrices = start[:, None].repeat(1, len(frames), 1)
    for _ in range(_SWEEPS):
        undone = matrices[..., 1:].permute(1, 2, 0).inverse().contiguous()  # transposed
        for i in range(len(start)):
            cofactors = undone[:, i, None].clone()
            direction = (cofactors @ inverses[i])[:, 0]
            a, b = ((cofactors[:, 0] * own[:, 1:]).sum(1) for own in (direction, resting[i]))
            step = 2 * frames / (b + (b * b + 4 * a * frames).sqrt())
            row = resting[i] + step[:, None] * direction
            change = (row - matrices[i])[:, None, 1:] @ undone.mT  # Sherman and Morrison's update
            undone.addcmul_((change / (1 + change[..., i, None])).mT, cofactors, value=-1)
            matrices[i] = row
    return matrices.transpose(0, 1)
