"""The kernels in Numba, on as many threads as torch uses."""

from .mixture import adapted_log_likelihoods, log_densities, log_likelihoods
from .selection import shortlist, shortlisted
from .spectra import filter_energies
from .statistics import moments, whole_moments
from .trellis import forward, forward_backward, viterbi
