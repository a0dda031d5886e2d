"""Training a background model by Baum-Welch, while its mixtures are split up to their size."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from math import inf
from operator import add
from typing import NamedTuple

import numpy as np

from spkver.batching import budget
from spkver.errors import InputError
from spkver.estimation.growth import flat_start, sizes_up_to, split
from spkver.estimation.iterative import Rank
from spkver.estimation.statistics import Statistics, accumulate
from spkver.estimation.updates import baum_welch, variance_floor
from spkver.kernels import Band
from spkver.models.background import Background, Iteration
from spkver.models.hmm_set import HmmSet
from spkver.recognition.alignment import SKETCH_MARGIN, narrowed, sketched
from spkver.recognition.phrases import Batch, Phrases

_FLAT_START_FRAMES = 2**16  # enough for one Gaussian to a state
_RESIDENT_NUMBERS = 2**27  # larger training sets are read again at every iteration
_MOST_PARTS, _FRAMES_PER_UPDATE = 16, 32  # for each Gaussian
_PLENTY_OF_FRAMES = 2**18
_FLAT = 0  # as a size: an unpruned iteration on a sample of the phrases


class Schedule(NamedTuple):
    """As the settings of the same names."""

    flat_start_iterations: int
    iterations: int
    beam: float
    frames_per_gaussian: float
    variance_floor: float
    seed: int


class Growth:
    """Goes on from the last of the `steps`: a start, and then the model of each finished size.

    The start may have no model yet. `keep` is called with each size and its model.
    """

    def __init__(
        self,
        phrases: Phrases,
        steps: Sequence[Background],
        gaussians: int,
        schedule: Schedule,
        keep: Callable[[int, Background], None] | None = None,
    ) -> None:
        self.phrases, self.background, self.schedule, self.keep = phrases, steps[-1], schedule, keep
        self.smallest = steps[1].model if len(steps) > 1 else None  # it sketches for the others
        done = steps[-1].history[-1].gaussians if steps[-1].history else 0
        self.sizes = [_FLAT] * schedule.flat_start_iterations * (steps[-1].model is None)
        for size in sizes_up_to(gaussians):
            self.sizes += [size] * schedule.iterations * (size > done)
        self.batches: list[Batch] = []
        self.sketches: dict[int, Band | None] = {}
        self.latest: list[Statistics] = []  # of each part of the phrases, the newest last
        self.updates = 0  # at this size
        self.size = -1

    @property
    def iterations(self) -> int:
        return len(self.sizes)

    def begin(self, rank: Rank) -> None:
        self.rank, self.phrases = rank, self.phrases.to(rank.device)
        model, units, _ = self.background
        lengths = self.phrases.features.lengths
        room = min(_RESIDENT_NUMBERS, 8 * budget(rank.device))
        self.resident = lengths.sum() * self.phrases.features.dim <= room
        every = max(1, lengths.sum() // _FLAT_START_FRAMES)
        self.sample = self.phrases.select(lengths.nonzero()[0][::every].tolist() or [0])
        flat = flat_start(self.sample.features.read(), len(units.labels))
        self.floor = variance_floor(flat, self.schedule.variance_floor)
        self.background = self.background._replace(model=(model or flat).to(rank.device))

    def iterate(self, number: int) -> None:
        if self.sizes[number] != self.size:
            self._begin_size(self.sizes[number])
        last = self.size not in self.sizes[number + 1 :]
        self._reestimate(last)
        if last and self.size != _FLAT:
            self.smallest = self.background.model if self.size == 1 else self.smallest
            if self.keep and self.rank.number == 0:
                self.keep(self.size, self.background)

    def _begin_size(self, size: int) -> None:
        """Find where each phrase's paths lie, and then split the mixtures."""
        (model, units, _), (rank, ranks, *_) = self.background, self.rank
        if size == _FLAT or self.size <= _FLAT:
            whole = self.sample if size == _FLAT else self.phrases
            if len(whole) < ranks:
                raise InputError(
                    f"training is shared among {ranks} devices, but has fewer utterances"
                )
            self.share = whole.select(range(rank, len(whole), ranks))
            batches = self.share.batches(units.network)
        else:
            batches = self._loaded()
        beam = self.schedule.beam if size else inf
        self.batches = [self._narrowed(model, i, batch, beam) for i, batch in enumerate(batches)]
        if size > 1:
            model = split(model, size, self.schedule.frames_per_gaussian, self.schedule.seed)
        self.background, self.size = self.background._replace(model=model), size
        self.latest, self.updates = [], 0

    def _reestimate(self, last: bool) -> None:
        """Read some parts of the data, each followed by an update from the latest so many.

        A size's `last` update is from every part.
        """
        model, units, history = self.background
        parts, read = self._parts
        for step in range(read):
            part, self.updates = self.updates % parts, self.updates + 1
            share = accumulate(model, (self._part(b, part, parts) for b in self._loaded()))
            whole = Statistics(*map(self.rank.total, vars(share).values()))
            self.latest = [*self.latest, whole][-parts:]
            used = self.latest if last and step == read - 1 else self.latest[-read:]
            statistics = reduce(add, used)
            model = baum_welch(model, statistics, self.floor)
        seen = reduce(add, self.latest)
        if not seen.phrases:
            raise InputError("every background utterance is silent or too short for its prompt")
        tried = np.arange(len(self.phrases if self.size else self.sample)) % parts < self.updates
        failed = int(tried.sum() - int(seen.phrases))
        iteration = Iteration(self.size, statistics.log_likelihood_per_frame, failed)
        model = model.replace(occupancy=seen.counts.sum(2))
        self.background = Background(model, units, [*history, iteration])

    @property
    def _parts(self) -> tuple[int, int]:
        """The parts of the phrases, and how many of them one iteration reads.

        A plain mixture converges slowly, so it is updated as often as its frames allow.
        With plenty of frames, two updates from halves gain as much as one from the whole.
        """
        frames, pdfs = int(self.phrases.features.lengths.sum()), len(self.background.units.labels)
        allowed = frames // (_FRAMES_PER_UPDATE * pdfs * max(self.size, 1))
        parts = min(allowed, len(self.phrases) // 32, _MOST_PARTS if pdfs == 1 else 4)
        if (
            self.size
            and frames >= _PLENTY_OF_FRAMES
            and parts >= 4
            and self.schedule.iterations > 1
        ):
            return parts, -(-parts // 2)
        return (max(parts, 1),) * 2 if pdfs == 1 and self.size > 1 else (1, 1)

    def _part(self, batch: Batch, part: int, parts: int) -> Batch:
        """The same phrases, whatever the ranks and batches."""
        places = batch.phrase * self.rank.count + self.rank.number
        return batch.rows((places % parts == part).nonzero()[:, 0]) if parts > 1 else batch

    def _narrowed(self, model: HmmSet, index: int, batch: Batch, beam: float) -> Batch:
        if self.smallest and model.log_weights.shape[1] > 1 and index not in self.sketches:
            smallest = self.smallest.to(self.rank.device)
            self.sketches[index] = sketched(smallest, batch, beam + SKETCH_MARGIN).band
        batch = narrowed(model, batch, beam, self.sketches.get(index))
        no_frames = batch.frames._replace(features=batch.frames.features.new_empty(0))
        return batch if self.resident else batch._replace(frames=no_frames)

    def _loaded(self) -> Iterator[Batch]:
        for batch in self.batches:
            if self.resident:
                yield batch
            else:
                yield batch._replace(frames=self.share.frames(batch.phrase.tolist()))
