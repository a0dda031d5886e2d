"""Cutting work into pieces that fit in memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

_WINDOW = 8192  # items sorted together, so that a batch reads from few files
_BYTES_PER_NUMBER = 64  # a step holds several arrays, some of float64 or int64
_chosen: list[int | None] = [None]


def budget(device: torch.device) -> int:
    """How many numbers one step may work on: a GPU wants few launches, a CPU its caches."""
    return _chosen[-1] or (_card_budget(device) if device.type == "cuda" else 2**24)


def _card_budget(device: torch.device) -> int:
    """What fits in its free memory now. A power of two, so that batches seldom change."""
    free, _ = torch.cuda.mem_get_info(device)
    reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    fitting = ((free + reusable) // _BYTES_PER_NUMBER).bit_length() - 1
    return 2 ** min(max(fitting, 18), 28)


@contextmanager
def batch_size(numbers: int | None) -> Iterator[None]:
    """Set the `budget` of every device for a block."""
    _chosen.append(numbers or _chosen[-1])
    try:
        yield
    finally:
        _chosen.pop()


def slices(count: int, cost: int, limit: int) -> Iterator[slice]:
    """Cover `count` items of equal cost, at least one at a time."""
    step = max(1, limit // max(1, cost))
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def padded_batches(shapes: Sequence[tuple[int, int]], limit: int) -> Iterator[list[int]]:
    """Group items of similar shape so that no group, padded, exceeds `limit` unless it is alone."""
    batch: list[int] = []
    width = 0
    for index in sorted(range(len(shapes)), key=lambda i: (i // _WINDOW, shapes[i])):
        height, own_width = shapes[index]
        full = (len(batch) + 1) * max(height, 1) * max(width, own_width) > limit
        if batch and (full or index // _WINDOW > batch[0] // _WINDOW):
            yield batch
            batch, width = [], 0
        batch.append(index)
        width = max(width, own_width)
    if batch:
        yield batch


def spans(starts: Tensor, lengths: Tensor) -> Tensor:
    """`arange(start, start + length)` for each pair, end to end."""
    shifts = (starts + lengths - lengths.cumsum(0)).repeat_interleave(lengths)
    return shifts + torch.arange(len(shifts), device=shifts.device)


def starts_of(lengths: Tensor) -> Tensor:
    """Where each piece starts if they lie end to end along the last axis."""
    return lengths.cumsum(-1) - lengths


def sums(values: Tensor, lengths: Tensor) -> Tensor:
    """Of stretches of `values` that lie end to end, in the shape of their `lengths`."""
    if not len(values):
        return values.new_zeros(lengths.shape)
    flat = torch.segment_reduce(values, "sum", lengths=lengths.flatten(), unsafe=True, initial=0)
    return flat.view_as(lengths)
