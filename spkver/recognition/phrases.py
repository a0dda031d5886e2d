"""Phrases with their prompts, and the padded batches in which they meet a model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from spkver.batching import budget, padded_batches, starts_of
from spkver.frontend.features import Features
from spkver.kernels import Band, Graphs
from spkver.language.lexicon import Prompt
from spkver.language.networks import Network, compile_graphs


class Frames(NamedTuple):
    """Rows of speech. Several rows may be one phrase, under different speakers."""

    features: Tensor  # [frames, dim]
    starts: Tensor  # [batch], into the features
    lengths: Tensor  # [batch]
    longest: int

    def rows(self, index: Tensor) -> "Frames":
        return self._replace(starts=self.starts[index], lengths=self.lengths[index])

    def padded(self) -> Tensor:
        """[batch, longest, dim], each row's last frame repeated."""
        times = torch.arange(self.longest, device=self.starts.device)
        return self.features[self.starts[:, None] + times.minimum(self.lengths[:, None] - 1)]


class Batch(NamedTuple):
    """Rows of a search."""

    frames: Frames
    graphs: Graphs
    graph: Tensor  # [batch]
    phrase: Tensor  # [batch], each row's place among the phrases
    band: Band | None = None  # by default, every state in every frame
    prealigned: bool = False  # the band is another model's alignment, and must be kept

    def rows(self, index: Tensor) -> "Batch":
        band = self.band and Band(self.band.start[index], self.band.stop[index])
        frames, graph, phrase = self.frames.rows(index), self.graph[index], self.phrase[index]
        return Batch(frames, self.graphs, graph, phrase, band, self.prealigned)


@dataclass(frozen=True)
class Phrases:
    """The frames of each phrase, and what should have been said."""

    features: Features
    prompts: Sequence[Prompt]

    def __len__(self) -> int:
        return len(self.prompts)

    @property
    def device(self) -> torch.device:
        return self.features.device

    @property
    def fingerprint(self) -> object:
        return self.features, list(self.prompts)

    def select(self, index: Sequence[int]) -> "Phrases":
        """Some phrases, in any order and with repeats; no frames are copied."""
        return Phrases(self.features.select(index), [self.prompts[i] for i in index])

    def to(self, device: torch.device) -> "Phrases":
        return Phrases(replace(self.features, device=device), self.prompts)

    def frames(self, members: Sequence[int]) -> Frames:
        chosen = self.features.select(members)
        lengths = torch.tensor(chosen.lengths, device=self.device)
        return Frames(chosen.read(), starts_of(lengths), lengths, int(chosen.lengths.max()))

    def batch(self, members: Sequence[int], networks: Sequence[Network]) -> Batch:
        """Some phrases, each with its network."""
        rows = torch.tensor(members, device=self.device)
        return Batch(self.frames(members), *graphs_of(networks, self.device), rows)

    def groups(self, states: Iterable[int]) -> Iterator[list[int]]:
        """Phrases of similar length, as many as the budget allows if each has so many `states`."""
        widths = (count + self.features.dim for count in states)
        shapes = list(zip(self.features.lengths.tolist(), widths, strict=True))
        return padded_batches(shapes, budget(self.device))

    def batches(self, network_of: Callable[[Prompt], Network]) -> Iterator[Batch]:
        known = {prompt: network_of(prompt) for prompt in dict.fromkeys(self.prompts)}
        states = {prompt: network.states for prompt, network in known.items()}
        for members in self.groups(map(states.__getitem__, self.prompts)):
            yield self.batch(members, [known[self.prompts[i]] for i in members])


def graphs_of(networks: Sequence[Network], device: torch.device) -> tuple[Graphs, Tensor]:
    """The distinct networks compiled, and each one's graph by number."""
    place = {network: index for index, network in enumerate(dict.fromkeys(networks))}
    graphs = networks[0].graph if len(place) == 1 else compile_graphs(list(place))
    return graphs.to(device), torch.tensor([place[network] for network in networks], device=device)
