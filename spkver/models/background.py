"""A speaker-independent model, with what it models and how it was trained."""

from typing import Any, NamedTuple

from spkver.language.units import Units
from spkver.serialization import storable


@storable
class Iteration(NamedTuple):
    gaussians: int  # for each state; 0 during the flat start
    log_likelihood: float  # per frame, before the update
    failed: int  # phrases with no path


@storable
class Background(NamedTuple):
    model: Any  # an `HmmSet`, or None before training
    units: Units
    history: list[Iteration]
