"""Trials as pairs of indices, and their scores unit by unit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from spkver.batching import budget, slices, spans, starts_of, sums

REJECTED = -1000.0
"""The score of a trial that cannot be judged. Every other score is higher."""

WRONG_TEXT = REJECTED + 0.5
"""The score of a trial whose prompt was not said."""


@dataclass(frozen=True)
class Trials:
    speakers: Tensor  # [trials], who is claimed
    phrases: Tensor  # [trials], what is said

    @classmethod
    def all(cls, speakers: Tensor, phrases: int) -> "Trials":
        """Each of the `speakers` in turn on every phrase."""
        every = torch.arange(phrases, device=speakers.device)
        return cls(speakers.repeat_interleave(phrases), every.repeat(len(speakers)))

    def within(self, part: slice) -> tuple[Tensor, "Trials"]:
        """Which trials are of some phrases, and those with the phrases numbered from 0."""
        phrases, order = self._by_phrase
        first, stop = torch.searchsorted(phrases, phrases.new_tensor([part.start, part.stop]))
        places = order[first:stop].sort().values
        return places, Trials(self.speakers[places], self.phrases[places] - part.start)

    def on(self, members: Tensor, cost: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The trials of some phrases, a budget at a time: their places, and their phrases' rows."""
        phrases, order = self._by_phrase
        first, stop = (torch.searchsorted(phrases, members, right=side) for side in (False, True))
        trials, rows = order[spans(first, stop - first)], torch.repeat_interleave(stop - first)
        by_speaker = self.speakers[trials].argsort(stable=True)  # few models stay in the cache
        limit, one_speaker = budget(members.device), max(cost * len(members), 1)
        for part in slices(len(trials), cost, limit - limit % one_speaker or limit):
            yield trials[by_speaker[part]], rows[by_speaker[part]]

    @cached_property
    def _by_phrase(self) -> tuple[Tensor, Tensor]:
        return self.phrases.sort(stable=True)


class UnitScores(NamedTuple):
    """A score for each unit of each trial's phrase: the whole of it, its phones or its states."""

    values: Tensor  # [units of all trials], trial by trial
    sizes: Tensor  # [phrases], units; 0 if a phrase cannot be judged
    phrases: Tensor  # [trials]

    @classmethod
    def whole(cls, scores: Tensor, trials: Trials, phrases: int) -> "UnitScores":
        return cls(scores, trials.phrases.new_ones(phrases), trials.phrases)

    @property
    def units(self) -> Tensor:
        """Each value's place among the units of all phrases."""
        return spans(starts_of(self.sizes)[self.phrases], self.sizes[self.phrases])

    def averages(self) -> Tensor:
        """[trials]; NaN for a trial that cannot be judged."""
        return sums(self.values.double(), self.sizes[self.phrases]) / self.sizes[self.phrases]


def reject_nan(scores: Tensor) -> Tensor:
    """With `REJECTED` for each score that is not a number."""
    return torch.where(scores.isfinite(), scores.clamp(min=REJECTED + 1), REJECTED)
