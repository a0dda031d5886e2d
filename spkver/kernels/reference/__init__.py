"""The kernels in plain torch and float64: slow, and meant to be obviously right."""

from .mixture import log_densities, log_likelihoods, moments
from .selection import shortlist, shortlisted
from .spectra import power_spectra
from .trellis import forward, forward_backward, viterbi
