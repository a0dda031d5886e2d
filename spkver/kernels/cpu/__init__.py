"""The kernels in Numba, on as many threads as torch uses."""

from .mixture import log_densities, log_likelihoods, moments, whole_moments
from .selection import shortlist, shortlisted
from .trellis import forward, forward_backward, viterbi
