"""Where a model comes from: a flat start, then mixtures split again and again."""

from collections.abc import Sequence
from math import inf, log

import torch
from torch import Tensor
from torch.nn.functional import pad

from spkver.batching import budget, slices
from spkver.models.hmm_set import HmmSet

_FIRST_STAY = 0.75
_SPLIT_DEVIATIONS = 0.2
_UBM_SPLIT_DEVIATIONS = 0.1  # its many passes then end at a better fit


def flat_start(frames: Tensor, pdfs: int) -> HmmSet:
    """Every state as one Gaussian with the mean and variance of `frames` [frames, dim]."""
    parts = [
        frames[part] for part in slices(len(frames), frames.shape[1], budget(frames.device) // 16)
    ]
    mean = torch.stack([part.double().sum(0) for part in parts]).sum(0) / len(frames)
    variance = torch.stack([(part - mean).square().sum(0) for part in parts]).sum(0) / len(frames)
    return HmmSet(
        frames.new_zeros(1, pdfs, 1),
        mean.expand(1, pdfs, 1, -1),
        variance.clamp(min=1e-6).expand(1, pdfs, 1, -1),
        frames.new_full((1, pdfs), log(_FIRST_STAY)),
        frames.new_full((1, pdfs), len(frames) / pdfs),
    )


def sizes_up_to(gaussians: int) -> list[int]:
    """The mixture sizes on the way, by halving: 80 is reached through 1, 2, 3, 5, 10, 20 and 40."""
    return [1] if gaussians == 1 else [*sizes_up_to((gaussians + 1) // 2), gaussians]


def split(model: HmmSet, gaussians: int, frames_per_gaussian: float, seed: int) -> HmmSet:
    """Halve each state's heaviest Gaussian until it has `gaussians`, or all that its data allows.

    The halves part along a random diagonal: along a fixed one, their own halves would coincide.
    """
    sizes, allowed = model.sizes, model.occupancy[0] // frames_per_gaussian
    width = max(model.means.shape[2], min(gaussians, int(allowed.max())))
    extra = width - model.means.shape[2]
    log_weights = pad(model.log_weights[0], (0, extra), value=-inf)
    means, variances = (
        torch.cat([parameter[0], parameter[0, :, :1].expand(-1, extra, -1)], 1)
        for parameter in (model.means, model.variances)
    )
    generator = torch.Generator().manual_seed(seed * 8192 + gaussians)
    signs = torch.randint(2, means.shape, generator=generator, device="cpu").to(means) * 2 - 1
    states = torch.arange(len(means), device=means.device)
    deviations = _SPLIT_DEVIATIONS if len(means) > 1 else _UBM_SPLIT_DEVIATIONS
    for slot in range(int(sizes.min()), width):
        grows, heaviest = (sizes <= slot) & (slot < allowed), (states, log_weights.argmax(1))
        step = deviations * variances[heaviest].sqrt() * signs[:, slot] * grows[:, None]
        log_weights[heaviest] -= log(2) * grows
        log_weights[:, slot] = log_weights[heaviest].where(grows, log_weights[:, slot])
        variances[:, slot] = variances[heaviest].where(grows[:, None], variances[:, slot])
        means[:, slot] = (means[heaviest] + step).where(grows[:, None], means[:, slot])
        means[heaviest] -= step
    return model.replace(
        log_weights=log_weights[None], means=means[None], variances=variances[None]
    )


def merged(models: Sequence[HmmSet]) -> HmmSet:
    """One mixture of all the models' Gaussians, in which each model weighs the same."""
    log_weights = torch.cat([model.log_weights for model in models], 2) - log(len(models))
    order = log_weights.isinf().argsort(dim=2, stable=True)  # the unused come last
    means, variances = (
        torch.cat([getattr(model, name) for model in models], 2).take_along_dim(order[..., None], 2)
        for name in ("means", "variances")
    )
    occupancy = torch.stack([model.occupancy for model in models]).sum(0)
    return HmmSet(log_weights.gather(2, order), means, variances, models[0].log_stay, occupancy)
