"""Many weighted least-squares problems at once."""

import torch
from torch import Tensor

_LARGEST_LU = 128  # from about 150, MKL's batched LU fails once a number of threads has been set


def weighted_products(weights: Tensor, vectors: Tensor) -> Tensor:
    """Outer products of `vectors` [..., n, size], summed by rows of `weights` [..., rows, n]."""
    size = vectors.shape[-1]
    i, j = torch.triu_indices(size, size, device=vectors.device)  # they are symmetric: compute half
    place = i.new_empty(size, size)
    place[i, j] = place[j, i] = torch.arange(len(i), device=i.device)
    rows = vectors.mT.contiguous()  # whole rows are much faster to gather than single numbers
    half = weights @ (rows.index_select(-2, i) * rows.index_select(-2, j)).mT
    whole = half.gather(-1, place.flatten().expand(*half.shape[:-1], -1))
    return whole.unflatten(-1, (size, size))


def solve_positive(normal: Tensor, right: Tensor) -> Tensor:
    """For positive definite matrices. LU is the faster, as torch shares its batch among cores."""
    if normal.shape[-1] <= _LARGEST_LU:
        return torch.linalg.solve(normal.mT, right)
    return torch.cholesky_solve(right, torch.linalg.cholesky(normal))
