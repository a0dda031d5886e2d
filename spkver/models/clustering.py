"""k-means, from which a mixture's EM starts."""

from math import log

import torch
from torch import Tensor

_ROUNDS = 10
_FRAMES_PER_CLUSTER = 256  # a sample of this size places the centres well enough


def clusters(frames: Tensor, count: int, seed: int) -> Tensor:
    """Each frame's cluster [frames], by k-means from a k-means++ start."""
    generator = torch.Generator().manual_seed(seed)
    frames = (frames - frames.mean(0)).float()
    chosen = torch.randperm(len(frames), generator=generator, device="cpu")
    sample = frames[chosen[: _FRAMES_PER_CLUSTER * count].to(frames.device)]
    centres, nearest = _spread_out(sample, count, generator), None
    for _ in range(_ROUNDS):
        before, nearest = nearest, _nearest(sample, centres)
        if before is not None and before.equal(nearest):
            break
        centres = centres.scatter_reduce(
            0, nearest[:, None].expand_as(sample), sample, "mean", include_self=False
        )
    return _nearest(frames, centres)


def _spread_out(frames: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Each centre is the best of a few frames, drawn by their squared distance from the others."""
    draws = torch.rand(count - 1, 2 + int(log(count)), generator=generator, device="cpu")
    norms = frames.square().sum(1)
    chosen, distances = (
        [norms.new_zeros((), dtype=torch.long)],
        (frames - frames[0]).square().sum(1),
    )
    for draw in draws.to(frames):
        shares = distances.cumsum(0)
        candidates = torch.searchsorted(shares, draw * shares[-1]).clamp_(max=len(frames) - 1)
        others = torch.addmm(
            norms + norms[candidates, None], frames[candidates], frames.T, alpha=-2
        )
        others = others.clamp_(min=0).minimum(distances)
        best = others.sum(1).argmin()
        chosen.append(candidates[best])
        distances = others[best]
    return frames[torch.stack(chosen)]


def _nearest(frames: Tensor, centres: Tensor) -> Tensor:
    halves = centres.square().sum(1) / 2
    parts = frames.split(2**22 // len(centres) + 1)
    return torch.cat([torch.addmm(halves, part, centres.T, alpha=-1).min(1)[1] for part in parts])
