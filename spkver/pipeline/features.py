"""Each utterance's features, computed once and streamed from the cache."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from spkver import serialization
from spkver.cache import Cache, locked, mark_used
from spkver.data.source import Source
from spkver.devices import CPU
from spkver.frontend.features import Features
from spkver.journal import timed
from spkver.processes import one_core_each

_SHARD = 512  # utterances in a file, at most
_AT_ONCE = 128  # whose audio one worker holds
_WORTH_A_FORK = 400  # utterances


class FeatureCache:
    """One front-end's shards. Each lists the utterances in it, by a hash of their audio's stamp.

    `compute` works on `device`, and returns features on the CPU. The `recipe` holds all that they
    depend on beyond the audio.
    """

    def __init__(
        self,
        cache: Cache,
        recipe: object,
        compute: Callable[[Sequence[Source]], list[Tensor]],
        device: torch.device = CPU,
    ) -> None:
        name = cache.key(device.type, recipe)
        self.cache, self.compute, self.folder = cache, compute, cache.folder / "features" / name
        self.device = device
        self.shards: list[Path] = []
        self.intact: set[Path] = set()
        self.places: dict[int, tuple[int, int, int]] = {}

    def features(
        self, sources: Sequence[Source], stamps: dict[str, tuple], meanwhile: Callable | None = None
    ) -> Features:
        """`meanwhile` may be called while workers compute them. It must ask for no features."""
        keys = [_key(source, stamps[source.path]) for source in sources]
        with timed("features"), locked(self.folder / "all"):
            self._find_shards()
            while self._drop_damaged(keys):
                self.shards, self.places = [], {}
                self._find_shards()
            missing = [
                keyed
                for keyed in dict(zip(keys, sources, strict=True)).items()
                if keyed[0] not in self.places
            ]
            if missing:
                self._add(missing, meanwhile)
                self._find_shards()
        features = self._at(keys)
        for shard in np.unique(features.places[:, 0]):
            mark_used(self.shards[shard])
        return features

    def found(self, sources: Sequence[Source], stamps: dict[str, tuple]) -> Features:
        """Some that `features` has returned before. This takes no lock, so any thread may ask."""
        return self._at([_key(source, stamps[source.path]) for source in sources])

    def _at(self, keys: list[int]) -> Features:
        places = np.array([self.places[key] for key in keys])
        return Features(self.shards, places, self.cache.device)

    def _find_shards(self) -> None:
        for path in sorted(set(self.folder.glob("*.safetensors")) - set(self.shards)):
            with suppress(FileNotFoundError, ValueError, LookupError):  # pruned, or unreadable
                first = 0
                for key, length in serialization.load(path, check=False)["index"].tolist():
                    self.places.setdefault(key, (len(self.shards), first, length))
                    first += length
                self.shards.append(path)

    def _drop_damaged(self, keys: list[int]) -> bool:
        """Check the shards that hold these utterances, each once. True if any was removed."""
        used = {self.shards[self.places[key][0]] for key in keys if key in self.places}
        for path in used - self.intact:
            try:
                serialization.load(path)
                self.intact.add(path)
            except (FileNotFoundError, serialization.DamagedError):
                path.unlink(missing_ok=True)
        return not used <= self.intact

    def _add(self, missing: list[tuple[int, Source]], meanwhile: Callable | None) -> None:
        total, cores = len(missing), torch.get_num_threads()
        count = min(total, cores * -(-total // (cores * _SHARD)))

        def write(shard: int) -> int:
            return self._write(missing[shard * total // count : (shard + 1) * total // count])

        fork = self.device == CPU and total >= _WORTH_A_FORK
        if fork:  # so that the workers inherit any compiled code
            self.compute([missing[0][1]])
        with tqdm(desc="features", total=total, disable=None, leave=False) as bar:
            for written in one_core_each(write, count, fork, meanwhile):
                bar.update(written)

    def _write(self, shard: list[tuple[int, Source]]) -> int:
        keys, sources = zip(*shard, strict=True)
        phrases: list[Tensor] = []
        for first in range(0, len(sources), _AT_ONCE):
            phrases += self.compute(sources[first : first + _AT_ONCE])
        index = torch.tensor(
            [(key, len(frames)) for key, frames in zip(keys, phrases, strict=True)]
        )
        path = self.folder / f"{serialization.digest(self.folder.name, index)}.safetensors"
        serialization.save(path, {"index": index, "frames": torch.cat(phrases)})
        return len(shard)


def _key(source: Source, stamp: tuple) -> int:
    return int.from_bytes(blake2b(repr((stamp, *source[1:])).encode(), digest_size=7).digest())
