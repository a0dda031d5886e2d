"""A semi-continuous HMM: all states weigh the same Gaussians, in several streams."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from spkver import kernels
from spkver.batching import budget, slices, spans
from spkver.models.gmm import Gmm
from spkver.serialization import storable


@storable
class Stream(nn.Module):
    """Some columns of the features, their codebook, and each pdf's weights [codewords, pdfs]."""

    weights: Tensor

    def __init__(self, first: int, codebook: Gmm, best: int, weights: Tensor) -> None:
        super().__init__()
        self.first, self.codebook, self.best = first, codebook, best
        self.register_buffer("weights", weights.float())

    def quantized(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The best codewords [frames, best], their densities over the first's, and its log."""
        columns = features[:, self.first : self.first + self.codebook.means.shape[3]].contiguous()
        log_best, chosen = kernels.shortlist(self.codebook.gaussians(), columns, self.best)
        return chosen.long(), (log_best - log_best[:, :1]).exp(), log_best[:, 0]


@storable
class SemiContinuousHmm(nn.Module):
    log_stay: Tensor  # [1, pdfs]

    def __init__(self, streams: Sequence[Stream], log_stay: Tensor) -> None:
        super().__init__()
        self.streams, self._registered = list(streams), nn.ModuleList(streams)
        self.register_buffer("log_stay", log_stay.float())

    def forward(self, features: Tensor) -> Tensor:
        """Log-likelihoods [frames, pdfs]. The streams are independent."""
        pdfs = self.log_stay.shape[1]
        table = self.log_stay.new_empty(len(features), pdfs)
        for part in slices(len(features), 16 * pdfs, budget(features.device)):
            sums, log_scales = zip(*self._by_stream(features[part]), strict=True)
            table[part] = torch.stack(sums).prod(0).log() + torch.stack(log_scales).sum(0)[:, None]
        return table

    def log_likelihoods(self, features: Tensor, runs: kernels.Runs) -> Tensor:
        """Of only the chosen runs, [cells]."""
        return self(features)[
            spans(runs.frames, runs.lengths), runs.pdfs.repeat_interleave(runs.lengths)
        ]

    def _by_stream(self, features: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for stream in self.streams:
            chosen, densities, log_scale = stream.quantized(features)
            yield (
                embedding_bag(chosen, stream.weights, mode="sum", per_sample_weights=densities),
                log_scale,
            )
