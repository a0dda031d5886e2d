"""MAP in which all Gaussians of a state move together, so that a few frames go a long way."""

from dataclasses import dataclass

from spkver.adaptation import Adaptation


@dataclass(frozen=True)
class StateShift(Adaptation):
    tau: float = 20.0  # the background's weight, in frames for each state

    def adapt(self, background, models, statistics):
        counts = statistics.counts[..., None]  # [speakers, pdfs, mixtures, 1]
        distances = statistics.sums - counts * models.means  # [speakers, pdfs, mixtures, dim]
        shifts = distances.sum(2, keepdim=True) / (counts.sum(2, keepdim=True) + self.tau)
        return models.replace(means=models.means + shifts)
