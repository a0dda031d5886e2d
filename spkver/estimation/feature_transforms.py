"""Transforms that act on the frames: constrained MLLR, and the full transform of covariances.

Each maximises `n log|A| - sum_i (w_i G_i w_i' / 2 - w_i k_i)` over the rows `w_i` of `[b A]`.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from spkver import kernels
from spkver.batching import budget, slices
from spkver.estimation.mllr import identity
from spkver.estimation.mllr_plans import Plan, Share
from spkver.estimation.normal_equations import weighted_products
from spkver.estimation.statistics import Statistics
from spkver.models.hmm_set import HmmSet, TransformedHmmSet
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Batch

_SWEEPS = 20
_ROUNDING = 1e-5  # outweighs float32 error, which centring could turn into a negative scatter
_LEAST_PRIOR = 1.0  # frames, so that a constant feature cannot be stretched without end


def frame_products(model: HmmSet, batches: Iterable[Batch], speakers: Tensor, plan: Plan) -> Tensor:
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
            some = frames._replace(starts=frames.starts[rows], lengths=frames.lengths[rows])
            padded = some._replace(features=weights).padded() * real[rows, :, None]
            extended = pad(some.padded().double(), (1, 0), value=1)  # [rows, frames, dim + 1]
            total.index_add_(0, owners[rows], weighted_products(padded.double().mT, extended))
    return total.unflatten(1, (classes, dim))


def constrained_mllr(
    background: HmmSet, statistics: Statistics, products: Tensor, plan: Plan, prior_frames: float
) -> TransformedHmmSet:
    """One transform for means and variances, applied to the frames (fMLLR)."""

    def solve(share: Share) -> Tensor:
        means, precisions = share.of(background.means)[0], 1 / share.of(background.variances)[0]
        extended = pad(means, (1, 0), value=1)  # [gaussians, dim + 1]

        # The prior adds frames that are drawn from the Gaussians themselves.
        prior = max(prior_frames, _LEAST_PRIOR) * share.prior(background)  # [gaussians]
        weights = precisions.T * prior  # [dim, gaussians]
        prior_products = weighted_products(weights, extended)
        prior_products += pad(weights @ (1 / precisions), (1, 0)).diag_embed()

        sums = torch.cat([share.of(statistics.counts)[..., None], share.of(statistics.sums)], 2)
        sums += prior[:, None] * extended  # [users, gaussians, dim + 1], of `[1 x]`
        quadratic = _pooled(products, plan, share) + prior_products
        linear = (means * precisions).T @ sums
        return _maximised(quadratic, linear, sums[..., 0].sum(1), share.free)

    matrices = plan.solved(solve, identity(products[..., 1:]))
    return _transformed(background.repeat(len(matrices)), matrices, plan)


def transform_covariances(
    models: HmmSet, statistics: Statistics, products: Tensor, plan: Plan, prior_frames: float
) -> TransformedHmmSet:
    """Covariances `H S H'` about means that stay put: frames and means both pass through `1/H`."""
    prior_frames = max(prior_frames, _LEAST_PRIOR)

    def solve(share: Share) -> Tensor:
        means, variances = share.of(models.means), share.of(models.variances)[0]
        counts = share.of(statistics.counts)

        # The scatter about the means is that about zero, less the cross terms with the means.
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
    for index, linear in enumerate(matrices[..., 1:].to(means).unbind(1)):
        means[:, plan.classes == index] = models.means[:, plan.classes == index] @ linear.mT
    return _transformed(models.replace(means=means), matrices, plan)


def _pooled(products: Tensor, plan: Plan, share: Share) -> Tensor:
    """The sum over the classes under the share's node."""
    return products[share.users[:, None], plan.classes.flatten()[share.under].unique()].sum(1)


def _transformed(models: HmmSet, matrices: Tensor, plan: Plan) -> TransformedHmmSet:
    model = TransformedHmmSet(**models.state_dict(), matrices=matrices, classes=plan.classes[None])
    return model.to(models.means.dtype)


def _maximised(quadratic: Tensor, linear: Tensor, frames: Tensor, free: Tensor) -> Tensor:
    """Row by row, each in closed form given the others (Gales, 1998): [users, dim, dim + 1].

    `quadratic` [users, dim, dim + 1, dim + 1] holds each row's `G`, and `linear` its `k`. Entries
    that are not `free` stay as in the identity.
    """
    start, both_free = identity(quadratic[..., 1:]), free[..., None] & free[..., None, :]
    inverses = (quadratic * both_free + (~free).double().diag_embed()).inverse() * both_free
    slopes = linear - (quadratic @ start[..., None])[..., 0]
    optima = start + (inverses @ slopes[..., None])[..., 0]  # if there were no determinant

    # From here on the row is the first axis, so that each step reads contiguous memory.
    inverses, optima = inverses[:, :, 1:].transpose(0, 1).contiguous(), optima.transpose(0, 1)
    rows = start[:, None].repeat(1, len(frames), 1)
    for _ in range(_SWEEPS):
        cofactors = rows[..., 1:].permute(1, 2, 0).inverse().contiguous()  # over the determinant
        for i in range(len(rows)):
            row = _best_row(cofactors[:, i], inverses[i], optima[i], frames)
            _follow_change(cofactors, i, (row - rows[i])[:, 1:])
            rows[i] = row
    return rows.transpose(0, 1)


def _best_row(cofactors: Tensor, inverse: Tensor, optimum: Tensor, frames: Tensor) -> Tensor:
    """The determinant draws a row [users, dim + 1] from its `optimum` along one direction.

    The length of that step is the positive root of `a step^2 + b step = frames`.
    """
    direction = (cofactors[:, None] @ inverse)[:, 0]
    a = (cofactors * direction[:, 1:]).sum(1)
    b = (cofactors * optimum[:, 1:]).sum(1)
    step = 2 * frames / (b + (b * b + 4 * a * frames).sqrt())
    return optimum + step[:, None] * direction


def _follow_change(cofactors: Tensor, i: int, change: Tensor) -> None:
    """Sherman and Morrison's update of `cofactors` [users, dim, dim], for a `change` in row `i`."""
    along = change[:, None] @ cofactors.mT  # [users, 1, dim]
    weights = along / (1 + along[..., i, None])
    cofactors.addcmul_(weights.mT, cofactors[:, i, None].clone(), value=-1)
