"""Which MLLR transforms each speaker's data supports, backing off to fewer and simpler ones."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from spkver.estimation.regression_tree import RegressionTree
from spkver.kernels import Moments
from spkver.models.gmm import Gmm
from spkver.settings.methods import TRANSFORMS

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

    def prior(self, background: Gmm) -> Tensor:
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
    moments: Moments,
    tree: RegressionTree,
    transform: str = "full",
    min_frames: float = 200.0,
    prior_frames: float = 500.0,
    blocks: int = 1,
) -> Plan:
    """A class short of data takes an ancestor's transform, and the root a simpler kind.

    A block transform has `blocks` equal blocks, one for each order of deltas.
    """
    counts, dim = moments.counts.detach().flatten(1), moments.sums.shape[3]
    members, free = tree.members(), _free_entries(dim, blocks, counts.device)

    # What each kind needs, in frames and in observed Gaussians, grows with a row's unknowns.
    unknowns, wanted = free.sum(2).amax(1), TRANSFORMS.index(transform)
    frames, seen = (amounts.double() @ members.T.double() for amounts in (counts, counts > _SEEN))
    supported = frames[..., None] + 1e-2 >= min_frames * unknowns / (dim + 1)
    if not prior_frames:  # which would pin down what the unobserved leave open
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


def _free_entries(dim: int, blocks: int, device: torch.device) -> Tensor:
    """Which entries of `[b A]` each of the `TRANSFORMS` may change: [kinds, dim, dim + 1]."""
    index = torch.arange(dim, device=device)
    block, diagonal = index * blocks // dim, index[:, None] == index
    linear = [diagonal | True, block[:, None] == block, diagonal, diagonal & False]
    return pad(torch.stack(linear), (1, 0), value=True)
