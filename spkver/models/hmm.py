"""Phonetic HMMs for a batch of speakers."""

from typing import Self

from torch import Tensor

from spkver.models.gmm import Gmm
from spkver.storage import storable


@storable
class Hmm(Gmm):
    """A mixture and a self-loop for each state of each phone. A graph strings them together."""

    log_stay: Tensor  # [speakers, pdfs]
    occupancy: Tensor  # [1, pdfs], frames of the background speech

    def __init__(
        self,
        log_weights: Tensor,
        means: Tensor,
        variances: Tensor,
        log_stay: Tensor,
        occupancy: Tensor,
    ) -> None:
        super().__init__(log_weights, means, variances)
        self._keep(log_stay=log_stay, occupancy=occupancy)

    @property
    def gaussian_occupancy(self) -> Tensor:
        """Frames of the background speech for each Gaussian, [pdfs, mixtures]."""
        return self.occupancy[0, :, None] * self.log_weights[0].exp()

    def of_pdfs(self, pdfs: Tensor) -> Self:
        """A model of copies of these pdfs."""
        return self.replace(**{name: own[:, pdfs] for name, own in self._tensors().items()})


@storable
class TransformedHmm(Hmm):
    """The Gaussians of each class see a speaker's frames through a matrix `[b A]`, as `A x + b`."""

    matrices: Tensor  # [speakers, classes, dim, dim + 1]
    classes: Tensor  # [1, pdfs, mixtures]

    def __init__(
        self,
        log_weights: Tensor,
        means: Tensor,
        variances: Tensor,
        log_stay: Tensor,
        occupancy: Tensor,
        matrices: Tensor,
        classes: Tensor,
    ) -> None:
        super().__init__(log_weights, means, variances, log_stay, occupancy)
        self._keep(matrices=matrices, classes=classes)
