"""Refusing operands that do not fit together. The tuned kernels would read past their ends."""

import torch
from torch import Tensor

from spkver.errors import InputError
from spkver.kernels.operands import Gaussians, Runs, Trellis


def check_mixtures(gaussians: Gaussians, features: Tensor, runs: Runs | None = None) -> None:
    means, scales, log_peaks = gaussians
    _check_alike(means, scales, log_peaks, features)
    if means.ndim != 4:
        raise InputError(f"means must be [speakers, pdfs, mixtures, dim], not {[*means.shape]}")
    speakers, pdfs, mixtures, dim = means.shape
    if features.ndim != 2 or features.shape[1] != dim:
        raise InputError(f"expected features [frames, {dim}], not {[*features.shape]}")
    for name, tensor, shape in (
        ("variances", scales, (pdfs, mixtures, dim)),
        ("weights", log_peaks, (pdfs, mixtures)),
    ):
        if tensor.shape not in ((speakers, *shape), (1, *shape)):
            raise InputError(f"{name} {[*tensor.shape]} do not fit means {[*means.shape]}")
    if runs:
        check_below(
            pdfs=(runs.pdfs, pdfs),
            frames=(_reach(runs.frames, runs.lengths), len(features)),
            cells=(_reach(runs.offsets, runs.lengths), runs.cells),
            speakers=(runs.speakers, speakers if speakers > 1 else 2**31),  # one serves them all
        )


def check_cells(runs: Runs, *tables: Tensor) -> None:
    for table in tables:
        if table.shape != (runs.cells,):
            raise InputError(f"expected a number for each of {runs.cells} cells: {[*table.shape]}")


def check_trellis(trellis: Trellis) -> None:
    graphs, (start, stop) = trellis.graphs, trellis.band
    _check_alike(trellis.emissions, trellis.log_stay, trellis.log_leave)
    shape = (len(trellis.graph), graphs.pdfs.shape[1])
    by_state = (trellis.log_stay, trellis.log_leave, start, stop, trellis.offsets)
    if any(table.shape != shape for table in by_state) or trellis.lengths.shape != shape[:1]:
        raise InputError(f"the tables of a trellis must all be [batch, states]: {[*shape]}")
    if any(table.device != trellis.emissions.device for table in (*graphs, trellis.lengths, stop)):
        raise InputError("the parts of a trellis must be on one device")
    check_below(
        graphs=(trellis.graph, len(graphs.pdfs)),
        frames=(trellis.lengths, trellis.frames + 1),
        band=(trellis.lengths[:, None] - stop, trellis.frames + 1),
        cells=(_reach(trellis.offsets + start, stop - start), trellis.emissions.numel()),
    )


def check_below(**bounded: tuple[Tensor, int]) -> None:
    """Each tensor of indices must lie from 0 to below its size. A GPU is waited for only once."""
    bounded = {name: pair for name, pair in bounded.items() if pair[0].numel()}
    extremes = [extreme for indices, _ in bounded.values() for extreme in indices.aminmax()]
    pairs = torch.stack(extremes).view(-1, 2).tolist() if extremes else []
    for (name, (_, size)), (low, high) in zip(bounded.items(), pairs, strict=True):
        if low < 0 or high >= max(size, 1):
            raise InputError(f"an index of {name} is out of range: {low if low < 0 else high}")


def _reach(starts: Tensor, lengths: Tensor) -> Tensor:
    """The last place of each stretch; its first if that is negative, and 0 if it is empty."""
    return starts.where(starts < 0, starts + lengths - 1) * (lengths > 0)


def _check_alike(first: Tensor, *others: Tensor) -> None:
    if first.dtype not in (torch.float32, torch.float64):
        raise InputError(f"the kernels work in float32 or float64, not {first.dtype}")
    for other in others:
        if (other.dtype, other.device) != (first.dtype, first.device):
            raise InputError(
                f"expected {first.dtype} on {first.device}, not {other.dtype} on {other.device}"
            )
