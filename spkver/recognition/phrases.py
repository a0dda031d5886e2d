"""Phrases with their prompts, and the padded batches in which they meet a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from spkver.batching import budget, padded_batches
from spkver.frontend.extraction import Features
from spkver.kernels import Band, Graphs
from spkver.language.networks import Network, compile_graphs


class Batch(NamedTuple):
    """Rows of a search. Several rows may be one phrase, under different speakers."""

    features: Tensor  # [frames, dim], of all phrases
    graphs: Graphs
    longest: int
    phrase: Tensor  # [batch], each row's place among the phrases
    graph: Tensor  # [batch]
    starts: Tensor  # [batch], into the features
    lengths: Tensor  # [batch]
    band: Band | None = None  # by default, every state in every frame

    def rows(self, index: Tensor) -> "Batch":
        return self._replace(
            phrase=self.phrase[index],
            graph=self.graph[index],
            starts=self.starts[index],
            lengths=self.lengths[index],
            band=self.band and Band(self.band.start[index], self.band.stop[index]),
        )


@dataclass(frozen=True)
class Phrases:
    """What was heard in each phrase, and what should have been said."""

    features: Features
    networks: Sequence[Network]

    def __len__(self) -> int:
        return len(self.networks)

    @property
    def device(self) -> torch.device:
        return self.features.frames.device

    def select(self, index: Tensor) -> "Phrases":
        """Some phrases, in any order and with repeats; no frames are copied."""
        frames, starts, lengths = self.features
        networks = [self.networks[i] for i in index.tolist()]
        return Phrases(Features(frames, starts[index], lengths[index]), networks)

    def batches(self, limit: int | None = None) -> Iterator[Batch]:
        """Phrases of similar length, up to `limit` padded (frame, state) cells at a time."""
        frames, starts, lengths = self.features
        shapes = [(n, own.states) for n, own in zip(lengths.tolist(), self.networks, strict=True)]
        for members in padded_batches(shapes, limit or budget(self.device)):
            index = torch.tensor(members, device=self.device)
            yield Batch(
                frames,
                compile_graphs([self.networks[i] for i in members]).to(self.device),
                max(shapes[i][0] for i in members),
                index,
                torch.arange(len(members), device=self.device),
                starts[index],
                lengths[index],
            )
