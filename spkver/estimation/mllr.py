"""MLLR for all speakers at once, backing off to what each one's data supports."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from spkver.estimation.normal_equations import solve_positive, weighted_products
from spkver.estimation.regression_tree import RegressionTree
from spkver.estimation.statistics import Statistics
from spkver.models.hmm import Hmm
from spkver.models.mllr import Mllr
from spkver.settings.methods import TRANSFORMS, AdaptationSettings

_RIDGE = {torch.float32: 1e-5, torch.float64: 1e-7}  # keeps untouched directions at the identity
_FLOAT32_PRIOR = 100.0  # frames, which condition the equations well enough for float32
_SEEN = 0.5  # frames that make a Gaussian count as observed


class Share(NamedTuple):
    """The transforms of one tree node."""

    users: Tensor  # the speakers that estimate one
    under: Tensor  # the node's Gaussians, among all [pdfs * mixtures]
    takes: Tensor  # [users, classes], which classes take it
    free: Tensor  # [users, dim, dim + 1], which entries of `[b A]` may change

    def of(self, values: Tensor) -> Tensor:
        """Its part of `values` [speakers, pdfs, mixtures, ...]: [users, under, ...]."""
        values = values.flatten(1, 2).index_select(1, self.under)
        return (values[self.users] if len(values) > len(self.users) else values).double()

    def prior(self, background: Hmm) -> Tensor:
        """How the background speech was spread over its Gaussians, [under]."""
        counts = background.gaussian_occupancy.flatten()[self.under].double() + 1e-10
        return counts / counts.sum()


class Plan(NamedTuple):
    """Which transforms each speaker's data supports."""

    classes: Tensor  # [pdfs, mixtures]
    shares: list[Share]
    sources: Tensor  # [speakers, classes], the tree node whose transform each class takes
    estimated: Tensor  # [speakers, len(TRANSFORMS)], how many transforms of each kind

    def solved(self, solve: Callable[[Share], Tensor], default: Tensor) -> Tensor:
        """[speakers, classes, ...] from each share's solution [users, ...]."""
        table = default.expand(*self.sources.shape, *default.shape).clone()
        for share in self.shares:
            user, leaf = share.takes.nonzero().T
            table[share.users[user], leaf] = solve(share)[user]
        return table


def plan_transforms(
    statistics: Statistics, tree: RegressionTree, settings: AdaptationSettings, blocks: int = 1
) -> Plan:
    """A class short of data takes an ancestor's transform, and the root a simpler kind.

    A block transform has `blocks` equal blocks, one for each order of deltas.
    """
    counts, dim = statistics.counts.detach().flatten(1), statistics.sums.shape[3]
    members, free = tree.members(), _free_entries(dim, blocks, counts.device)

    # What each kind needs, in frames and in observed Gaussians, grows with a row's unknowns.
    unknowns, wanted = free.sum(2).amax(1), TRANSFORMS.index(settings.transform)
    frames, seen = (own.double() @ members.T.double() for own in (counts, counts > _SEEN))
    supported = frames[..., None] + 1e-2 >= settings.min_frames * unknowns / (dim + 1)
    if not settings.prior_frames:  # which would pin down what the unobserved leave open
        supported &= seen[..., None] >= unknowns
    supported[..., :wanted], supported[..., -1] = False, supported[..., -1] | (members.all(1))
    kinds = supported.byte().argmax(2)
    sources = tree.sources(supported[..., wanted])

    shares, estimated = [], sources.new_zeros(len(counts), len(TRANSFORMS))
    for node in sources.unique().tolist():
        takes = (sources == node) & (frames[:, node, None] > 0)
        users, under = takes.any(1).nonzero()[:, 0], members[node].nonzero()[:, 0]
        if len(users):
            shares.append(Share(users, under, takes[users], free[kinds[users, node]]))
            estimated[users] += one_hot(kinds[users, node], len(TRANSFORMS))
    return Plan(tree.classes, shares, sources, estimated)


def estimate_mllr(background: Hmm, statistics: Statistics, plan: Plan, prior_frames: float) -> Mllr:
    """The transforms of the means that make each speaker's data most likely."""
    unchanged = identity(statistics.sums)
    matrices = plan.solved(
        lambda share: unchanged + _change(background, statistics, share, prior_frames), unchanged
    )
    return Mllr(matrices, plan.classes)


def scale_variances(models: Hmm, statistics: Statistics, plan: Plan, prior_frames: float) -> Hmm:
    """The variance transform `B' H B`, with the diagonal `H` that keeps covariances diagonal."""
    counts = statistics.counts[..., None]
    scatter = statistics.squares - models.means * (2 * statistics.sums - counts * models.means)
    scatter = scatter / models.variances

    def solve(share: Share) -> Tensor:
        return (share.of(scatter).sum(1) + prior_frames) / (share.of(counts).sum(1) + prior_frames)

    scales = plan.solved(solve, scatter.new_ones(scatter.shape[3])).clamp(min=0.01)
    return models.replace(variances=models.variances * scales.to(models.variances)[:, plan.classes])


def identity(like: Tensor) -> Tensor:
    """The matrix `[b A]` that changes nothing, for vectors as long as the last axis of `like`."""
    return pad(torch.eye(like.shape[-1], dtype=like.dtype, device=like.device), (1, 0))


def _free_entries(dim: int, blocks: int, device: torch.device) -> Tensor:
    """Which entries of `[b A]` each of the `TRANSFORMS` may change: [kinds, dim, dim + 1]."""
    index = torch.arange(dim, device=device)
    block, diagonal = index * blocks // dim, index[:, None] == index
    linear = [diagonal | True, block[:, None] == block, diagonal, diagonal & False]
    return pad(torch.stack(linear), (1, 0), value=True)


def _change(background: Hmm, statistics: Statistics, share: Share, prior_frames: float) -> Tensor:
    """`W` less the identity, [users, dim, dim + 1].

    Each row is a weighted least-squares fit of the data's distance from the means. The prior adds
    frames at no distance, spread over the Gaussians as the background speech was.
    """
    means, variances = share.of(background.means)[0], share.of(background.variances)[0]
    counts, prior, free = share.of(statistics.counts), share.prior(background), share.free
    centre = prior @ means
    spread = (prior @ (variances + (means - centre) ** 2)).sqrt()
    inputs = pad((means - centre) / spread, (1, 0), value=1)

    kind = torch.float32 if prior_frames >= _FLOAT32_PRIOR else torch.float64
    weights = (counts + prior_frames * prior).to(kind)[:, None] / variances.T.contiguous().to(kind)
    normal = weighted_products(weights, inputs.to(kind))
    distances = torch.addcmul(share.of(statistics.sums), counts[..., None], means, value=-1)
    right = distances.div_(variances).to(kind).mT @ inputs.to(kind)

    ridge = _RIDGE[kind] * normal[..., 0, :1].detach()
    if not free.all():
        normal = normal * (free[..., None] & free[..., None, :])
    normal.diagonal(dim1=2, dim2=3).add_(ridge)
    change = solve_positive(normal, (right * free)[..., None])[..., 0].double()
    linear = change[..., 1:] / spread
    return torch.cat([change[..., :1] - linear @ centre[:, None], linear], 2)
