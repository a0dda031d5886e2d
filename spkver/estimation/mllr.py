"""Mean MLLR for all speakers at once, backing off to what each one's data supports."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from spkver.estimation.regression_tree import RegressionTree
from spkver.estimation.statistics import Statistics
from spkver.models.hmm import Hmm
from spkver.models.mllr import Mllr
from spkver.settings import TRANSFORMS, AdaptationSettings

_RIDGE = 1e-7  # directions that no data touches stay at the identity
_SEEN = 0.5  # frames that make a Gaussian count as observed


class MllrEstimate(NamedTuple):
    mllr: Mllr
    sources: Tensor  # [speakers, classes], the tree node whose transform each class takes
    estimated: Tensor  # [speakers, len(TRANSFORMS)], how many transforms of each kind


def estimate_mllr(
    background: Hmm,
    statistics: Statistics,
    tree: RegressionTree,
    settings: AdaptationSettings,
    blocks: int = 1,
) -> MllrEstimate:
    """A class short of data takes an ancestor's transform, and the root a simpler kind.

    A block transform has `blocks` equal blocks, one for each order of deltas.
    """
    counts, sums = statistics.counts.flatten(1), statistics.sums.flatten(1, 2)
    speakers, _, dim = sums.shape
    members, free = tree.members(), _free_entries(dim, blocks, sums.device)

    # What each kind needs, in frames and in observed Gaussians, grows with a row's unknowns.
    unknowns, wanted = free.sum(2).amax(1), TRANSFORMS.index(settings.transform)
    frames, seen = (own.double() @ members.T.double() for own in (counts, counts > _SEEN))
    supported = (frames[..., None] + 1e-2 >= settings.min_frames * unknowns / (dim + 1)) & (
        seen[..., None] >= unknowns
    )
    supported[..., :wanted], supported[..., -1] = False, supported[..., -1] | (members.all(1))
    kinds = supported.byte().argmax(2)
    sources = tree.sources(supported[..., wanted])

    matrices = pad(torch.eye(dim, device=sums.device), (1, 0)).double().repeat(*sources.shape, 1, 1)
    estimated = sources.new_zeros(speakers, len(TRANSFORMS))
    for node in sources.unique().tolist():
        takes = (sources == node) & (frames[:, node, None] > 0)
        users, under = takes.any(1).nonzero()[:, 0], members[node].nonzero()[:, 0]
        own = users[:, None], under
        change = _solve(
            background,
            under,
            counts[own],
            sums[own],
            free[kinds[users, node]],
            settings.prior_frames,
        )
        user, leaf = takes[users].nonzero().T
        matrices[users[user], leaf] += change[user]
        estimated[users] += one_hot(kinds[users, node], len(TRANSFORMS))
    return MllrEstimate(Mllr(matrices, tree.classes), sources, estimated)


def _free_entries(dim: int, blocks: int, device: torch.device) -> Tensor:
    """Which entries of `[b A]` each of the `TRANSFORMS` may change: [kinds, dim, dim + 1]."""
    index = torch.arange(dim, device=device)
    block, diagonal = index * blocks // dim, index[:, None] == index
    linear = [diagonal | True, block[:, None] == block, diagonal, diagonal & False]
    return pad(torch.stack(linear), (1, 0), value=True)


def _solve(
    background: Hmm, under: Tensor, counts: Tensor, sums: Tensor, free: Tensor, prior_frames: float
) -> Tensor:
    """`W` less the identity, [speakers, dim, dim + 1], for the Gaussians `under` one node.

    Each row is a weighted least-squares fit of the data's distance from the means. The prior adds
    frames at no distance, spread over the Gaussians as the background speech was.
    """
    means, variances = (
        own[0].flatten(0, 1)[under].double() for own in (background.means, background.variances)
    )
    shares = background.gaussian_occupancy.flatten()[under].double() + 1e-10
    shares = shares / shares.sum()
    centre = shares @ means
    spread = (shares @ (variances + (means - centre) ** 2)).sqrt()
    inputs = pad((means - centre) / spread, (1, 0), value=1)

    size = inputs.shape[1]
    i, j = torch.triu_indices(size, size, device=inputs.device)
    place = i.new_empty(size, size)
    place[i, j] = place[j, i] = torch.arange(len(i), device=i.device)
    weights = (counts + prior_frames * shares)[:, None] / variances.T.contiguous()
    normal = (weights @ (inputs[:, i] * inputs[:, j]))[..., place]  # symmetric: compute half
    right = ((sums - counts[..., None] * means) / variances).mT @ inputs

    ridge = _RIDGE * normal[..., 0, :1]
    normal *= free[..., None] & free[..., None, :]
    normal.diagonal(dim1=2, dim2=3).add_(ridge)
    change = torch.cholesky_solve((right * free)[..., None], torch.linalg.cholesky(normal))[..., 0]
    linear = change[..., 1:] / spread
    return torch.cat([change[..., :1] - linear @ centre[:, None], linear], 2)
