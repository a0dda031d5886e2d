"""The trellis, one row to a thread, visiting only the states that the band holds at each frame."""

import numpy as np
from numba import prange
from torch import Tensor

from spkver.kernels.cpu.runtime import Array, arrays, compiled, threads
from spkver.kernels.operands import NEGLIGIBLE, TIE, Alignment, Posteriors, Trellis

_NEVER = -np.inf


def forward(trellis: Trellis, best: bool) -> Tensor:
    return _search(trellis, best, None, None, 0.0)


def forward_backward(trellis: Trellis) -> Posteriors:
    _, *counts = Posteriors.blank(trellis)
    return Posteriors(_search(trellis, False, arrays(*counts), None, NEGLIGIBLE), *counts)


def viterbi(trellis: Trellis, beam: float) -> Alignment:
    _, path, band = Alignment.blank(trellis)
    return Alignment(_search(trellis, True, None, arrays(path, *band), beam + TIE), path, band)


def _search(trellis: Trellis, best: bool, counts: Array, alignment: Array, beam: float) -> Tensor:
    log_total = trellis.impossible()
    _rows(
        arrays(*trellis.graphs[1:]),
        arrays(trellis.log_stay, trellis.log_leave, *trellis.band, trellis.offsets),
        *arrays(trellis.graph, trellis.lengths, trellis.emissions, log_total),
        best,
        counts,
        alignment,
        (float(trellis.beam), beam),
        threads(),
    )
    return log_total


@compiled(parallel=True)
def _rows(
    graphs: Array,
    by_state: Array,
    graph: Array,
    lengths: Array,
    emissions: Array,
    log_total: Array,
    best: bool,
    counts: Array,
    alignment: Array,
    beams: Array,
    shares: int,
) -> None:
    for share in prange(shares):
        for b in range(share, len(graph), shares):
            log_total[b] = _row(
                graphs, by_state, graph[b], b, lengths[b], emissions, best, counts, alignment, beams
            )


@compiled
def _row(
    graphs: Array,
    by_state: Array,
    g: int,
    b: int,
    length: int,
    emissions: Array,
    best: bool,
    counts: Array,
    alignment: Array,
    beams: Array,
) -> float:
    """Search row `b`. The backward pass runs only if `counts` or `alignment` wants filling."""
    log_initial, log_final, sources, log_incoming, targets, log_outgoing = graphs
    log_stay, log_leave = by_state[0][b], by_state[1][b]
    cells = by_state[2][b], by_state[3][b], by_state[4][b], emissions
    windows = _windows(cells[0], cells[1], length)
    log_exit = log_final[g].astype(np.float64) + log_leave
    incoming = _arcs(sources[g], log_incoming[g], log_stay, log_leave, True)
    log_past = np.empty((1 if counts is None and alignment is None else length, len(log_stay)))

    log_last = _forward(incoming, log_initial[g], cells, windows, best, beams[0], log_past)
    log_total, last = _NEVER, 0
    for s in range(len(log_last)):
        if log_last[s] + log_exit[s] > log_last[last] + log_exit[last]:
            last = s
        log_total = _add(log_total, log_last[s] + log_exit[s], best)
    if log_total == _NEVER or (counts is None and alignment is None):
        return log_total

    outgoing = _arcs(targets[g], log_outgoing[g], log_stay, log_leave, False)
    _backward(
        outgoing,
        _reach(incoming),
        log_exit,
        cells,
        windows,
        best,
        log_past,
        log_total,
        beams[1],
        b,
        counts,
        alignment,
    )
    if alignment is not None:
        _backtrace(incoming, cells, log_past, last, alignment[0][b])
    return log_total


@compiled
def _windows(start: Array, stop: Array, length: int) -> Array:
    """For each frame, a range of states that holds the band. Both ends only rise with time."""
    windows = np.zeros((length, 2), np.uint32)
    windows[:, 0] = len(start)
    for s in range(len(start) - 1, -1, -1):
        if start[s] < stop[s]:
            windows[stop[s] - 1, 0] = s
            windows[start[s], 1] = max(windows[start[s], 1], s + 1)
    for t in range(1, length):
        windows[t, 1] = max(windows[t, 1], windows[t - 1, 1])
        windows[-t - 1, 0] = min(windows[-t - 1, 0], windows[-t, 0])
    return windows


@compiled
def _arcs(
    ends: Array, log_weights: Array, log_stay: Array, log_leave: Array, incoming: bool
) -> Array:
    """Each state's far ends, scores and number of arcs, its self-loop first."""
    states, most = ends.shape
    far, scores = np.empty((states, most + 1), np.uint32), np.empty((states, most + 1))
    degrees = np.ones(states, np.uint32)
    for s in range(states):
        far[s, 0], scores[s, 0] = s, log_stay[s]
        for k in range(most):
            leaving = np.float64(log_leave[ends[s, k] if incoming else s])
            far[s, k + 1], scores[s, k + 1] = ends[s, k], log_weights[s, k] + leaving
            if log_weights[s, k] > _NEVER:
                degrees[s] = k + 2
    return far, scores, degrees


@compiled(forceinline=True)
def _add(a: float, b: float, best: bool) -> float:
    """The semiring's sum."""
    top, gap = max(a, b), -abs(a - b)
    if best or not gap > -NEGLIGIBLE:
        return top
    return top + np.log(np.float32(1) + np.exp(np.float32(gap)))


@compiled(forceinline=True)
def _step(arcs: Array, neighbours: Array, s: int, best: bool) -> float:
    """The semiring's sum over a state's arcs, of each arc's score and its far end's."""
    far, scores, degrees = arcs
    total = _add(neighbours[s] + scores[s, 0], neighbours[far[s, 1]] + scores[s, 1], best)
    for k in range(2, degrees[s]):
        total = _add(total, neighbours[far[s, k]] + scores[s, k], best)
    return total


@compiled
def _forward(
    arcs: Array,
    log_initial: Array,
    cells: Array,
    windows: Array,
    best: bool,
    beam: float,
    log_past: Array,
) -> Array:
    """Fill `log_past` (or reuse its only row) within the windows; return the last frame's."""
    start, stop, offsets, emissions = cells
    behind, stale = np.full(len(start), _NEVER), windows[0, 0] if len(windows) else np.uint32(0)
    for t in range(len(windows)):
        low, high, now = windows[t, 0], windows[t, 1], np.uint32(min(t, len(log_past) - 1))
        for s in range(low, high):
            score = _NEVER
            if start[s] <= t < stop[s]:
                score = log_initial[s]
                if t:  # with `best` as a constant, Viterbi's step compiles to no branch
                    score = _step(arcs, behind, s, True) if best else _step(arcs, behind, s, False)
                score += emissions[np.uint64(offsets[s] + t)]
            log_past[now, s] = score
        if beam < np.inf and low < high:
            floor = log_past[now, low:high].max() - beam
            for s in range(low, high):
                log_past[now, s] = log_past[now, s] if log_past[now, s] >= floor else _NEVER
        for s in range(stale, low):
            behind[s] = _NEVER
        for s in range(low, high):
            behind[s] = log_past[now, s]
        stale = low
    return behind


@compiled
def _backward(
    arcs: Array,
    reach: Array,
    log_exit: Array,
    cells: Array,
    windows: Array,
    best: bool,
    log_past: Array,
    log_total: float,
    beam: float,
    b: int,
    counts: Array,
    alignment: Array,
) -> None:
    """Record each cell whose paths come within `beam` of the total, and drop the others."""
    _, _, offsets, emissions = cells
    log_loops = arcs[1][:, 0]
    ahead, now = np.full(len(offsets), _NEVER), np.empty(len(offsets))
    first, stop = np.uint32(0), np.uint32(len(offsets))  # the states that lead to a kept cell
    stale = first, first
    for t in range(len(windows) - 1, -1, -1):
        low, high = max(windows[t, 0], first), min(windows[t, 1], stop)
        first, stop = np.uint32(len(offsets)), np.uint32(0)
        for s in range(low, high):
            now[s] = _NEVER
            log_future = log_exit[s] if t == len(windows) - 1 else _step(arcs, ahead, s, best)
            log_share = log_past[t, s] - log_total
            if log_share + log_future > -beam:
                cell = np.uint64(offsets[s] + t)
                now[s] = log_future + emissions[cell]
                first, stop = min(first, reach[s, 0]), max(stop, reach[s, 1])
                if counts is not None:
                    counts[0][cell] += np.exp(np.float32(log_share + log_future))
                    counts[1][b, s] += np.exp(np.float32(log_share + log_loops[s] + ahead[s]))
                if alignment is not None:
                    alignment[1][b, s] = t
                    alignment[2][b, s] = max(alignment[2][b, s], t + 1)
        for s in range(stale[0], stale[1]):
            ahead[s] = _NEVER
        for s in range(low, high):
            ahead[s] = now[s]
        stale = low, high


@compiled
def _reach(incoming: Array) -> Array:
    """For each state, a range that holds every state with an arc to it."""
    far, _, degrees = incoming
    reach = np.empty((len(far), 2), np.uint32)
    for s in range(len(far)):
        low, high = far[s, 0], far[s, 0]
        for k in range(1, degrees[s]):
            low, high = min(low, far[s, k]), max(high, far[s, k])
        reach[s, 0], reach[s, 1] = low, high + 1
    return reach


@compiled
def _backtrace(arcs: Array, cells: Array, log_past: Array, state: int, path: Array) -> None:
    far, scores, degrees = arcs
    start, stop, _, _ = cells
    for t in range(len(log_past) - 1, 0, -1):
        path[t], top, here = state, _NEVER, state
        for k in range(degrees[here]):
            s: Array = np.int64(far[here, k])
            if start[s] < t <= stop[s] and log_past[t - 1, s] + scores[here, k] > top:
                top, state = log_past[t - 1, s] + scores[here, k], s
    path[0] = state
