"""A binary tree that groups Gaussians which should move together."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from spkver.models.gmm import Gmm

_TWO_MEANS_ROUNDS = 20


@dataclass(frozen=True)
class RegressionTree:
    """Node 0 is the root, and a parent comes before its children. Leaves are the classes."""

    parents: tuple[int, ...]  # -1 for the root
    nodes: Tensor  # [pdfs, mixtures], each Gaussian's leaf

    @property
    def leaves(self) -> list[int]:
        return [node for node in range(len(self.parents)) if node not in self.parents]

    @property
    def classes(self) -> Tensor:
        """Each Gaussian's place among the leaves, [pdfs, mixtures]."""
        return torch.searchsorted(self.nodes.new_tensor(self.leaves), self.nodes.contiguous())

    def members(self) -> Tensor:
        """Which Gaussians lie under each node, [nodes, pdfs * mixtures]."""
        nodes = torch.arange(len(self.parents), device=self.nodes.device)
        under = self.nodes.flatten() == nodes[:, None]
        for node in range(len(self.parents) - 1, 0, -1):
            under[self.parents[node]] |= under[node]
        return under

    def sources(self, enough: Tensor) -> Tensor:
        """The node whose transform each leaf takes, [speakers, leaves].

        That is the nearest with `enough` [speakers, nodes] data, on the way up to the root.
        """
        nearest = torch.zeros_like(enough, dtype=torch.long)
        for node in range(1, len(self.parents)):
            nearest[:, node] = torch.where(enough[:, node], node, nearest[:, self.parents[node]])
        return nearest[:, self.leaves]


def build_tree(
    model: Gmm, classes: int, apart: Sequence[int] = (), gaussians_per_dim: int = 0
) -> RegressionTree:
    """Split the most scattered leaf until there are `classes`, or none is large enough.

    A leaf splits only if it has more than `gaussians_per_dim` for each dimension. The first split
    sets the pdfs `apart` from the rest, if any are given.
    """
    weights = model.gaussian_occupancy.double().flatten().cpu()
    means, variances = (p[0].double().flatten(0, 1).cpu() for p in (model.means, model.variances))
    points = means / (weights @ variances / weights.sum()).sqrt()
    parents, nodes = [-1], weights.new_zeros(len(weights), dtype=torch.long)
    too_few = gaussians_per_dim * points.shape[1]
    scatters = {0: _scatter(points, weights, too_few)}

    while len(parents) < 2 * classes - 1:
        leaf = max(scatters, key=scatters.__getitem__)
        inside = nodes == leaf
        if apart and leaf == 0:
            side = inside.clone().view_as(model.log_weights[0])
            side[list(apart)] = False
        elif scatters[leaf] > 0:
            side = _two_means(points[inside], weights[inside])
        else:
            break
        nodes[inside] = len(parents) + side.flatten().long()
        del scatters[leaf]
        for child in (len(parents), len(parents) + 1):
            scatters[child] = _scatter(points[nodes == child], weights[nodes == child], too_few)
        parents += [leaf, leaf]
    return RegressionTree(
        tuple(parents), nodes.view_as(model.log_weights[0]).to(model.means.device)
    )


def _centre(points: Tensor, weights: Tensor) -> Tensor:
    return weights @ points / weights.sum()


def _scatter(points: Tensor, weights: Tensor, too_few: int) -> float:
    """Weighted squared distance from the centre; 0 for a leaf that may not split."""
    if (weights > 0).sum() <= too_few:
        return 0.0
    scatter = float(weights @ (points - _centre(points, weights)).square().sum(1))
    return scatter if scatter > 1e-9 * weights.sum() else 0.0


def _two_means(points: Tensor, weights: Tensor) -> Tensor:
    """Each point's side, starting from a cut across the principal axis."""
    points = points - _centre(points, weights)
    axis = torch.linalg.eigh(points.T * weights @ points).eigenvectors[:, -1]
    side = points @ axis > 0
    for _ in range(_TWO_MEANS_ROUNDS):
        one, other = _centre(points, weights * side), _centre(points, weights * ~side)
        side = (points - (one + other) / 2) @ (one - other) > 0
    return side
