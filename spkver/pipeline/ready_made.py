"""Features that a corpus brings instead of audio."""

from collections.abc import Sequence

import torch
from torch import Tensor

from spkver.cache import Cache, code_version
from spkver.data.source import Source
from spkver.errors import InputError
from spkver.interchange.scripts import read_features
from spkver.pipeline.features import FeatureStore
from spkver.pipeline.task import Task


def ready_made_store(task: Task, cache: Cache) -> FeatureStore | None:
    """None for a task of audio."""
    sources = [task.corpus.utterances[name].source for name in task.utterances]
    if all(own.offset is None for own in sources):
        return None
    if any(own.offset is None for own in sources):
        raise InputError("give both corpus.features and background.features, or neither")
    dim = next((own.shape[1] for own in map(read_features, sources) if own.size), 1)

    def read(sources: Sequence[Source]) -> list[Tensor]:
        if any(own.distortion is not None for own in sources):
            raise InputError(
                "augmentation, which system=best uses, needs audio, not corpus.features"
            )
        phrases = [torch.from_numpy(read_features(own)) for own in sources]
        for source, own in zip(sources, phrases, strict=True):
            if len(own) and own.shape[1] != dim:
                cause = f"features of {own.shape[1]} dimensions, where the first have {dim}"
                raise InputError(f"{source.path}: {cause}")
        return [own.reshape(len(own), dim) for own in phrases]

    return FeatureStore(cache, (code_version("interchange"), dim), read)
