"""The search of a graph whose states and arcs all fit in one program's registers."""

import triton
import triton.language as tl

from spkver.kernels.cuda import semiring
from spkver.kernels.cuda.semiring import NEVER
from spkver.kernels.operands import Graphs, Trellis

_MOST_ARCS = 2**11  # padded states x arcs; more would spill out of the registers


def fits(graphs: Graphs) -> bool:
    states, arcs = _blocks(graphs)
    return states * arcs <= _MOST_ARCS


def launch(trellis: Trellis, operands: tuple, best: bool, backward: bool) -> None:
    batch, states = trellis.offsets.shape
    block_states, block_arcs = _blocks(trellis.graphs)
    log_pasts = trellis.impossible().new_empty(batch, trellis.frames, states) if backward else None
    _search[(batch,)](
        *operands,
        log_pasts,
        BEST=best,
        BLOCK_S=block_states,
        BLOCK_K=block_arcs,
        num_warps=min(16, max(1, block_states * block_arcs // 256)),
        enable_fp_fusion=True,
    )


def _blocks(graphs: Graphs) -> tuple[int, int]:
    """Each pair is compiled anew, so all prompts of usual length get the same."""
    arcs = max(4, graphs.sources.shape[2], graphs.targets.shape[2])
    states = max(graphs.pdfs.shape[1], 128 if arcs == 4 else 32)
    return triton.next_power_of_2(states), triton.next_power_of_2(arcs)


@triton.jit
def _arcs(ends, log_weights, at, real, arcs, BLOCK_K: tl.constexpr):
    """Far ends and weights [states, arcs] of the states `at`."""
    k = tl.arange(0, BLOCK_K)[None, :]
    places, mask = at[:, None] * arcs + k, real[:, None] & (k < arcs)
    far = tl.load(ends + places, mask, 0).to(tl.int32)
    return far, tl.load(log_weights + places, mask, NEVER).to(tl.float64)


@triton.jit
def _at(values, far):
    """`values` [states] at the `far` ends [states, arcs] of arcs."""
    return tl.reshape(tl.gather(values, tl.ravel(far), 0), far.shape)


@triton.jit
def _step(scores, log_stay, far, log_arcs, BEST: tl.constexpr):
    """The semiring's sum over each state's self-loop and arcs."""
    return semiring.add(scores + log_stay, _at(scores, far) + log_arcs, BEST)


@triton.jit(do_not_specialize=["frames", "states", "arcs_in", "arcs_out"])
def _search(
    log_initials, log_finals, sources, log_incoming, targets, log_outgoing,
    graphs, lengths, log_stays, log_leaves, starts, stops, offsets, emissions,
    log_totals, occupancies, stays, taken, path, near_starts, near_stops,
    beam, forward_beam, frames, states, arcs_in, arcs_out, log_pasts,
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
    log_exit = tl.load(log_finals + in_graph, real, NEVER) + log_leave
    far, log_arcs = _arcs(sources, log_incoming, in_graph, real, arcs_in, BLOCK_K)
    log_arcs += _at(log_leave, far)

    arriving = tl.load(log_initials + in_graph, real, NEVER).to(tl.float64)
    log_past = tl.full((BLOCK_S,), NEVER, tl.float64)
    for t in range(length):
        inside = (start <= t) & (t < stop)
        log_past = arriving + tl.load(emissions + cells + t, inside, NEVER)
        if forward_beam is not None:
            log_past = tl.where(log_past >= tl.max(log_past) - forward_beam, log_past, NEVER)
        if log_pasts is not None:
            tl.store(log_pasts + (b * frames + t) * states + s, log_past, inside)
        arriving = _step(log_past, log_stay, far, log_arcs, BEST)
    log_total = semiring.total(log_past + log_exit, BEST)
    tl.store(log_totals + b, log_total)

    if log_pasts is not None:
        tl.debug_barrier()  # another thread may have stored what this one loads
        far, log_arcs = _arcs(targets, log_outgoing, in_graph, real, arcs_out, BLOCK_K)
        log_arcs += log_leave[:, None]
        log_future, log_onward = log_exit, log_exit
        ahead = tl.full((BLOCK_S,), NEVER, tl.float64)
        stayed = tl.zeros((BLOCK_S,), tl.float32)
        left = tl.zeros((BLOCK_S, BLOCK_K), tl.float32)
        near_start, near_stop = tl.zeros_like(start), tl.zeros_like(stop)
        for back in range(tl.where(log_total > NEVER, length, 0)):
            t = length - 1 - back
            inside = (start <= t) & (t < stop)
            log_past = tl.load(log_pasts + (b * frames + t) * states + s, inside, NEVER)
            log_share = log_past - log_total
            near = log_share + log_future > -beam
            if BEST:
                state = tl.argmax(log_past + log_onward, 0)
                tl.store(path + b * frames + t, state)
                into = tl.max(tl.where(far == state, log_arcs, NEVER), 1)
                log_onward = tl.maximum(into, tl.where(s == state, log_stay, NEVER))
                near_start = tl.where(near, t, near_start)
                near_stop = tl.maximum(near_stop, tl.where(near, t + 1, 0))
            else:
                occupancy = semiring.exp(log_share + log_future)
                tl.atomic_add(occupancies + cells + t, occupancy, near, "relaxed")
                stayed += semiring.exp(log_share + log_stay + ahead)
                if taken is not None:
                    left += semiring.exp(log_share[:, None] + log_arcs + _at(ahead, far))
            ahead = log_future + tl.load(emissions + cells + t, log_past > NEVER, NEVER)
            log_future = _step(ahead, log_stay, far, log_arcs, BEST)
        if BEST:
            tl.store(near_starts + in_row, near_start, real)
            tl.store(near_stops + in_row, near_stop, real)
        else:
            tl.store(stays + in_row, stayed, real)
        if taken is not None:
            k = tl.arange(0, BLOCK_K)[None, :]
            tl.store(taken + in_row[:, None] * arcs_out + k, left, real[:, None] & (k < arcs_out))
