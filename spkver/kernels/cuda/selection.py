"""Selecting and gathering are torch's own, on densities from the tensor cores."""

from functools import partial

from spkver.kernels import reference
from spkver.kernels.cuda.mixture import log_densities

shortlist = partial(reference.shortlist, densities=log_densities)
shortlisted = reference.shortlisted
