"""One recursion, run forwards or backwards, summing over paths or keeping the best."""

from collections.abc import Iterator
from math import inf

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.kernels.operands import TIE, Alignment, Band, Graphs, Posteriors, Trellis

_COPIES = 2  # a search here takes twice the memory for a cell that the tuned kernels do


def forward(trellis: Trellis, best: bool) -> Tensor:
    log_total = trellis.impossible()
    for rows, part in _parts(trellis):
        log_total[rows] = _Search(part, best).log_total
    return log_total


def forward_backward(trellis: Trellis, arcs: Tensor | None = None) -> Posteriors:
    log_total, occupancies, stays = Posteriors.blank(trellis)
    for rows, part in _parts(trellis):
        search = _Search(part, best=False)
        log_future = search.future()
        log_past = search.log_past - search.log_total.nan_to_num(neginf=0)[:, None, None]
        shares = (log_past + log_future).exp()[search.inside]
        occupancies.index_add_(0, search.cells[search.inside], shares.to(occupancies))
        log_onward = (search.emissions + log_future)[:, 1:]
        stays[rows] = (log_past[:, :-1] + search.log_stay[:, None] + log_onward).exp().sum(1)
        log_total[rows] = search.log_total
        for t in range(search.frames - 1) if arcs is not None else ():
            log_taken = search.log_outgoing + _at(log_onward[:, t], search.targets)
            arcs[rows] += (log_past[:, t, :, None] + log_taken[..., 1:]).exp()  # type: ignore[index]
    return Posteriors(log_total, occupancies, stays)


def viterbi(trellis: Trellis, beam: float) -> Alignment:
    log_best, path, band = Alignment.blank(trellis)
    for rows, part in _parts(trellis):
        log_best[rows], path[rows], (band.start[rows], band.stop[rows]) = _aligned(part, beam)
    return Alignment(log_best, path, band)


def _parts(trellis: Trellis) -> Iterator[tuple[slice, Trellis]]:
    """As many rows at a time as the budget allows, if each is written out in full."""
    batch, states = trellis.offsets.shape
    arcs = trellis.graphs.sources.shape[2] + trellis.graphs.targets.shape[2]
    cost = _COPIES * states * (trellis.frames + arcs)
    for rows in slices(batch * bool(len(trellis.emissions)), cost, budget(trellis.lengths.device)):
        yield rows, trellis.rows(rows)


def _aligned(trellis: Trellis, beam: float) -> Alignment:
    search = _Search(trellis, best=True)
    log_through = search.log_past + search.future()
    near = log_through > search.log_total[:, None, None] - beam - TIE
    stop = (near * (search.times + 1)).amax(1)
    start = torch.where(near, search.times, stop[:, None]).amin(1)

    rows = torch.arange(len(stop), device=stop.device)
    path = stop.new_full((len(stop), search.frames), -1)
    state = torch.zeros_like(rows)
    for t in reversed(range(search.frames)):
        sources, log_past = search.sources[rows, state], search.log_past[:, t]
        arc = (log_past.gather(1, sources) + search.log_incoming[rows, state]).argmax(1)
        last = (log_past + search.log_exit).argmax(1)
        state = torch.where(trellis.lengths == t + 1, last, sources[rows, arc])
        path[:, t] = torch.where((t < trellis.lengths) & search.log_total.isfinite(), state, -1)
    return Alignment(search.log_total, path[:, : trellis.frames], Band(start, stop))


class _Search:
    """A trellis written out in full, [batch, frames, states], with its forward pass."""

    def __init__(self, trellis: Trellis, best: bool) -> None:
        self.best, self.lengths, self.frames = best, trellis.lengths, max(trellis.frames, 1)
        graphs = Graphs(*(tensor[trellis.graph] for tensor in trellis.graphs))
        device = trellis.emissions.device

        self.times = torch.arange(self.frames, device=device)[:, None]
        start, stop = (edge[:, None] for edge in trellis.band)
        self.inside = (start <= self.times) & (self.times < stop)
        self.cells = torch.where(self.inside, trellis.offsets[:, None] + self.times, 0)
        self.emissions = trellis.emissions[self.cells].double().where(self.inside, -inf)

        # The self-loop becomes each state's first arc, and the other arcs pay for leaving.
        self.log_stay, log_leave = trellis.log_stay.double(), trellis.log_leave.double()
        itself = torch.arange(log_leave.shape[1], device=device).expand_as(log_leave)[..., None]
        log_loop = self.log_stay[..., None]
        self.sources = torch.cat([itself, graphs.sources], 2)
        self.targets = torch.cat([itself, graphs.targets], 2)
        log_incoming = graphs.log_incoming + _at(log_leave, graphs.sources)
        self.log_incoming = torch.cat([log_loop, log_incoming], 2)
        self.log_outgoing = torch.cat([log_loop, graphs.log_outgoing + log_leave[..., None]], 2)
        self.log_exit = graphs.log_final + log_leave

        past, arriving = [], graphs.log_initial.double()
        for t in range(self.frames):
            scores = arriving + self.emissions[:, t]
            past.append(scores.where(scores >= scores.amax(1, True) - trellis.beam, -inf))
            arriving = self._step(past[-1], self.sources, self.log_incoming)
        self.log_past = torch.stack(past, 1)
        self.emissions = self.emissions.where(self.log_past > -inf, -inf)
        rows = torch.arange(len(self.lengths), device=device)
        self.log_total = self._add(self.log_past[rows, self.lengths - 1] + self.log_exit)

    def future(self) -> Tensor:
        """The backward pass: the score of what follows each cell."""
        ahead, future = torch.full_like(self.log_exit, -inf), []
        for t in reversed(range(self.frames)):
            onward = self._step(ahead, self.targets, self.log_outgoing)
            future.append(torch.where(self.lengths[:, None] == t + 1, self.log_exit, onward))
            ahead = future[-1] + self.emissions[:, t]
        return torch.stack(future[::-1], 1)

    def _step(self, scores: Tensor, ends: Tensor, log_weights: Tensor) -> Tensor:
        return self._add(_at(scores, ends) + log_weights)

    def _add(self, scores: Tensor) -> Tensor:
        return scores.amax(-1) if self.best else scores.logsumexp(-1)


def _at(values: Tensor, ends: Tensor) -> Tensor:
    """`values` [batch, states] at the far `ends` [batch, states, arcs] of arcs."""
    return values.gather(1, ends.flatten(1)).view_as(ends)
