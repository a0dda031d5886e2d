"""The trellis, one row to a program: all its states in registers, the whole time loop inside.

Scores are float64, so that long phrases lose nothing; `exp` and `log` see only float32 differences.
"""

import triton
import triton.language as tl
from torch import Tensor

from spkver.kernels import reference
from spkver.kernels.operands import NEGLIGIBLE, TIE, Alignment, Posteriors, Trellis

_MOST_ARCS = 2**14  # padded states x arcs that one program holds; larger graphs run in torch
_NEVER = tl.constexpr(-float("inf"))


def forward(trellis: Trellis, best: bool) -> Tensor:
    if not _fits(trellis):
        return reference.forward(trellis, best)
    return _launch(trellis, best, 0.0)


def forward_backward(trellis: Trellis) -> Posteriors:
    if not _fits(trellis):
        return reference.forward_backward(trellis)
    _, *counts = Posteriors.blank(trellis)
    return Posteriors(_launch(trellis, False, NEGLIGIBLE, counts=counts), *counts)


def viterbi(trellis: Trellis, beam: float) -> Alignment:
    if not _fits(trellis):
        return reference.viterbi(trellis, beam)
    _, path, band = Alignment.blank(trellis)
    return Alignment(_launch(trellis, True, beam + TIE, alignment=[path, *band]), path, band)


def _blocks(trellis: Trellis) -> tuple[int, int]:
    graphs = trellis.graphs
    arcs = max(graphs.sources.shape[2], graphs.targets.shape[2])
    return max(32, triton.next_power_of_2(graphs.pdfs.shape[1])), triton.next_power_of_2(arcs)


def _fits(trellis: Trellis) -> bool:
    states, arcs = _blocks(trellis)
    return states * arcs <= _MOST_ARCS


def _launch(
    trellis: Trellis,
    best: bool,
    beam: float,
    counts: list[Tensor] | None = None,
    alignment: list[Tensor] | None = None,
) -> Tensor:
    batch, states = trellis.offsets.shape
    block_states, block_arcs = _blocks(trellis)
    log_total = trellis.impossible()
    log_past = log_total.new_empty(batch, trellis.frames, states) if counts or alignment else None
    inputs = (
        *trellis.graphs[1:],
        trellis.graph,
        trellis.lengths,
        trellis.log_stay,
        trellis.log_leave,
        *trellis.band,
        trellis.offsets,
        trellis.emissions,
    )
    _search[(batch,)](
        *(tensor.contiguous() for tensor in inputs),
        log_total,
        log_past,
        *(counts or (None, None)),
        *(alignment or (None, None, None)),
        beam,
        trellis.beam if trellis.beam < float("inf") else None,
        trellis.frames,
        states,
        trellis.graphs.sources.shape[2],
        trellis.graphs.targets.shape[2],
        BEST=best,
        BLOCK_S=block_states,
        BLOCK_K=block_arcs,
        num_warps=min(16, max(1, block_states * block_arcs // 256)),
    )
    return log_total


@triton.jit
def _arcs(ends, log_weights, at, real, arcs, BLOCK_K: tl.constexpr):
    """Far ends and weights [states, arcs] of the states `at`."""
    k = tl.arange(0, BLOCK_K)[None, :]
    places, mask = at[:, None] * arcs + k, real[:, None] & (k < arcs)
    far = tl.load(ends + places, mask, 0).to(tl.int32)
    return far, tl.load(log_weights + places, mask, _NEVER).to(tl.float64)


@triton.jit
def _at(values, far):
    """`values` [states] at the `far` ends [states, arcs] of arcs."""
    return tl.reshape(tl.gather(values, tl.ravel(far), 0), far.shape)


@triton.jit
def _exp(difference):
    """Zero where the difference is -inf, or NaN from -inf less -inf."""
    return tl.where(difference > _NEVER, tl.exp(difference.to(tl.float32)), 0.0)


@triton.jit
def _step(scores, log_stay, far, log_arcs, BEST: tl.constexpr):
    """The semiring's sum over each state's self-loop and arcs."""
    own, others = scores + log_stay, _at(scores, far) + log_arcs
    top = tl.maximum(own, tl.max(others, 1))
    if not BEST:
        top += tl.log(_exp(own - top) + tl.sum(_exp(others - top[:, None]), 1))
    return top


@triton.jit(do_not_specialize=["frames", "states", "arcs_in", "arcs_out"])
def _search(
    log_initials, log_finals, sources, log_incoming, targets, log_outgoing,
    graphs, lengths, log_stays, log_leaves, starts, stops, offsets, emissions,
    log_totals, log_pasts, occupancies, stays, path, near_starts, near_stops,
    beam, forward_beam, frames, states, arcs_in, arcs_out,
    BEST: tl.constexpr, BLOCK_S: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """The backward pass runs only if there is `log_pasts` to keep the forward one in."""
    b = tl.program_id(0).to(tl.int64)
    s = tl.arange(0, BLOCK_S)
    real, in_row, in_graph = s < states, b * states + s, tl.load(graphs + b) * states + s
    length = tl.load(lengths + b).to(tl.int32)
    start = tl.load(starts + in_row, real, 0).to(tl.int32)
    stop = tl.load(stops + in_row, real, 0).to(tl.int32)
    cells = tl.load(offsets + in_row, real, 0)
    log_stay = tl.load(log_stays + in_row, real, 0.0).to(tl.float64)
    log_leave = tl.load(log_leaves + in_row, real, 0.0).to(tl.float64)
    log_exit = tl.load(log_finals + in_graph, real, _NEVER) + log_leave
    far, log_arcs = _arcs(sources, log_incoming, in_graph, real, arcs_in, BLOCK_K)
    log_arcs += _at(log_leave, far)

    arriving = tl.load(log_initials + in_graph, real, _NEVER).to(tl.float64)
    log_past = tl.full((BLOCK_S,), _NEVER, tl.float64)
    for t in range(length):
        inside = (start <= t) & (t < stop)
        log_past = arriving + tl.load(emissions + cells + t, inside, _NEVER)
        if forward_beam is not None:
            log_past = tl.where(log_past >= tl.max(log_past) - forward_beam, log_past, _NEVER)
        if log_pasts is not None:
            tl.store(log_pasts + (b * frames + t) * states + s, log_past, inside)
        arriving = _step(log_past, log_stay, far, log_arcs, BEST)
    log_total = tl.max(log_past + log_exit)
    if not BEST:
        log_total += tl.log(tl.sum(_exp(log_past + log_exit - log_total)))
    tl.store(log_totals + b, log_total)

    if log_pasts is not None:
        tl.debug_barrier()  # another thread may have stored what this one loads
        far, log_arcs = _arcs(targets, log_outgoing, in_graph, real, arcs_out, BLOCK_K)
        log_arcs += log_leave[:, None]
        log_future, log_onward = log_exit, log_exit
        ahead = tl.full((BLOCK_S,), _NEVER, tl.float64)
        stayed = tl.zeros((BLOCK_S,), tl.float32)
        near_start, near_stop = tl.zeros_like(start), tl.zeros_like(stop)
        for back in range(tl.where(log_total > _NEVER, length, 0)):
            t = length - 1 - back
            inside = (start <= t) & (t < stop)
            log_past = tl.load(log_pasts + (b * frames + t) * states + s, inside, _NEVER)
            log_share = log_past - log_total
            near = log_share + log_future > -beam
            if BEST:
                state = tl.argmax(log_past + log_onward, 0)
                tl.store(path + b * frames + t, state)
                into = tl.max(tl.where(far == state, log_arcs, _NEVER), 1)
                log_onward = tl.maximum(into, tl.where(s == state, log_stay, _NEVER))
                near_start = tl.where(near, t, near_start)
                near_stop = tl.maximum(near_stop, tl.where(near, t + 1, 0))
            else:
                occupancy = _exp(log_share + log_future)
                tl.atomic_add(occupancies + cells + t, occupancy, near, "relaxed")
                stayed += _exp(log_share + log_stay + ahead)
            ahead = log_future + tl.load(emissions + cells + t, log_past > _NEVER, _NEVER)
            log_future = _step(ahead, log_stay, far, log_arcs, BEST)
        if BEST:
            tl.store(near_starts + in_row, near_start, real)
            tl.store(near_stops + in_row, near_stop, real)
        else:
            tl.store(stays + in_row, stayed, real)
