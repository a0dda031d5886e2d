"""Baum-Welch as a Lightning module: an epoch is one iteration."""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule

from spkver import storage
from spkver.batching import budget
from spkver.errors import InputError
from spkver.estimation.growth import flat_start, sizes_up_to, split
from spkver.estimation.statistics import Statistics, accumulate
from spkver.estimation.updates import baum_welch, variance_floor
from spkver.kernels import Band
from spkver.models.background import Background, Iteration
from spkver.models.hmm import Hmm
from spkver.recognition.alignment import SKETCH_MARGIN, narrowed, sketched
from spkver.recognition.phrases import Batch, Phrases
from spkver.settings import Settings

_FLAT_START_FRAMES = 2**16  # enough for one Gaussian to a state
_RESIDENT_NUMBERS = 2**27  # larger training sets are read again at every iteration
_MOST_PARTS, _FRAMES_PER_UPDATE = 16, 32  # for each Gaussian
_FLAT = 0  # in a schedule, an unpruned iteration on a sample of the phrases


class BaumWelch(LightningModule):
    """Goes on from `start`: one with no model yet, or a step on the way to the wanted size.

    The model of each size in `paths` is saved there when it is done. That of one Gaussian
    must be there if `start` is larger: it says where the larger ones need be evaluated.
    """

    def __init__(
        self, phrases: Phrases, start: Background, settings: Settings, paths: Mapping[int, Path]
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.phrases, self.background, self.settings, self.paths = phrases, start, settings, paths
        done = start.history[-1].gaussians if start.history else 0
        self.schedule = [_FLAT] * settings.training.flat_start_iterations * (start.model is None)
        for size in sizes_up_to(settings.gaussians):
            self.schedule += [size] * settings.training.iterations * (size > done)
        self.batches: list[Batch] = []
        self.sketches: dict[int, Band | None] = {}
        self.latest: dict[int, Statistics] = {}
        self.size = -1

    @property
    def progress(self) -> str:
        size, log_likelihood, _ = self.background.history[-1]
        return f"{size or 1} Gaussians, {log_likelihood:.2f} per frame"

    def train_dataloader(self) -> range:
        """One step, so that ranks with unequal shares keep in step."""
        return range(1)

    def configure_optimizers(self) -> None:
        """The M-step has a closed form."""

    def on_train_start(self) -> None:
        self.phrases = self.phrases.to(self.device)
        model, units, _ = self.background
        lengths = self.phrases.features.lengths
        room = min(_RESIDENT_NUMBERS, 8 * budget(self.device))
        self.resident = lengths.sum() * self.phrases.features.dim <= room
        every = max(1, lengths.sum() // _FLAT_START_FRAMES)
        self.sample = self.phrases.select(lengths.nonzero()[0][::every].tolist() or [0])
        flat = flat_start(self.sample.features.read(), len(units.labels))
        self.floor = variance_floor(flat, self.settings.model.variance_floor)
        self.background = self.background._replace(model=(model or flat).to(self.device))

    def on_train_epoch_start(self) -> None:
        size, settings = self.schedule[self.current_epoch], self.settings
        if size == self.size:
            return
        model, units, _ = self.background
        if size == _FLAT or self.size <= _FLAT:
            whole = self.sample if size == _FLAT else self.phrases
            ranks = self.trainer.world_size
            if len(whole) < ranks:
                raise InputError(f"training.devices={ranks}: there are fewer utterances than that")
            self.share = whole.select(range(self.global_rank, len(whole), ranks))
            batches = self.share.batches(units.network)
        else:
            batches = self._loaded()
        beam = settings.training.beam if size else float("inf")
        self.batches = [self._narrowed(model, *own, beam) for own in enumerate(batches)]
        if size > 1:
            model = split(model, size, settings.model.frames_per_gaussian, settings.seed)
        self.background, self.size = self.background._replace(model=model), size
        self.latest.clear()

    def training_step(self, _: Any) -> None:
        """A pass over the data in parts, each followed by an update from the latest of them all."""
        model, units, history = self.background
        parts = self._parts
        for part in range(parts):
            own = vars(accumulate(model, (self._part(b, part, parts) for b in self._loaded())))
            sums = (self.trainer.strategy.reduce(each, reduce_op="sum") for each in own.values())
            self.latest[part] = Statistics(*sums)
            statistics = reduce(add, self.latest.values())
            model = baum_welch(model, statistics, self.floor)
        if not statistics.phrases:
            raise InputError("every background utterance is silent or too short for its prompt")
        failed = len(self.phrases if self.size else self.sample) - int(statistics.phrases)
        step = Iteration(self.size, statistics.log_likelihood_per_frame, failed)
        self.background = Background(
            model.replace(occupancy=statistics.counts.sum(2)), units, [*history, step]
        )

    @property
    def _parts(self) -> int:
        """A plain mixture converges slowly, so it is updated as often as its frames allow."""
        if self.size <= 1 or len(self.background.units.labels) > 1:
            return 1
        allowed = int(self.phrases.features.lengths.sum()) // (_FRAMES_PER_UPDATE * self.size)
        return max(1, min(allowed, len(self.phrases) // 32, _MOST_PARTS))

    def _part(self, batch: Batch, part: int, parts: int) -> Batch:
        """The same phrases, whatever the ranks and batches."""
        places = batch.phrase * self.trainer.world_size + self.global_rank
        return batch.rows((places % parts == part).nonzero()[:, 0]) if parts > 1 else batch

    def on_train_epoch_end(self) -> None:
        history = self.background.history
        for logger in self.loggers:
            logger.log_metrics(history[-1]._asdict(), len(history))
        last = self.size not in self.schedule[self.current_epoch + 1 :]
        if last and self.size in self.paths and self.global_rank == 0:
            storage.save(self.paths[self.size], self.background)

    def _narrowed(self, model: Hmm, index: int, batch: Batch, beam: float) -> Batch:
        several = min(model.log_weights.shape[1:]) > 1  # states, and Gaussians
        if several and index not in self.sketches:
            smallest = storage.load(self.paths[1], self.device).model
            self.sketches[index] = sketched(smallest, batch, beam + SKETCH_MARGIN).band
        batch = narrowed(model, batch, beam, self.sketches.get(index))
        none = batch.frames._replace(features=batch.frames.features.new_empty(0))
        return batch if self.resident else batch._replace(frames=none)

    def _loaded(self) -> Iterator[Batch]:
        for batch in self.batches:
            yield (
                batch
                if self.resident
                else batch._replace(frames=self.share.frames(batch.phrase.tolist()))
            )
