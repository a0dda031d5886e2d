"""Each utterance's features, computed once and streamed from the cache."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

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

    `compute` takes what `read` makes of some sources. It works on `device`, and returns features
    on the CPU. The `recipe` holds all that they depend on beyond the audio.
    """

    def __init__(
        self,
        cache: Cache,
        recipe: object,
        compute: Callable[[Sequence[Any]], list[Tensor]],
        device: torch.device = CPU,
        read: Callable[[Source], Any] = lambda source: source,
    ) -> None:
        name = cache.key(device.type, recipe)
        self.cache, self.compute, self.folder = cache, compute, cache.folder / "features" / name
        self.device, self.read = device, read
        self.shards: list[Path] = []
        self.intact: set[Path] = set()
        self.places: dict[int, tuple[int, int, int]] = {}

    def features(self, sources: Sequence[Source], stamps: dict[str, tuple]) -> Features:
        fill({self: sources}, stamps)
        features = self.found(sources, stamps)
        for shard in np.unique(features.places[:, 0]):
            mark_used(self.shards[shard])
        return features

    def found(self, sources: Sequence[Source], stamps: dict[str, tuple]) -> Features:
        """Some that `features` has returned before. This takes no lock, so any thread may ask."""
        places = np.array([self.places[_key(source, stamps[source.path])] for source in sources])
        return Features(self.shards, places, self.cache.device)

    def _missing(self, sources: Sequence[Source], stamps: dict[str, tuple]) -> dict[int, Source]:
        keyed = {_key(source, stamps[source.path]): source for source in sources}
        self._find_shards()
        while self._drop_damaged(keyed):
            self.shards, self.places = [], {}
            self._find_shards()
        return {key: source for key, source in keyed.items() if key not in self.places}

    def _find_shards(self) -> None:
        for path in sorted(set(self.folder.glob("*.safetensors")) - set(self.shards)):
            with suppress(FileNotFoundError, ValueError, LookupError):  # pruned, or unreadable
                first = 0
                for key, length in serialization.load(path, check=False)["index"].tolist():
                    self.places.setdefault(key, (len(self.shards), first, length))
                    first += length
                self.shards.append(path)

    def _drop_damaged(self, keys: Iterable[int]) -> bool:
        """Check the shards that hold these utterances, each once. True if any was removed."""
        used = {self.shards[self.places[key][0]] for key in keys if key in self.places}
        for path in used - self.intact:
            try:
                serialization.load(path)
                self.intact.add(path)
            except (FileNotFoundError, serialization.DamagedError):
                path.unlink(missing_ok=True)
        return not used <= self.intact

    def _write(self, phrases: dict[int, Tensor]) -> None:
        index = torch.tensor([(key, len(frames)) for key, frames in phrases.items()])
        path = self.folder / f"{serialization.digest(self.folder.name, index)}.safetensors"
        serialization.save(path, {"index": index, "frames": torch.cat([*phrases.values()])})


Missing = dict[FeatureCache, dict[int, Source]]
"""What each cache lacks, by key."""


def fill(
    wanted: Mapping[FeatureCache, Sequence[Source]],
    stamps: dict[str, tuple],
    meanwhile: Callable | None = None,
) -> None:
    """Compute what some caches lack. They must `read` alike, and each source is read once.

    `meanwhile` may be called while workers do that. It must ask for no features.
    """
    with timed("features"), ExitStack() as locks:
        for folder in sorted({cache.folder for cache in wanted}):  # in every job's order
            locks.enter_context(locked(folder / "all"))
        missing = {cache: cache._missing(sources, stamps) for cache, sources in wanted.items()}
        if missing := {cache: keyed for cache, keyed in missing.items() if keyed}:
            _add(missing, meanwhile)
        for cache in missing:
            cache._find_shards()


def _add(missing: Missing, meanwhile: Callable | None) -> None:
    sources = list({key: s for keyed in missing.values() for key, s in keyed.items()}.items())
    total, cores = len(sources), torch.get_num_threads()
    count = min(total, cores * -(-total * len(missing) // (cores * _SHARD)))

    def write(shard: int) -> int:
        some = sources[shard * total // count : (shard + 1) * total // count]
        for cache, phrases in _computed(missing, some).items():
            cache._write(phrases)
        return len(some)

    fork = all(cache.device == CPU for cache in missing) and total >= _WORTH_A_FORK
    if fork:  # so that the workers inherit any compiled code
        _computed(missing, sources[:1])
    with tqdm(desc="features", total=total, disable=None, leave=False) as bar:
        for written in one_core_each(write, count, fork, meanwhile):
            bar.update(written)


def _computed(
    missing: Missing, sources: list[tuple[int, Source]]
) -> dict[FeatureCache, dict[int, Tensor]]:
    read, done = next(iter(missing)).read, dict[FeatureCache, dict[int, Tensor]]()
    for some in (sources[i : i + _AT_ONCE] for i in range(0, len(sources), _AT_ONCE)):
        inputs = {key: read(source) for key, source in some}
        for cache, keyed in missing.items():
            if keys := [key for key in inputs if key in keyed]:
                phrases = cache.compute([inputs[key] for key in keys])
                done.setdefault(cache, {}).update(zip(keys, phrases, strict=True))
    return done


def _key(source: Source, stamp: tuple) -> int:
    return int.from_bytes(blake2b(repr((stamp, *source[1:])).encode(), digest_size=7).digest())
