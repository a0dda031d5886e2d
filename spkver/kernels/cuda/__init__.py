"""The kernels in Triton."""

from .mixture import log_densities, log_likelihoods, moments
from .selection import shortlist, shortlisted
from .trellis import forward, forward_backward, viterbi
