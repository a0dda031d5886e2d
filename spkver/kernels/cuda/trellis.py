"""The trellis, one row to a program with the whole time loop inside, in one of two kernels."""

import torch
from torch import Tensor

from spkver.kernels.cuda import large_graphs, small_graphs
from spkver.kernels.operands import NEGLIGIBLE, TIE, Alignment, Posteriors, Trellis


def forward(trellis: Trellis, best: bool) -> Tensor:
    return _search(trellis, best, 0.0)


def forward_backward(trellis: Trellis, arcs: Tensor | None = None) -> Posteriors:
    _, *counts = Posteriors.blank(trellis)
    return Posteriors(_search(trellis, False, NEGLIGIBLE, counts=[*counts, arcs]), *counts)


def viterbi(trellis: Trellis, beam: float) -> Alignment:
    _, path, band = Alignment.blank(trellis)
    return Alignment(_search(trellis, True, beam + TIE, alignment=[path, *band]), path, band)


def _search(
    trellis: Trellis,
    best: bool,
    beam: float,
    counts: list[Tensor | None] | None = None,
    alignment: list[Tensor] | None = None,
) -> Tensor:
    """The backward pass runs only if `counts` or `alignment` wants filling."""
    graphs, log_total = trellis.graphs, trellis.impossible()
    inputs = (
        *graphs[1:],
        trellis.graph,
        trellis.lengths,
        trellis.log_stay,
        trellis.log_leave,
        *trellis.band,
        trellis.offsets,
        trellis.emissions,
    )
    operands = (
        *(tensor.contiguous() for tensor in inputs),
        log_total,
        *(counts or (None, None, None)),
        *(alignment or (None, None, None)),
        beam,
        trellis.beam if trellis.beam < float("inf") else None,
        trellis.frames,
        graphs.pdfs.shape[1],
        graphs.sources.shape[2],
        graphs.targets.shape[2],
    )
    kernel = small_graphs if small_graphs.fits(graphs) else large_graphs
    with torch.cuda.device_of(log_total):  # Triton launches on the current device
        kernel.launch(trellis, operands, best, backward=bool(counts or alignment))
    return log_total
