"""The kernels in plain torch and float64: slow, and meant to be obviously right."""

from .mixture import log_likelihoods, moments
from .trellis import forward, forward_backward, viterbi

__all__ = ["forward", "forward_backward", "log_likelihoods", "moments", "viterbi"]
