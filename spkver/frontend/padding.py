"""Rows of unequal length in one tensor: values [batch, steps, ...] and their lengths [batch]."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

Padded = tuple[Tensor, Tensor]

_BLOCK = 64  # steps


def padded(rows: Sequence[Tensor]) -> Padded:
    """From each row's [frames, dim]. There is at least one step, even if every row is empty."""
    values = pad_sequence(list(rows), batch_first=True)
    lengths = torch.tensor([len(row) for row in rows], device=values.device)
    return values if values.shape[1] else pad(values, (0, 0, 0, 1)), lengths


def unpadded(values: Tensor, lengths: Tensor) -> list[Tensor]:
    return [row[:length] for row, length in zip(values, lengths.tolist(), strict=True)]


def masked(values: Tensor, lengths: Tensor) -> Tensor:
    """With zeros for padding."""
    real = torch.arange(values.shape[1], device=values.device) < lengths[:, None]
    return values.where(real.view(*real.shape, *[1] * (values.ndim - 2)), 0)


def row_means(values: Tensor, lengths: Tensor) -> Tensor:
    """Over each row's own frames: [batch, 1, dim].

    Blocks are summed, and their sums in float64, so that a row's company changes no bit of it.
    """
    common = int(lengths.min()) // _BLOCK * _BLOCK  # only the steps after these need a mask
    rest = masked(values[:, common:], lengths - common)
    parts = values[:, :common], pad(rest, (0, 0, 0, -rest.shape[1] % _BLOCK))
    blocks = torch.cat([p.unflatten(1, (p.shape[1] // _BLOCK, _BLOCK)).sum(2) for p in parts], 1)
    total = blocks.sum(1, True, dtype=torch.float64)
    return (total / lengths.clamp(min=1)[:, None, None]).to(values.dtype)


def stretched(values: Tensor, lengths: Tensor, wanted: Tensor, steps: int) -> Tensor:
    """Each row's frames, repeated or thinned evenly to the number `wanted`: [batch, steps, dim]."""
    middles, lengths = 2 * torch.arange(steps, device=values.device) + 1, lengths[:, None]
    nearest = (middles * lengths // (2 * wanted[:, None].clamp(min=1))).minimum(lengths - 1)
    return values[torch.arange(len(values), device=values.device)[:, None], nearest.clamp(min=0)]
