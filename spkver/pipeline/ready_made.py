"""Features that a corpus brings instead of audio."""

from collections.abc import Sequence

import torch
from torch import Tensor

from spkver.cache import Cache
from spkver.data.source import Source
from spkver.errors import InputError
from spkver.interchange.scripts import read_features
from spkver.pipeline.features import FeatureCache
from spkver.pipeline.task import Task


def ready_made_cache(task: Task, cache: Cache) -> FeatureCache | None:
    """None for a task of audio."""
    sources = [task.corpus.utterances[name].source for name in task.utterances]
    if all(source.offset is None for source in sources):
        return None
    if any(source.offset is None for source in sources):
        raise InputError("give both corpus.features and background.features, or neither")
    dim = next((frames.shape[1] for frames in map(read_features, sources) if frames.size), 1)

    def read(sources: Sequence[Source]) -> list[Tensor]:
        if any(source.distortion is not None for source in sources):
            raise InputError(
                "augmentation, which system=best uses, needs audio, not corpus.features"
            )
        phrases = [torch.from_numpy(read_features(source)) for source in sources]
        for source, frames in zip(sources, phrases, strict=True):
            if len(frames) and frames.shape[1] != dim:
                cause = f"features of {frames.shape[1]} dimensions, where the first have {dim}"
                raise InputError(f"{source.path}: {cause}")
        return [frames.reshape(len(frames), dim) for frames in phrases]

    return FeatureCache(cache, (read_features, dim), read)
