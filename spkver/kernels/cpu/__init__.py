"""The kernels in Numba, on as many threads as torch uses."""

from .mixture import log_likelihoods, moments
from .trellis import forward, forward_backward, viterbi

__all__ = ["forward", "forward_backward", "log_likelihoods", "moments", "viterbi"]
