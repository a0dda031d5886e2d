"""What the kernels take and return, on every device.

Axes: `batch` is a row of a trellis (one model on one phrase), `states` a position in its graph,
`pdfs` a mixture that states share, and `cells` a flat list of (frame, mixture) evaluations.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from spkver.errors import InputError
from spkver.serialization import storable

Backend = Any
"""A module, or an object, with the functions that `reference` has."""

NEGLIGIBLE = 18.0
"""A posterior below `exp(-NEGLIGIBLE)` is lost in float32, so the kernels count it as zero."""

TIE = 1e-6
"""Path scores this close are equal, up to the order of float64 additions."""


class Framing(NamedTuple):
    """How waveforms are cut into frames, and those made ready for an FFT."""

    window: Tensor  # [samples]
    shift: int  # samples
    preemphasis: float
    fft_size: int  # a power of two, no shorter than the window


class Gaussians(NamedTuple):
    """Diagonal mixtures. A `speakers` axis of size 1 is shared by all speakers."""

    means: Tensor  # [speakers, pdfs, mixtures, dim]
    scales: Tensor  # [speakers, pdfs, mixtures, dim], one over the standard deviation
    log_peaks: Tensor  # [speakers, pdfs, mixtures], weighted density at the mean; -inf if unused


class Runs(NamedTuple):
    """Stretches of consecutive frames, each under one speaker's pdf. All tensors are [runs].

    Their cells lie end to end in one flat list. A run of one frame is a single
    (speaker, frame, pdf) triple, and a run may be empty.
    """

    speakers: Tensor
    pdfs: Tensor
    frames: Tensor  # the first frame
    lengths: Tensor
    offsets: Tensor  # the first cell
    cells: int

    @classmethod
    def of(cls, speakers: Tensor, pdfs: Tensor, frames: Tensor, lengths: Tensor) -> "Runs":
        """Lay out runs given as integer tensors that broadcast together."""
        speakers, pdfs, frames, lengths = (
            column.long().contiguous().flatten()
            for column in torch.broadcast_tensors(speakers, pdfs, frames, lengths)
        )
        return cls(speakers, pdfs, frames, lengths, lengths.cumsum(0) - lengths, int(lengths.sum()))

    def singles(self, cells: Tensor) -> "Runs":
        """Each of the chosen `cells` as a run of its own."""
        run = torch.searchsorted(self.offsets, cells, right=True) - 1
        frames = self.frames[run] + cells - self.offsets[run]
        return Runs.of(self.speakers[run], self.pdfs[run], frames, cells.new_ones(()))


class Moments(NamedTuple):
    """Posterior-weighted sums over frames, in float64."""

    counts: Tensor  # [speakers, pdfs, mixtures]
    sums: Tensor  # [speakers, pdfs, mixtures, dim]
    squares: Tensor  # [speakers, pdfs, mixtures, dim], or [..., 0] if they were not wanted

    @classmethod
    def zeros(cls, speakers: int, like: Tensor, squares: bool) -> "Moments":
        """Empty sums for means shaped `like`."""
        shape, dim = (speakers, *like.shape[1:3]), like.shape[3]
        shapes = (shape, (*shape, dim), (*shape, dim * squares))
        return cls(*(like.new_zeros(size, dtype=torch.float64) for size in shapes))


class Graphs(NamedTuple):
    """Sparse state graphs, padded to one size.

    Every state has an implicit self-loop; the arcs here lead to other states. Their weights only
    choose between branches: staying in a state or leaving it is the model's business. A state's
    real arcs come first, and padding has weight -inf.
    """

    pdfs: Tensor  # [graphs, states], -1 for padding
    log_initial: Tensor  # [graphs, states]
    log_final: Tensor  # [graphs, states]
    sources: Tensor  # [graphs, states, arcs], where each incoming arc starts
    log_incoming: Tensor  # [graphs, states, arcs]
    targets: Tensor  # [graphs, states, arcs], where each outgoing arc ends
    log_outgoing: Tensor  # [graphs, states, arcs]

    def to(self, device: torch.device | str) -> "Graphs":
        return Graphs(*(tensor.to(device) for tensor in self))


@storable
class Band(NamedTuple):
    """The frames `start <= t < stop` in which a path may be in each state: [batch, states]."""

    start: Tensor
    stop: Tensor


class Trellis(NamedTuple):
    """A batch of searches. Row `b` emits `emissions[offsets[b, s] + t]` in state `s`, frame `t`."""

    graphs: Graphs
    graph: Tensor  # [batch], which graph each row follows
    lengths: Tensor  # [batch]
    frames: int  # at least the longest length
    log_stay: Tensor  # [batch, states]
    log_leave: Tensor  # [batch, states], also paid by the last state of a path
    band: Band
    offsets: Tensor  # [batch, states]; states of one row may share cells, rows may not
    emissions: Tensor  # [cells]
    beam: float = torch.inf  # paths this far behind the best at any frame are dropped

    @classmethod
    def padded(
        cls, graphs: Graphs, log_likelihoods: Tensor, lengths: Tensor, log_stay: Tensor
    ) -> "Trellis":
        """Pair graph `b` with row `b` of any model's `log_likelihoods` [batch, frames, pdfs].

        `log_stay` [pdfs] holds the self-loop probabilities. Cells are [batch, pdfs, frames].
        """
        batch, frames, pdfs = log_likelihoods.shape
        if log_stay.shape != (pdfs,) or (graphs.pdfs >= pdfs).any():
            raise InputError(f"the graphs and log_stay must be of the table's {pdfs} pdfs")
        dtype = torch.promote_types(log_likelihoods.dtype, torch.float32)
        rows = torch.arange(batch, device=lengths.device)
        stop = lengths[:, None] * (graphs.pdfs >= 0)
        log_stay = log_stay.to(dtype)[graphs.pdfs]
        return cls(
            graphs,
            rows,
            lengths.long(),
            frames,
            log_stay,
            log_complement(log_stay),
            Band(torch.zeros_like(stop), stop),
            (rows[:, None] * pdfs + graphs.pdfs) * frames,
            log_likelihoods.to(dtype).transpose(1, 2).contiguous().flatten(),
        )

    def rows(self, index: slice) -> "Trellis":
        """Some of the searches, on the same emissions."""
        by_row = ("graph", "lengths", "log_stay", "log_leave", "offsets")
        band = Band(self.band.start[index], self.band.stop[index])
        return self._replace(band=band, **{name: getattr(self, name)[index] for name in by_row})

    def impossible(self) -> Tensor:
        """A score of -inf for each row."""
        return self.lengths.new_full(self.lengths.shape, -torch.inf, dtype=torch.float64)


class Posteriors(NamedTuple):
    """The forward-backward pass. A row with no path has total -inf and zeros elsewhere."""

    log_total: Tensor  # [batch]
    occupancies: Tensor  # [cells], the gradient of `log_total` in the emissions
    stays: Tensor  # [batch, states], expected self-loops: its gradient in `log_stay`

    @classmethod
    def blank(cls, trellis: Trellis) -> "Posteriors":
        """The result if no row had a path, for a kernel to fill in."""
        stays = trellis.log_stay.new_zeros(trellis.offsets.shape)
        return cls(trellis.impossible(), torch.zeros_like(trellis.emissions), stays)


class Alignment(NamedTuple):
    """The Viterbi pass. A row with no path has score -inf and an empty band."""

    log_best: Tensor  # [batch]
    path: Tensor  # [batch, frames], states; -1 for padding
    band: Band  # covers every path within the beam of the best

    @classmethod
    def blank(cls, trellis: Trellis) -> "Alignment":
        """The result if no row had a path, for a kernel to fill in."""
        path = trellis.lengths.new_full((len(trellis.lengths), trellis.frames), -1)
        band = Band(*trellis.lengths.new_zeros(2, *trellis.offsets.shape))
        return cls(trellis.impossible(), path, band)


def log_complement(log_probability: Tensor) -> Tensor:
    """`log(1 - p)` from `log(p)`."""
    return (-log_probability.expm1()).log()
