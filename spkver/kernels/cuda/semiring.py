"""Sums over paths. Scores are float64; `exp` and `log` see only float32 differences."""

import triton
import triton.language as tl

NEVER = tl.constexpr(-float("inf"))


@triton.jit
def exp(difference):
    """Zero where the difference is -inf, or NaN from -inf less -inf."""
    return tl.where(difference > NEVER, tl.exp(difference.to(tl.float32)), 0.0)


@triton.jit
def add(scores, others, BEST: tl.constexpr):
    """Each of the `scores` [states] with its `others` [states, arcs]: their sum, or the best."""
    top = tl.maximum(scores, tl.max(others, 1))
    if not BEST:
        top += tl.log(exp(scores - top) + tl.sum(exp(others - top[:, None]), 1))
    return top


@triton.jit
def total(scores, BEST: tl.constexpr):
    """Of a vector."""
    top = tl.max(scores)
    if not BEST:
        top += tl.log(tl.sum(exp(scores - top)))
    return top
