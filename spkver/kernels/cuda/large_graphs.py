"""The search of a graph of any size: scores live in memory, and states are taken a tile at a time.

States go in order of their number of arcs. The few at which words join then share a tile, and only
that tile reads many arcs.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from spkver.kernels.cuda import semiring
from spkver.kernels.cuda.semiring import NEVER
from spkver.kernels.operands import Trellis

_TILE = tl.constexpr(256)  # states
_STEP = tl.constexpr(4)  # arcs of each at a time


def launch(trellis: Trellis, operands: tuple, best: bool, backward: bool) -> None:
    batch, states = trellis.offsets.shape
    kept_frames, log_total = trellis.frames if backward else 2, trellis.impossible()
    _search[(batch,)](
        *operands,
        *_by_degree(trellis.graphs.log_incoming),
        *_by_degree(trellis.graphs.log_outgoing),
        log_total.new_empty(batch, kept_frames, states),
        kept_frames,
        log_total.new_empty(batch, 2, states) if backward else None,
        BEST=best,
        num_warps=8,
        enable_fp_fusion=True,
        num_stages=1,  # a load must not be moved ahead of a barrier
    )


def _by_degree(log_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each graph's numbers of arcs, the largest first, and their states: [graphs, states]."""
    ranks = torch.arange(1, log_weights.shape[2] + 1, device=log_weights.device)
    degrees, order = (log_weights.isfinite() * ranks).amax(2).sort(descending=True, stable=True)
    return degrees.int(), order.int()


@triton.jit
def _tile(order, degrees, first, states):
    """The states of a tile, which of them are real, and the most arcs that any has."""
    places = first + tl.arange(0, _TILE)
    return tl.load(order + places, places < states, 0), places < states, tl.load(degrees + first)


@triton.jit
def _arcs(ends, log_weights, s, wanted, first, arcs):
    """Far ends and weights [tile, step] of the `wanted` states' arcs from the `first` on."""
    k = first + tl.arange(0, _STEP)[None, :]
    places, mask = s[:, None] * arcs + k, wanted[:, None] & (k < arcs)
    return tl.load(ends + places, mask, 0), tl.load(log_weights + places, mask, NEVER)


@triton.jit
def _prune(scores, floor, states):
    for first in range(0, states, _TILE):
        s = first + tl.arange(0, _TILE)
        behind = tl.load(scores + s, s < states, NEVER) < floor
        tl.store(scores + s, NEVER, behind & (s < states))


@triton.jit
def _ending(log_past, log_finals, log_leaves, states, BEST: tl.constexpr):
    """The sum over the paths that end, and the state in which the best of them does."""
    sums = tl.full((_TILE,), NEVER, tl.float64)
    tops, tops_at = sums, tl.zeros((_TILE,), tl.int32)
    for first in range(0, states, _TILE):
        s = first + tl.arange(0, _TILE)
        ending = tl.load(log_past + s, s < states, NEVER) + tl.load(log_finals + s, s < states, 0.0)
        ending += tl.load(log_leaves + s, s < states, 0.0)
        sums = semiring.add(sums, ending[:, None], BEST)
        tops_at, tops = tl.where(ending > tops, s, tops_at), tl.maximum(tops, ending)
    return semiring.total(sums, BEST), tl.min(tl.where(tops == tl.max(tops), tops_at, states))


@triton.jit
def _predecessor(log_past, state, sources, log_incoming, log_stays, log_leaves, arcs):
    """Where the best path into `state` was a frame before."""
    top, found = tl.load(log_past + state) + tl.load(log_stays + state), state
    for first in range(0, arcs, _TILE):
        k = first + tl.arange(0, _TILE)
        far = tl.load(sources + state * arcs + k, k < arcs, 0).to(tl.int32)
        scores = tl.load(log_past + far) + tl.load(log_leaves + far)
        scores += tl.load(log_incoming + state * arcs + k, k < arcs, NEVER)
        highest = tl.max(scores)
        found = tl.where(highest > top, tl.max(tl.where(scores == highest, far, 0)), found)
        top = tl.maximum(top, highest)
    return found


@triton.jit(do_not_specialize=["frames", "states", "arcs_in", "arcs_out", "kept_frames"])
def _search(
    log_initials, log_finals, sources, log_incoming, targets, log_outgoing,
    graphs, lengths, log_stays, log_leaves, starts, stops, offsets, emissions,
    log_totals, occupancies, stays, taken, path, near_starts, near_stops,
    beam, forward_beam, frames, states, arcs_in, arcs_out,
    degrees_in, order_in, degrees_out, order_out, log_pasts, kept_frames, log_aheads,
    BEST: tl.constexpr,
):  # fmt: skip
    """`log_pasts` keeps every frame if there is `log_aheads` for a backward pass, and else two."""
    b = tl.program_id(0).to(tl.int64)
    row, graph = b * states, tl.load(graphs + b) * states
    length = tl.load(lengths + b).to(tl.int32)
    log_stays += row
    log_leaves += row
    log_finals += graph
    sources += graph * arcs_in
    log_incoming += graph * arcs_in
    log_pasts += row * kept_frames

    for t in range(length):
        before = log_pasts + (t + kept_frames - 1) % kept_frames * states
        now = log_pasts + t % kept_frames * states
        tops = tl.full((_TILE,), NEVER, tl.float64)
        for first in range(0, states, _TILE):
            s, real, degree = _tile(order_in + graph, degrees_in + graph, first, states)
            inside = real & (tl.load(starts + row + s) <= t) & (t < tl.load(stops + row + s))
            if t == 0:
                arriving = tl.load(log_initials + graph + s).to(tl.float64)
            else:
                arriving = tl.load(before + s) + tl.load(log_stays + s)
                for k in range(0, degree, _STEP):
                    far, log_arcs = _arcs(sources, log_incoming, s, inside, k, arcs_in)
                    others = tl.load(before + far) + tl.load(log_leaves + far) + log_arcs
                    arriving = semiring.add(arriving, others, BEST)
            arriving += tl.load(emissions + tl.load(offsets + row + s) + t, inside, NEVER)
            tl.store(now + s, arriving, real)
            tops = tl.maximum(tops, arriving)
        tl.debug_barrier()  # other threads load what this one has stored
        if forward_beam is not None:
            _prune(now, tl.max(tops) - forward_beam, states)
            tl.debug_barrier()

    last = log_pasts + tl.maximum(length - 1, 0) % tl.maximum(kept_frames, 1) * states
    log_total, state = _ending(last, log_finals, log_leaves, tl.where(length > 0, states, 0), BEST)
    tl.store(log_totals + b, log_total)

    if log_aheads is not None:
        targets += graph * arcs_out
        log_outgoing += graph * arcs_out
        for back in range(tl.where(log_total > NEVER, length, 0)):
            t = length - 1 - back
            later = log_aheads + 2 * row + (t + 1) % 2 * states
            for first in range(0, states, _TILE):
                s, real, degree = _tile(order_out + graph, degrees_out + graph, first, states)
                log_share = tl.load(log_pasts + t * states + s, real, NEVER) - log_total
                reached, log_leave = log_share > NEVER, tl.load(log_leaves + s).to(tl.float64)
                log_staying = tl.full((_TILE,), NEVER, tl.float64)
                if back == 0:
                    log_future = tl.load(log_finals + s) + log_leave
                else:
                    log_staying = tl.load(later + s) + tl.load(log_stays + s)
                    log_future = log_staying
                    for k in range(0, degree, _STEP):
                        far, log_arcs = _arcs(targets, log_outgoing, s, reached, k, arcs_out)
                        others = tl.load(later + far) + log_leave[:, None] + log_arcs
                        log_future = semiring.add(log_future, others, BEST)
                        if taken is not None:
                            left = semiring.exp(log_share[:, None] + others)
                            places = (row + s[:, None]) * arcs_out + k + tl.arange(0, _STEP)
                            tl.atomic_add(taken + places, left, left > 0, "relaxed")
                near, cells = log_share + log_future > -beam, tl.load(offsets + row + s) + t
                if BEST:
                    tl.store(near_starts + row + s, t, near)
                    tl.atomic_max(near_stops + row + s, (t + 1).to(tl.int64), near, "relaxed")
                else:
                    occupancy = semiring.exp(log_share + log_future)
                    tl.atomic_add(occupancies + cells, occupancy, near, "relaxed")
                    stayed = semiring.exp(log_share + log_staying)
                    tl.atomic_add(stays + row + s, stayed, near, "relaxed")
                ahead = log_future + tl.load(emissions + cells, reached, NEVER)
                tl.store(log_aheads + 2 * row + t % 2 * states + s, ahead, real)
            tl.debug_barrier()
            if BEST:
                tl.store(path + b * frames + t, state)
                before = log_pasts + tl.maximum(t - 1, 0) * states
                state = _predecessor(
                    before, state, sources, log_incoming, log_stays, log_leaves, arcs_in
                )
