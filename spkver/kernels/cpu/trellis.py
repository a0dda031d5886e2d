"""The trellis, one row to a thread, visiting only the states that the band holds at each frame."""

import numpy as np
from torch import Tensor

from spkver.kernels.cpu.runtime import Array, arrays, compiled, inner, share_out
from spkver.kernels.operands import NEGLIGIBLE, TIE, Alignment, Posteriors, Trellis

_NEVER = -np.inf
_MOST_CELLS = 2**24  # whose forward scores a row keeps; a longer one works them out again in blocks


def forward(trellis: Trellis, best: bool) -> Tensor:
    return _search(trellis, best, None, None, 0.0)


def forward_backward(trellis: Trellis, arcs: Tensor | None = None) -> Posteriors:
    _, *counts = Posteriors.blank(trellis)
    filled = arrays(*counts, counts[0].new_empty(0, 0, 0) if arcs is None else arcs)
    return Posteriors(_search(trellis, False, filled, None, NEGLIGIBLE), *counts)


def viterbi(trellis: Trellis, beam: float) -> Alignment:
    _, path, band = Alignment.blank(trellis)
    return Alignment(_search(trellis, True, None, arrays(path, *band), beam + TIE), path, band)


def _search(trellis: Trellis, best: bool, counts: Array, alignment: Array, beam: float) -> Tensor:
    log_total = trellis.impossible()
    share_out(
        _rows_share,
        arrays(*trellis.graphs[1:]),
        arrays(trellis.log_stay, trellis.log_leave, *trellis.band, trellis.offsets),
        arrays(trellis.graph, trellis.lengths, trellis.emissions, log_total),
        best,
        counts,
        alignment,
        (float(trellis.beam), beam),
        max(1, _MOST_CELLS // trellis.offsets.shape[1]),
    )
    return log_total


@compiled
def _rows_share(
    graphs: Array,
    by_state: Array,
    by_row: Array,
    best: bool,
    counts: Array,
    alignment: Array,
    beams: Array,
    block: int,
    share: int,
    shares: int,
) -> None:
    log_total = by_row[3]
    for b in range(share, len(log_total), shares):
        log_total[b] = _row(graphs, by_state, by_row, b, best, counts, alignment, beams, block)


@inner
def _row(
    graphs: Array,
    by_state: Array,
    by_row: Array,
    b: int,
    best: bool,
    counts: Array,
    alignment: Array,
    beams: Array,
    block: int,
) -> float:
    """Search row `b`. The backward pass runs only if `counts` or `alignment` wants filling."""
    log_initial, log_final, sources, log_incoming, targets, log_outgoing = graphs
    g, length, emissions = by_row[0][b], by_row[1][b], by_row[2]
    log_stay, log_leave = by_state[0][b], by_state[1][b]
    cells = by_state[2][b], by_state[3][b], by_state[4][b], emissions
    windows, states = _windows(cells[0], cells[1], length), len(log_stay)
    log_exit = log_final[g].astype(np.float64) + log_leave
    incoming = _arcs(sources[g], log_incoming[g], log_stay, log_leave, True)
    only_forward, blocks = counts is None and alignment is None, -(-length // block)
    log_past = np.empty((1 if only_forward else min(length, block), states))
    log_before = np.full((blocks + 1, states), _NEVER)  # in the frame before each block
    search = incoming, log_initial[g], cells, windows, best, beams[0], log_past

    for i in range(blocks):
        log_before[i + 1] = _forward(search, log_before[i], i * block, min(length, (i + 1) * block))
    log_ends, log_total = log_before[blocks] + log_exit, _NEVER
    for s in range(states):
        log_total = _add(log_total, log_ends[s], best)
    if log_total == _NEVER or only_forward:
        return log_total

    outgoing = _arcs(targets[g], log_outgoing[g], log_stay, log_leave, False)
    back = outgoing, _reach(incoming), log_exit, cells, windows, best, beams[1], log_past
    ahead, state = np.full(states, _NEVER), log_ends.argmax()
    for i in range(blocks - 1, -1, -1):
        frames = i * block, min(length, (i + 1) * block)
        if i < blocks - 1:
            _forward(search, log_before[i], frames[0], frames[1])
        _backward(back, ahead, frames, log_total, b, counts, alignment)
        if alignment is not None:
            path = alignment[0][b]
            state = _backtrace(incoming, cells, log_before[i], log_past, frames, state, path)
    return log_total


@inner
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


@inner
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


@inner(forceinline=True)
def _add(a: float, b: float, best: bool) -> float:
    """The semiring's sum."""
    top, gap = max(a, b), -abs(a - b)
    if best or not gap > -NEGLIGIBLE:
        return top
    return top + np.log(np.float32(1) + np.exp(np.float32(gap)))


@inner(forceinline=True)
def _step(arcs: Array, neighbours: Array, s: int, best: bool) -> float:
    """The semiring's sum over a state's arcs, of each arc's score and its far end's."""
    far, scores, degrees = arcs
    total = _add(neighbours[s] + scores[s, 0], neighbours[far[s, 1]] + scores[s, 1], best)
    for k in range(2, degrees[s]):
        total = _add(total, neighbours[far[s, k]] + scores[s, k], best)
    return total


@inner
def _forward(search: Array, log_before: Array, begin: int, end: int) -> Array:
    """Fill `log_past` (or reuse its only row) for some frames; return the last one's scores."""
    arcs, log_initial, (start, stop, offsets, emissions), windows, best, beam, log_past = search
    behind, stale = log_before.copy(), np.uint32(0)
    for t in range(begin, end):
        low, high, now = windows[t, 0], windows[t, 1], np.uint32(min(t - begin, len(log_past) - 1))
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


@inner
def _backward(
    search: Array,
    ahead: Array,
    frames: Array,
    log_total: float,
    b: int,
    counts: Array,
    alignment: Array,
) -> None:
    """Record each cell whose paths come within the beam of the total, and drop the others.

    `ahead` holds the scores of the frame after these `frames`, and is left with their first's.
    """
    arcs, reach, log_exit, (_, _, offsets, emissions), windows, best, beam, log_past = search
    log_loops, now = arcs[1][:, 0], np.empty(len(offsets))
    first, stop = np.uint32(0), np.uint32(len(offsets))  # the states that lead to a kept cell
    stale = first, stop
    for t in range(frames[1] - 1, frames[0] - 1, -1):
        low, high = max(windows[t, 0], first), min(windows[t, 1], stop)
        first, stop = np.uint32(len(offsets)), np.uint32(0)
        for s in range(low, high):
            now[s] = _NEVER
            log_future = log_exit[s] if t == len(windows) - 1 else _step(arcs, ahead, s, best)
            log_share = log_past[t - frames[0], s] - log_total
            if log_share + log_future > -beam:
                cell = np.uint64(offsets[s] + t)
                now[s] = log_future + emissions[cell]
                first, stop = min(first, reach[s, 0]), max(stop, reach[s, 1])
                if counts is not None:
                    counts[0][cell] += np.exp(np.float32(log_share + log_future))
                    counts[1][b, s] += np.exp(np.float32(log_share + log_loops[s] + ahead[s]))
                    for k in range(1, arcs[2][s] if len(counts[2]) else 1):
                        log_taken = log_share + arcs[1][s, k] + ahead[arcs[0][s, k]]
                        if log_taken > -beam:
                            counts[2][b, s, k - 1] += np.exp(np.float32(log_taken))
                if alignment is not None:
                    alignment[1][b, s] = t
                    alignment[2][b, s] = max(alignment[2][b, s], t + 1)
        for s in range(stale[0], stale[1]):
            ahead[s] = _NEVER
        for s in range(low, high):
            ahead[s] = now[s]
        stale = low, high


@inner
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


@inner
def _backtrace(
    arcs: Array,
    cells: Array,
    log_before: Array,
    log_past: Array,
    frames: Array,
    state: int,
    path: Array,
) -> int:
    """From the `state` of the last of some `frames`; returns that of the frame before them."""
    far, scores, degrees = arcs
    start, stop, _, _ = cells
    for t in range(frames[1] - 1, frames[0] - 1, -1):
        path[t], top, here = state, _NEVER, state
        behind = log_past[t - frames[0] - 1] if t > frames[0] else log_before
        for k in range(degrees[here]):
            s: Array = np.int64(far[here, k])
            if start[s] < t <= stop[s] and behind[s] + scores[here, k] > top:
                top, state = behind[s] + scores[here, k], s
    return state
