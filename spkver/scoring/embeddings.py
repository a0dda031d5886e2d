"""Comparing speaker embeddings. Each model first moves them to a space of its own."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, normalize

from spkver.frontend.projections import Affine
from spkver.serialization import storable


@storable
class Cosine(nn.Module):
    centre: Tensor  # [dim], of the background's embeddings

    def __init__(self, centre: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)

    def forward(self, embeddings: Tensor) -> Tensor:
        return normalize(embeddings - self.centre)

    def compare(self, means: Tensor, counts: Tensor, tests: Tensor) -> Tensor:
        """Of the `means` [trials, dim] of so many enrolment phrases with `tests` [trials, dim]."""
        return cosine_similarity(means, tests)


@storable
class Wccn(Cosine):
    """The cosine, once the variance within speakers is whitened."""

    whitening: Tensor  # [dim, dim]

    def __init__(self, centre: Tensor, whitening: Tensor) -> None:
        super().__init__(centre)
        self.register_buffer("whitening", whitening)

    def forward(self, embeddings: Tensor) -> Tensor:
        return normalize(super().forward(normalize(embeddings)) @ self.whitening)


@storable
class Plda(nn.Module):
    """Two covariances, both diagonal: 1 within a speaker, and `between` speakers."""

    between: Tensor  # [dim]

    def __init__(self, whitening: Affine, discriminants: Affine, between: Tensor) -> None:
        super().__init__()
        self.whitening, self.discriminants = whitening, discriminants
        self.register_buffer("between", between)

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.discriminants(normalize(self.whitening(embeddings)))

    def compare(self, means: Tensor, counts: Tensor, tests: Tensor) -> Tensor:
        """The log-likelihood ratio of the same speaker against another."""
        doubt = self.between / (1 + counts[:, None] * self.between)  # about the speaker's mean
        same = _log_normal(tests - counts[:, None] * doubt * means, 1 + doubt)
        return same - _log_normal(tests, 1 + self.between)


def _log_normal(distances: Tensor, variances: Tensor) -> Tensor:
    return -(distances.square() / variances + torch.log(variances)).sum(1) / 2
