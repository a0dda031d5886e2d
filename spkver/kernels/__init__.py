"""The hot loops. Each runs on its operands' device: Numba on the CPU, Triton on CUDA.

`reference` holds the same functions in plain torch: the oracle, and the path for other devices.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

from spkver.kernels.operands import (
    Alignment,
    Band,
    Gaussians,
    Graphs,
    Moments,
    Posteriors,
    Runs,
    Trellis,
)

__all__ = [
    "Alignment",
    "Band",
    "Gaussians",
    "Graphs",
    "Moments",
    "Posteriors",
    "Runs",
    "Trellis",
    "dense_log_likelihoods",
    "forward",
    "forward_backward",
    "log_likelihoods",
    "moments",
    "viterbi",
]

_DENSE_RUN = 512  # frames; short enough to share one pdf's work among threads


def backend(device: torch.device) -> ModuleType:
    """The kernels for a device, imported on first use."""
    tuned = device.type == "cpu" or (device.type == "cuda" and find_spec("triton"))
    return import_module(f"spkver.kernels.{device.type if tuned else 'reference'}")


def log_likelihoods(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    """Mixture log-likelihoods [cells] of the chosen runs of `features` [frames, dim]."""
    return backend(features.device).log_likelihoods(gaussians, features, runs)


def dense_log_likelihoods(gaussians: Gaussians, features: Tensor) -> Tensor:
    """Every mixture on every frame: [speakers, frames, pdfs]."""
    speakers, pdfs = gaussians.means.shape[:2]
    frames, device = len(features), features.device
    first = torch.arange(0, frames, _DENSE_RUN, device=device)
    runs = Runs.of(
        torch.arange(speakers, device=device)[:, None, None],
        torch.arange(pdfs, device=device)[:, None],
        first,
        (frames - first).clamp(max=_DENSE_RUN),
    )
    return log_likelihoods(gaussians, features, runs).view(speakers, pdfs, frames).transpose(1, 2)


def moments(
    gaussians: Gaussians,
    features: Tensor,
    runs: Runs,
    emissions: Tensor,
    occupancies: Tensor,
    speakers: int,
) -> Moments:
    """Share each cell's occupancy among its Gaussians, and sum for each of `speakers`.

    `emissions` [cells] is what `log_likelihoods` returned for these runs.
    """
    return backend(features.device).moments(
        gaussians, features, runs, emissions, occupancies, speakers
    )


def forward(trellis: Trellis, best: bool = False) -> Tensor:
    """Log-probability [batch] of all paths together, or of the `best` one; float64."""
    return backend(trellis.emissions.device).forward(trellis, best)


def forward_backward(trellis: Trellis) -> Posteriors:
    """How often each cell and each self-loop is used, over all paths."""
    return backend(trellis.emissions.device).forward_backward(trellis)


def viterbi(trellis: Trellis, beam: float = 0.0) -> Alignment:
    """The best path, and the band of paths that score within `beam` of it."""
    return backend(trellis.emissions.device).viterbi(trellis, beam)
