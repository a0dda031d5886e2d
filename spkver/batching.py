"""Cutting work into pieces that fit in memory."""

from collections.abc import Iterator, Sequence

import torch


def budget(device: torch.device) -> int:
    """How many numbers one step may work on: a GPU wants few launches, a CPU its caches."""
    return 2**28 if device.type == "cuda" else 2**24


def slices(count: int, cost: int, limit: int) -> Iterator[slice]:
    """Cover `count` items of equal cost, at least one at a time."""
    step = max(1, limit // max(1, cost))
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def padded_batches(shapes: Sequence[tuple[int, int]], limit: int) -> Iterator[list[int]]:
    """Group items of similar shape so that no group, padded, exceeds `limit` unless it is alone."""
    batch: list[int] = []
    width = 0
    for index in sorted(range(len(shapes)), key=shapes.__getitem__):
        height, own_width = shapes[index]
        if batch and (len(batch) + 1) * max(height, 1) * max(width, own_width) > limit:
            yield batch
            batch, width = [], 0
        batch.append(index)
        width = max(width, own_width)
    if batch:
        yield batch
