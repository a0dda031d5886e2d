"""The hot loops. Each runs on its operands' device: Numba on the CPU, Triton on CUDA.

`reference` holds the same functions in plain torch: the oracle, and the path for other devices
and for float64. All but `viterbi` are differentiable.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache

import torch
from torch import Tensor

from spkver.errors import InputError
from spkver.kernels import gradients, reference
from spkver.kernels.checks import check_below, check_cells, check_mixtures, check_trellis
from spkver.kernels.operands import (
    Alignment,
    Backend,
    Band,
    Framing,
    Gaussians,
    Graphs,
    Moments,
    Posteriors,
    Runs,
    Trellis,
)
from spkver.kernels.reference import power_spectra
from spkver.kernels.vetting import Vetted

__all__ = [
    "Alignment",
    "Band",
    "Framing",
    "Gaussians",
    "Graphs",
    "Moments",
    "Posteriors",
    "Runs",
    "Trellis",
    "adapted_log_likelihoods",
    "dense_runs",
    "expectations",
    "filter_energies",
    "forward",
    "forward_backward",
    "log_densities",
    "log_likelihoods",
    "moments",
    "power_spectra",
    "shortlist",
    "shortlisted",
    "uncompiled",
    "viterbi",
    "whole_moments",
]

_DENSE_RUN = 512  # frames; short enough to share one pdf's work among threads
_SHORTEST_WINDOW = 8  # samples, that the CPU's kernel takes
_MOST_KEPT_CELLS = 2**20  # for so few, laying out runs takes as long as evaluating them
_MOST_PLAIN_WORK = 2**24
_tuned = ContextVar("tuned", default=True)


def backend(device: torch.device, dtype: torch.dtype = torch.float32, work: int = 0) -> Backend:
    """The kernels for a device, imported on first use. `work` is a call's rough count of steps."""
    tuned = dtype == torch.float32 and (_tuned.get() or work > _MOST_PLAIN_WORK)
    return _tuned_backend(device) if tuned else reference


@cache
def _tuned_backend(device: torch.device) -> Backend:
    if device.type == "cuda":
        return Vetted(device)
    if device.type != "cpu":
        return reference
    from spkver.kernels import cpu

    return cpu


@contextmanager
def uncompiled() -> Iterator[None]:
    """In this block, small work uses plain torch: it is done before a compiler could load."""
    token = _tuned.set(False)
    try:
        yield
    finally:
        _tuned.reset(token)


def filter_energies(
    waveforms: Tensor, lengths: Tensor, framing: Framing, filters: Tensor
) -> Tensor:
    """The `power_spectra` of `waveforms` [batch, samples] through `filters` [bins, filters].

    That is [batch, frames, filters], of which only each row's first `lengths` frames are defined.
    """
    size, bins = len(framing.window), framing.fft_size // 2 + 1
    if not size <= min(waveforms.shape[1], framing.fft_size) or len(filters) != bins:
        raise InputError(f"a window of {size} fits neither the waveforms nor the filters")
    kinds = {tensor.dtype for tensor in (waveforms, framing.window, filters)}
    plain = _tracked(waveforms, filters) or torch.compiler.is_compiling() or torch.jit.is_tracing()
    if not plain and kinds == {torch.float32} and size >= _SHORTEST_WINDOW:
        kernels = backend(waveforms.device, work=waveforms.numel())
        if hasattr(kernels, "filter_energies"):
            return kernels.filter_energies(waveforms, lengths.long(), framing, filters)
    return power_spectra(waveforms, framing) @ filters


def log_likelihoods(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    """Mixture log-likelihoods [cells] of the chosen runs of `features` [frames, dim]."""
    kernels, features = _for_mixtures(gaussians, features, runs)
    if _tracked(features, *gaussians):
        return gradients.log_likelihoods(kernels, gaussians, features, runs)
    return kernels.log_likelihoods(gaussians, features, runs)


def adapted_log_likelihoods(
    gaussians: Gaussians, means: Tensor, features: Tensor, runs: Runs
) -> Tensor:
    """Log-likelihoods [speakers, cells] of the same runs under each speaker's `means`.

    Those are [speakers, pdfs, mixtures, dim], in place of the means of one speaker's `gaussians`.
    """
    adapted = gaussians._replace(means=means)
    kernels, features = _for_mixtures(adapted, features, runs, differentiable=False)
    if gaussians.means.shape != (1, *means.shape[1:]):
        raise InputError(f"means {[*means.shape]} cannot replace {[*gaussians.means.shape]}")
    if hasattr(kernels, "adapted_log_likelihoods") and not _tracked(gaussians.means):
        return kernels.adapted_log_likelihoods(gaussians, means, features, runs)
    speakers = torch.arange(len(means), device=means.device)[:, None]
    each = Runs.of(speakers, runs.pdfs, runs.frames, runs.lengths)
    return log_likelihoods(adapted, features, each).view(len(means), runs.cells)


def log_densities(gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    """Each Gaussian's weighted density in the chosen runs: [cells, mixtures]."""
    kernels, features = _for_mixtures(gaussians, features, runs, differentiable=False)
    return kernels.log_densities(gaussians, features, runs)


def expectations(
    gaussians: Gaussians, features: Tensor, runs: Runs, weights: Tensor, table: Tensor
) -> Tensor:
    """Average `table` [speakers, pdfs, mixtures, values] by each cell's posterior of its Gaussians.

    The cells of a frame are added by their `weights` [cells], which gives [frames, values].
    """
    kernels, features = _for_mixtures(gaussians, features, runs, differentiable=False)
    check_cells(runs, weights)
    return gradients.expectations(kernels, gaussians, features, runs, weights, table)


def shortlist(gaussians: Gaussians, features: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """One mixture's best Gaussians in each frame: log densities and indices, [frames, size]."""
    kernels, features = _for_mixtures(gaussians, features, differentiable=False)
    if size < 1:
        raise InputError("a shortlist needs at least one Gaussian")
    return kernels.shortlist(gaussians, features, min(size, gaussians.means.shape[2]))


def shortlisted(gaussians: Gaussians, features: Tensor, runs: Runs, chosen: Tensor) -> Tensor:
    """Log-likelihoods [cells] from only the Gaussians `chosen` [frames, size] for each frame."""
    kernels, features = _for_mixtures(gaussians, features, runs, differentiable=False)
    if chosen.ndim != 2 or len(chosen) != len(features):
        raise InputError(f"expected a shortlist for each of {len(features)} frames")
    check_below(Gaussians=(chosen, gaussians.means.shape[2]))
    return kernels.shortlisted(gaussians, features, runs, chosen)


def dense_runs(speakers: int, pdfs: int, frames: int, device: torch.device) -> Runs:
    """Every mixture on every frame. The cells are [speakers, pdfs, frames]."""
    few = speakers * pdfs * frames <= _MOST_KEPT_CELLS
    return (_dense_runs if few else _dense_runs.__wrapped__)(speakers, pdfs, frames, device)


@lru_cache(8)
@torch.inference_mode(False)  # they may outlive such a block, and meet gradients
def _dense_runs(speakers: int, pdfs: int, frames: int, device: torch.device) -> Runs:
    first = torch.arange(0, frames, _DENSE_RUN, device=device)
    return Runs.of(
        torch.arange(speakers, device=device)[:, None, None],
        torch.arange(pdfs, device=device)[:, None],
        first,
        (frames - first).clamp(max=_DENSE_RUN),
    )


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
    kernels, features = _for_mixtures(gaussians, features, runs)
    check_cells(runs, emissions, occupancies)
    check_below(speakers=(runs.speakers, speakers))
    cells = emissions.to(features), occupancies.to(features)
    operands = (gaussians, features, runs, *cells, speakers, squares)
    if _tracked(features, occupancies, *gaussians):
        return gradients.moments(kernels, *operands)
    return kernels.moments(*operands)


def whole_moments(
    gaussians: Gaussians, features: Tensor, runs: Runs, speakers: int, squares: bool = True
) -> tuple[Tensor, Moments]:
    """`log_likelihoods` and the `moments` of fully occupied cells, in one pass if possible."""
    kernels, features = _for_mixtures(gaussians, features, runs, differentiable=False)
    if hasattr(kernels, "whole_moments"):
        check_below(speakers=(runs.speakers, speakers))
        return kernels.whole_moments(gaussians, features, runs, speakers, squares)
    emissions, ones = log_likelihoods(gaussians, features, runs), features.new_ones(runs.cells)
    return emissions, moments(gaussians, features, runs, emissions, ones, speakers, squares)


def forward(trellis: Trellis, best: bool = False) -> Tensor:
    """Log-probability [batch] of all paths together, or of the `best` one; float64."""
    if not _tracked(*_scores(trellis)):
        return _for_trellis(trellis).forward(trellis, best)
    if not best:
        return forward_backward(trellis).log_total
    log_best, path, _ = viterbi(trellis)
    along = gradients.path_terms(trellis, path).sum(1)
    return log_best + (along - along.detach())


def forward_backward(trellis: Trellis, arcs: Tensor | None = None) -> Posteriors:
    """How often each cell and each self-loop is used, over all paths.

    Given zeros [batch, states, arcs], it also counts each outgoing arc there, with no gradient.
    """
    if _tracked(*_scores(trellis)):
        return gradients.forward_backward(_for_trellis(trellis), trellis)
    return _for_trellis(trellis).forward_backward(trellis, arcs)


@torch.no_grad()
def viterbi(trellis: Trellis, beam: float = 0.0) -> Alignment:
    """The best path, and the band of paths that score within `beam` of it."""
    return _for_trellis(trellis).viterbi(trellis, beam)


def _tracked(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def _scores(trellis: Trellis) -> tuple[Tensor, ...]:
    return trellis.emissions, trellis.log_stay, trellis.log_leave


def _for_trellis(trellis: Trellis) -> Backend:
    check_trellis(trellis)
    work = trellis.offsets.numel() * trellis.frames * trellis.graphs.sources.shape[2]
    return backend(trellis.emissions.device, trellis.emissions.dtype, work)


def _for_mixtures(
    gaussians: Gaussians, features: Tensor, runs: Runs | None = None, differentiable: bool = True
) -> tuple[Backend, Tensor]:
    """The kernels for checked operands, and the features in the Gaussians' precision.

    A tuned kernel that is not `differentiable` gives way to plain torch if a gradient is wanted.
    """
    features = features.to(gaussians.means.dtype)
    check_mixtures(gaussians, features, runs)
    if not differentiable and _tracked(features, *gaussians):
        return reference, features
    work = (runs.cells if runs else len(features)) * gaussians.means.shape[2]
    return backend(features.device, features.dtype, work), features
