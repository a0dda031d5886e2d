"""The trellis, one row to a thread, visiting only the states that the band holds at each frame."""

from math import exp
from typing import NamedTuple

import numpy as np
from torch import Tensor

from spkver.kernels.cpu.runtime import Array, arrays, compiled, inner, share_out, threads
from spkver.kernels.operands import NEGLIGIBLE, TIE, Alignment, Posteriors, Trellis

_NEVER = -np.inf
_MOST_CELLS = 2**24  # whose forward scores a row keeps; a longer one works them out again in blocks
_STEPS_PER_NAT = 256  # between which a line is as exact as float32
_LOG_SUMS = np.log1p(np.exp(-np.arange(NEGLIGIBLE * _STEPS_PER_NAT + 2) / _STEPS_PER_NAT))


class _Arcs(NamedTuple):
    """Of each state in one direction, its self-loop first."""

    far: Array  # [states, arcs], their other ends
    scores: Array  # [states, arcs]
    degrees: Array  # [states]


class _Workspace(NamedTuple):
    incoming: _Arcs
    outgoing: _Arcs
    reach: Array  # [states, 2], a range that holds every state with an arc to each
    windows: Array  # [frames, 2], a range of states that holds the band; both ends only rise
    log_past: Array  # [frames of a block, states], forward scores; one row if none is kept
    log_before: Array  # [blocks + 1, states], those of the frame before each block
    vectors: Array  # [3, states]: scores of ending, and of the frame ahead and this one


def forward(trellis: Trellis, best: bool) -> Tensor:
    return _search(trellis, best)


def forward_backward(trellis: Trellis, arcs: Tensor | None = None) -> Posteriors:
    _, *counts = Posteriors.blank(trellis)
    filled = arrays(*counts, counts[0].new_empty(0, 0, 0) if arcs is None else arcs)
    return Posteriors(_search(trellis, False, NEGLIGIBLE, counts=filled), *counts)


def viterbi(trellis: Trellis, beam: float) -> Alignment:
    _, path, band = Alignment.blank(trellis)
    return Alignment(_search(trellis, True, beam + TIE, alignment=arrays(path, *band)), path, band)


def _search(
    trellis: Trellis, best: bool, beam: float = 0.0, counts: tuple = (), alignment: tuple = ()
) -> Tensor:
    """The backward pass runs only if `counts` or `alignment` wants filling.

    Empty arrays stand for the others, so that one compiled kernel serves every search.
    """
    graphs, frames, states = trellis.graphs, trellis.frames, trellis.offsets.shape[1]
    block, log_total = max(1, min(frames, _MOST_CELLS // states)), trellis.impossible()

    def new_arcs(ends: Tensor) -> _Arcs:
        shape = states, ends.shape[2] + 1
        return _Arcs(np.empty(shape, np.uint32), np.empty(shape), np.empty(states, np.uint32))

    def new_workspace() -> _Workspace:
        ranges = (np.empty((rows, 2), np.uint32) for rows in (states, frames))
        heights = block if counts or alignment else 1, frames // block + 2, 3
        tables = (np.empty((height, states)) for height in heights)
        return _Workspace(new_arcs(graphs.sources), new_arcs(graphs.targets), *ranges, *tables)

    share_out(
        _rows_share,
        threads(64 * frames * trellis.offsets.numel()),
        new_workspace,
        arrays(*graphs[1:]),
        arrays(trellis.log_stay, trellis.log_leave, *trellis.band, trellis.offsets),
        arrays(trellis.graph, trellis.lengths, trellis.emissions, log_total),
        counts or tuple(np.empty((0,) * axes, np.float32) for axes in (1, 2, 3)),
        alignment or (np.empty((0, 0), np.int64),) * 3,
        (best, float(trellis.beam), beam, block),
    )
    return log_total


@compiled
def _rows_share(
    graphs: Array,
    by_state: Array,
    by_row: Array,
    counts: Array,
    alignment: Array,
    options: Array,
    space: _Workspace,
    share: int,
    shares: int,
) -> None:
    log_initial, log_final, sources, log_incoming, targets, log_outgoing = graphs
    graph, lengths, emissions, log_totals = by_row
    best, forward_beam, beam, block = options
    log_exit, ahead, log_before = space.vectors[0], space.vectors[1], space.log_before
    for b in range(share, len(graph), shares):
        g, steps, windows = graph[b], (by_state[0][b], by_state[1][b]), space.windows[: lengths[b]]
        cells = by_state[2][b], by_state[3][b], by_state[4][b], emissions
        _find_windows(cells[0], cells[1], windows)
        _list_arcs(sources[g], log_incoming[g], steps, np.bool_(True), space.incoming)
        for s in range(len(log_exit)):
            log_exit[s] = np.float64(log_final[g, s]) + steps[1][s]
            log_before[0, s] = ahead[s] = _NEVER

        search, blocks = (
            (log_initial[g], cells, windows, best, forward_beam),
            -(-lengths[b] // block),
        )
        for i in range(blocks):
            _forward(search, space, i, block)
        log_total, log_top, state = _NEVER, _NEVER, np.int64(0)
        for s in range(len(log_exit)):
            log_end = log_before[blocks, s] + log_exit[s]
            log_total = _add(log_total, log_end, best)
            if log_end > log_top:
                log_top, state = log_end, np.int64(s)
        log_totals[b] = log_total
        if log_total == _NEVER or len(counts[1]) + len(alignment[1]) == 0:
            continue

        _list_arcs(targets[g], log_outgoing[g], steps, np.bool_(False), space.outgoing)
        _find_reach(space.incoming, space.reach)
        for i in range(blocks - 1, -1, -1):
            frames = i * block, min(lengths[b], (i + 1) * block)
            if i < blocks - 1:
                _forward(search, space, i, block)
            _backward((cells, windows, best, beam, log_total), space, frames, b, counts, alignment)
            if len(alignment[1]):
                path = alignment[0][b]
                state = _backtrace(cells, space, log_before[i], frames, state, path)


@inner
def _find_windows(start: Array, stop: Array, windows: Array) -> None:
    length = len(windows)
    for t in range(length):
        windows[t, 0], windows[t, 1] = len(start), 0
    for s in range(len(start) - 1, -1, -1):
        if start[s] < stop[s]:
            windows[stop[s] - 1, 0] = s
            if windows[start[s], 1] == 0:
                windows[start[s], 1] = s + 1
    for t in range(1, length):
        windows[t, 1] = max(windows[t, 1], windows[t - 1, 1])
        windows[-t - 1, 0] = min(windows[-t - 1, 0], windows[-t, 0])


@inner
def _list_arcs(ends: Array, log_weights: Array, steps: Array, incoming: bool, arcs: _Arcs) -> None:
    (log_stay, log_leave), (far, scores, degrees) = steps, arcs
    for s in range(len(ends)):
        far[s, 0], scores[s, 0], degrees[s] = s, log_stay[s], 1
        for k in range(ends.shape[1]):
            leaving = np.float64(log_leave[ends[s, k] if incoming else s])
            far[s, k + 1], scores[s, k + 1] = ends[s, k], log_weights[s, k] + leaving
            if log_weights[s, k] > _NEVER:
                degrees[s] = k + 2


@inner
def _find_reach(incoming: _Arcs, reach: Array) -> None:
    far, _, degrees = incoming
    for s in range(len(far)):
        low, high = far[s, 0], far[s, 0]
        for k in range(1, degrees[s]):
            low, high = min(low, far[s, k]), max(high, far[s, k])
        reach[s, 0], reach[s, 1] = low, high + 1


@inner(forceinline=True)
def _add(a: float, b: float, best: bool) -> float:
    """The semiring's sum."""
    top, gap = max(a, b), abs(a - b)
    if best or not gap < NEGLIGIBLE:
        return top
    step = np.uint32(gap * _STEPS_PER_NAT)
    below, above = _LOG_SUMS[step], _LOG_SUMS[step + np.uint32(1)]
    return top + (below + (gap * _STEPS_PER_NAT - step) * (above - below))


@inner(forceinline=True)
def _step(arcs: _Arcs, neighbours: Array, s: int, best: bool) -> float:
    """The semiring's sum over a state's arcs, of each arc's score and its far end's."""
    far, scores, degrees = arcs
    total = _add(neighbours[s] + scores[s, 0], neighbours[far[s, 1]] + scores[s, 1], best)
    for k in range(2, degrees[s]):
        total = _add(total, neighbours[far[s, k]] + scores[s, k], best)
    return total


@inner
def _forward(search: Array, space: _Workspace, number: int, block: int) -> None:
    """Fill `log_past` (or reuse its only row) for a block, and `log_before` for the next."""
    log_initial, (start, stop, offsets, emissions), windows, best, beam = search
    arcs, log_past, behind = space.incoming, space.log_past, space.log_before[number + 1]
    for s in range(len(behind)):
        behind[s] = space.log_before[number, s]
    begin, stale = number * block, np.uint32(0)
    for t in range(begin, min(begin + block, len(windows))):
        low, high, now = windows[t, 0], windows[t, 1], log_past[min(t - begin, len(log_past) - 1)]
        for s in range(low, high):
            score = _NEVER
            if start[s] <= t < stop[s]:
                score = log_initial[s]
                if t:  # with `best` as a constant, Viterbi's step compiles to no branch
                    score = _step(arcs, behind, s, True) if best else _step(arcs, behind, s, False)
                score += emissions[np.uint64(offsets[s] + t)]
            now[s] = score
        if beam < np.inf:
            floor = _NEVER
            for s in range(low, high):
                floor = max(floor, now[s] - beam)
            for s in range(low, high):
                now[s] = now[s] if now[s] >= floor else _NEVER
        for s in range(stale, low):
            behind[s] = _NEVER
        for s in range(low, high):
            behind[s] = now[s]
        stale = low


@inner
def _backward(
    search: Array, space: _Workspace, frames: Array, b: int, counts: Array, alignment: Array
) -> None:
    """Record each cell whose paths come within the beam of the total, and drop the others.

    `ahead` holds the scores of the frame after these `frames`, and is left with their first's.
    """
    (_, _, offsets, emissions), windows, best, beam, log_total = search
    (occupancies, stays, taken), (_, near_start, near_stop) = counts, alignment
    log_exit, ahead, now = space.vectors[0], space.vectors[1], space.vectors[2]
    arcs, reach, log_past = space.outgoing, space.reach, space.log_past
    first, stop = np.uint32(0), np.uint32(len(offsets))  # the states that lead to a kept cell
    stale = first, stop
    for t in range(frames[1] - 1, frames[0] - 1, -1):
        low, high = max(windows[t, 0], first), min(windows[t, 1], stop)
        first, stop = np.uint32(len(offsets)), np.uint32(0)
        for s in range(low, high):
            now[s] = _NEVER
            log_future = log_exit[s] if t == len(windows) - 1 else _step(arcs, ahead, s, best)
            log_share = log_past[t - frames[0], s] - log_total
            if not log_share + log_future > -beam:
                continue
            cell = np.uint64(offsets[s] + t)
            now[s] = log_future + emissions[cell]
            first, stop = min(first, reach[s, 0]), max(stop, reach[s, 1])
            if best:
                near_start[b, s], near_stop[b, s] = t, max(near_stop[b, s], t + 1)
                continue
            occupancies[cell] += exp(np.float32(log_share + log_future))
            stays[b, s] += exp(np.float32(log_share + arcs.scores[s, 0] + ahead[s]))
            for k in range(1, arcs.degrees[s] if len(taken) else 1):
                log_taken = log_share + arcs.scores[s, k] + ahead[arcs.far[s, k]]
                if log_taken > -beam:
                    taken[b, s, k - 1] += exp(np.float32(log_taken))
        for s in range(stale[0], stale[1]):
            ahead[s] = _NEVER
        for s in range(low, high):
            ahead[s] = now[s]
        stale = low, high


@inner
def _backtrace(
    cells: Array, space: _Workspace, log_before: Array, frames: Array, state: Array, path: Array
) -> Array:
    """From the `state` of the last of some `frames`; returns that of the frame before them."""
    (far, scores, degrees), (start, stop, _, _) = space.incoming, cells
    for t in range(frames[1] - 1, frames[0] - 1, -1):
        path[t], top, here = state, _NEVER, state
        behind = space.log_past[t - frames[0] - 1] if t > frames[0] else log_before
        for k in range(degrees[here]):
            s: Array = np.int64(far[here, k])
            if start[s] < t <= stop[s] and behind[s] + scores[here, k] > top:
                top, state = behind[s] + scores[here, k], s
    return state
