"""The hot loops. Each runs on its operands' device: Numba on the CPU, Triton on CUDA.

`reference` holds the same functions in plain torch: the oracle, and the path for other devices.
All but `viterbi` are differentiable.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

from spkver.kernels import gradients, reference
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
    "expectations",
    "forward",
    "forward_backward",
    "log_densities",
    "log_likelihoods",
    "moments",
    "shortlist",
    "shortlisted",
    "uncompiled",
    "viterbi",
    "whole_moments",
]

_DENSE_RUN = 512  # frames; short enough to share one pdf's work among threads
_tuned = ContextVar("tuned", default=True)


def backend(device: torch.device) -> ModuleType:
    """The kernels for a device, imported on first use."""
    tuned = device.type == "cpu" or (device.type == "cuda" and find_spec("triton"))
    return import_module(f"spkver.kernels.{device.type}") if tuned and _tuned.get() else reference


@contextmanager
def uncompiled() -> Iterator[None]:
    """Use plain torch in a block whose work takes less time than loading a compiler would."""
    token = _tuned.set(False)
    try:
        yield
    finally:
        _tuned.reset(token)


def log_likelihoods(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    """Mixture log-likelihoods [cells] of the chosen runs of `features` [frames, dim]."""
    if _tracked(features, *gaussians):
        return gradients.log_likelihoods(backend(features.device), gaussians, features, runs)
    return backend(features.device).log_likelihoods(gaussians, features, runs)


def log_densities(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    """Each Gaussian's weighted density in the chosen runs: [cells, mixtures]."""
    return _plain_backend(features, *gaussians).log_densities(gaussians, features, runs)


def expectations(
    gaussians: Gaussians, features: Tensor, runs: Runs, weights: Tensor, table: Tensor
) -> Tensor:
    """Average `table` [speakers, pdfs, mixtures, values] by each cell's posterior of its Gaussians.

    The cells of a frame are added by their `weights` [cells], which gives [frames, values].
    """
    kernels = _plain_backend(features, *gaussians)
    return gradients.expectations(kernels, gaussians, features, runs, weights, table)


def shortlist(gaussians: Gaussians, features: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """One mixture's best Gaussians in each frame: log densities and indices, [frames, size]."""
    size = min(size, gaussians.means.shape[2])
    return _plain_backend(features, *gaussians).shortlist(gaussians, features, size)


def shortlisted(gaussians: Gaussians, features: Tensor, runs: Runs, chosen: Tensor) -> Tensor:
    """Log-likelihoods [cells] from only the Gaussians `chosen` [frames, size] for each frame."""
    return _plain_backend(features, *gaussians).shortlisted(gaussians, features, runs, chosen)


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
    squares: bool = True,
) -> Moments:
    """Share each cell's occupancy among its Gaussians, and sum for each of `speakers`.

    `emissions` [cells] is what `log_likelihoods` returned for these runs.
    """
    operands = (gaussians, features, runs, emissions, occupancies, speakers, squares)
    if _tracked(features, occupancies, *gaussians):
        return gradients.moments(backend(features.device), *operands)
    return backend(features.device).moments(*operands)


def whole_moments(
    gaussians: Gaussians, features: Tensor, runs: Runs, speakers: int, squares: bool = True
) -> tuple[Tensor, Moments]:
    """`log_likelihoods`, and the `moments` of fully occupied cells: on the CPU, in one pass."""
    kernels, ones = backend(features.device), features.new_ones(runs.cells)
    if kernels.__name__.endswith("cpu") and not _tracked(features, *gaussians):
        emissions = torch.empty_like(ones)
        operands = gaussians, features, runs, emissions, ones, speakers, squares
        return emissions, kernels.moments(*operands, known=False)
    emissions = log_likelihoods(gaussians, features, runs)
    return emissions, moments(gaussians, features, runs, emissions, ones, speakers, squares)


def forward(trellis: Trellis, best: bool = False) -> Tensor:
    """Log-probability [batch] of all paths together, or of the `best` one; float64."""
    if not _tracked(*_scores(trellis)):
        return backend(trellis.emissions.device).forward(trellis, best)
    if not best:
        return forward_backward(trellis).log_total
    log_best, path, _ = viterbi(trellis)
    along = gradients.path_terms(trellis, path).sum(1)
    return log_best + (along - along.detach())


def forward_backward(trellis: Trellis) -> Posteriors:
    """How often each cell and each self-loop is used, over all paths."""
    if _tracked(*_scores(trellis)):
        return gradients.forward_backward(backend(trellis.emissions.device), trellis)
    return backend(trellis.emissions.device).forward_backward(trellis)


@torch.no_grad()
def viterbi(trellis: Trellis, beam: float = 0.0) -> Alignment:
    """The best path, and the band of paths that score within `beam` of it."""
    return backend(trellis.emissions.device).viterbi(trellis, beam)


def _tracked(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(own.requires_grad for own in tensors)


def _scores(trellis: Trellis) -> tuple[Tensor, ...]:
    return trellis.emissions, trellis.log_stay, trellis.log_leave


def _plain_backend(features: Tensor, *parameters: Tensor) -> ModuleType:
    """For a kernel with no gradient of its own: plain torch, if one is wanted."""
    return reference if _tracked(features, *parameters) else backend(features.device)
