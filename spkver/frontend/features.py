"""The frames of many phrases, in memory or on disk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from spkver import serialization


@dataclass(frozen=True)
class Features:
    """Each phrase is a stretch of a shard: frames [frames, dim], or a checked file of them."""

    shards: Sequence[Tensor | Path]
    places: np.ndarray  # [phrases, 3]: shard, first frame, frames
    device: torch.device
    columns: tuple[int, ...] | None = None  # of the shards; by default all

    @classmethod
    def of(cls, phrases: Iterable[Tensor]) -> "Features":
        """From each phrase's [frames, dim]."""
        shards = [phrase.float() for phrase in phrases]
        places = np.array([(index, 0, len(shard)) for index, shard in enumerate(shards)])
        return cls(shards, places, shards[0].device)

    @property
    def lengths(self) -> np.ndarray:
        return self.places[:, 2]

    @cached_property
    def dim(self) -> int:
        return len(self.columns) if self.columns else self._opened(self.places[0, 0]).shape[1]

    @cached_property
    def fingerprint(self) -> str:
        """A file's name is a hash of what it was made from."""
        order = {shard: i for i, shard in enumerate(dict.fromkeys(self.places[:, 0].tolist()))}
        shards = [getattr(self.shards[i], "stem", self.shards[i]) for i in order]
        index = np.array([order[shard] for shard in self.places[:, 0].tolist()], np.int64)
        return serialization.digest(
            shards, torch.from_numpy(np.c_[index, self.places[:, 1:]]), self.columns
        )

    def select(self, index: Sequence[int]) -> "Features":
        """Some phrases, in any order and with repeats; no frames are copied."""
        return replace(self, places=self.places[list(index)])

    def read(self) -> Tensor:
        """All the frames, end to end: [frames, dim]."""
        places = self.places.tolist()
        opened = {shard: self._opened(shard) for shard in {place[0] for place in places}}
        frames = torch.cat([opened[shard][a : a + n] for shard, a, n in places]).to(self.device)
        return frames[:, self.columns] if self.columns else frames

    def each(self) -> list[Tensor]:
        """Each phrase's [frames, dim]."""
        return list(self.read().split(self.lengths.tolist()))

    def _opened(self, index: int) -> Tensor:
        shard = self.shards[index]
        return (
            serialization.load(shard, check=False)["frames"] if isinstance(shard, Path) else shard
        )
