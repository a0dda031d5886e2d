"""Small verification experiments, drawn from background speech, to train a front-end on."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from spkver import kernels
from spkver.errors import ShortOfDataError
from spkver.estimation.growth import flat_start
from spkver.estimation.statistics import accumulate
from spkver.estimation.updates import map_adapt, variance_floor
from spkver.frontend.padding import Padded, unpadded
from spkver.models.hmm_set import HmmSet
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Batch
from spkver.recognition.prealigned import PrealignedPhrases
from spkver.settings.frontend import EpisodeSettings

_TAU = 10.0
_VARIANCE_FLOOR = 0.01
_LEAST_VALIDATION = 8  # episodes

Inputs = Callable[[Sequence[int]], Padded]
"""The network's input for some of the phrases."""


class Side(NamedTuple):
    """The phrases that enrol, or those that are tested."""

    inputs: Padded
    batch: Batch  # their alignments
    speakers: Tensor  # [batch], from 0

    def with_features(self, features: Tensor) -> Batch:
        """[batch, frames, dim], with as many frames in each row as its alignment has."""
        frames = self.batch.frames
        flat = torch.cat(unpadded(features, frames.lengths))
        return self.batch._replace(frames=frames._replace(features=flat))


class Episode(NamedTuple):
    enrolment: Side
    tests: Side
    pdfs: int

    @classmethod
    def drawn(
        cls,
        inputs: Inputs,
        phrases: PrealignedPhrases,
        groups: list[list[int]],
        shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> "Episode":
        """Of at most so many speakers and phrases of each. `groups` holds each one's phrases."""
        units = phrases.aligner.units
        groups = [some(group, shape[1], rng) for group in some(groups, shape[0], rng)]

        def side(halves: list[list[int]]) -> Side:
            members = [member for half in halves for member in half]
            chosen = phrases.select(members)
            batch = chosen.batch(range(len(members)), [*map(units.network, chosen.prompts)])
            speakers = [speaker for speaker, half in enumerate(halves) for _ in half]
            return Side(inputs(members), batch, batch.graph.new_tensor(speakers))

        return cls(
            side([g[::2] for g in groups]), side([g[1::2] for g in groups]), len(units.labels)
        )

    def scores(self, features: Callable[[Side], Tensor]) -> Tensor:
        """[tests, speakers], by a small `hmm_map` system on each side's `features`.

        It has one Gaussian to a state, from all the enrolment phrases, and then each speaker's by
        MAP. The gradient flows back through all of it.
        """
        enrolment, tests = (side.with_features(features(side)) for side in self[:2])
        with torch.autocast(enrolment.graph.device.type, enabled=False):
            flat = flat_start(enrolment.frames.features, self.pdfs)
            floor, pooled = variance_floor(flat, _VARIANCE_FLOOR), accumulate(flat, [enrolment])
            background = map_adapt(flat, pooled, floor, _TAU, ("means", "variances"))
            statistics = accumulate(background, [enrolment], self.enrolment.speakers, squares=False)
            models = map_adapt(background, statistics, floor, _TAU)
            return (_per_frame(models, tests) - _per_frame(background, tests)).float()


class Episodes(LightningDataModule):
    """Each training episode depends only on the seed, the epoch and its place in that.

    Some speakers are held out, for validation episodes that are the same in every epoch.
    """

    def __init__(
        self,
        inputs: Inputs,
        phrases: PrealignedPhrases,
        groups: list[list[int]],
        settings: EpisodeSettings,
        seed: int,
    ) -> None:
        super().__init__()
        self.inputs, self.phrases, self.settings, self.seed = inputs, phrases, settings, seed
        groups = Random(seed).sample(groups, len(groups))
        held = max(2, round(settings.held_out * len(groups)))
        self.held_out, self.groups = groups[:held], groups[held:]
        if len(self.groups) < 2:
            raise ShortOfDataError("frontend.train needs four background speakers with two phrases")

    def train_dataloader(self) -> DataLoader:
        return DataLoader(_Drawn(self, self.groups, True), batch_size=None, collate_fn=_same)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(_Drawn(self, self.held_out, False), batch_size=None, collate_fn=_same)


class _Drawn(Dataset):
    def __init__(self, data: Episodes, groups: list[list[int]], fresh: bool) -> None:
        self.data, self.groups, self.fresh = data, groups, fresh
        self.shape = data.settings.speakers, data.settings.phrases

    def __len__(self) -> int:
        steps = -(-sum(map(len, self.groups)) // (self.shape[0] * self.shape[1]))
        return steps if self.fresh else max(steps, _LEAST_VALIDATION)

    def __getitem__(self, index: int) -> Episode:
        data = self.data
        epoch = 1 + (data.trainer.current_epoch if data.trainer else 0) if self.fresh else 0
        rng = np.random.default_rng([data.seed, epoch, index])
        return Episode.drawn(data.inputs, data.phrases, self.groups, self.shape, rng)


def by_speaker(speakers: Sequence[str], states: Sequence[Tensor]) -> list[list[int]]:
    """The phrases that have `states`, of each known speaker who has two or more."""
    spoken = defaultdict(list)
    for index, (speaker, pdfs) in enumerate(zip(speakers, states, strict=True)):
        if speaker and (pdfs >= 0).any():
            spoken[speaker].append(index)
    return [group for group in spoken.values() if len(group) > 1]


def some[Item](items: list[Item], most: int, rng: np.random.Generator) -> list[Item]:
    return [items[i] for i in rng.choice(len(items), min(most, len(items)), replace=False)]


def _same[Item](episode: Item) -> Item:
    return episode


def _per_frame(models: HmmSet, batch: Batch) -> Tensor:
    """The forward score of every speaker on every phrase, [batch, speakers]."""
    count, speakers = len(batch.graph), models.speakers
    rows = torch.arange(count * speakers, device=batch.graph.device)
    trellis, _ = build_trellis(models, batch.rows(rows // speakers), rows % speakers)
    return kernels.forward(trellis).view(count, speakers) / batch.frames.lengths[:, None]
