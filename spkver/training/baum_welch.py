"""Baum-Welch as a Lightning module: an epoch is an iteration, a step one batch's E-step."""

from typing import NamedTuple

from lightning.pytorch import LightningModule

from spkver.errors import InputError
from spkver.estimation.growth import flat_start, sizes_up_to, split
from spkver.estimation.statistics import Statistics, accumulate
from spkver.estimation.updates import baum_welch, variance_floor
from spkver.models.hmm import Hmm
from spkver.recognition.alignment import narrow
from spkver.recognition.phrases import Phrases
from spkver.settings import Settings


class Iteration(NamedTuple):
    gaussians: int
    log_likelihood: float  # per frame, before the update
    failed: int  # phrases with no path


class BaumWelch(LightningModule):
    """Trains from a flat start, or goes on from `start`, a smaller model of the same phrases."""

    def __init__(
        self, phrases: Phrases, pdfs: int, settings: Settings, start: Hmm | None = None
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings, self.phrases, self.batches = settings, phrases, list(phrases.batches())
        flat = flat_start(phrases.features.frames, pdfs)
        self.floor = variance_floor(flat, settings.model.variance_floor)
        self.hmm = start or flat
        training = settings.training
        self.schedule = [
            size
            for size in sizes_up_to(settings.model.gaussians)
            if not start or size > start.means.shape[2]
            for _ in range(training.iterations if size > 1 else training.flat_start_iterations)
        ]
        self.history: list[Iteration] = []
        self.statistics: Statistics | None = None

    def train_dataloader(self) -> range:
        return range(len(self.batches))

    def configure_optimizers(self) -> None:
        """The M-step has a closed form."""

    def on_train_epoch_start(self) -> None:
        size, settings = self.schedule[self.current_epoch], self.settings
        if size > self.hmm.means.shape[2]:
            self.batches = [narrow(self.hmm, b, settings.training.beam)[0] for b in self.batches]
            self.hmm = split(self.hmm, size, settings.model.frames_per_gaussian, settings.seed)
        self.statistics = None

    def training_step(self, index: int) -> None:
        statistics = accumulate(self.hmm, [self.batches[index]])
        self.statistics = self.statistics + statistics if self.statistics else statistics

    def on_train_epoch_end(self) -> None:
        statistics = self.statistics
        if not statistics or not statistics.phrases:
            raise InputError("every background utterance is silent or too short for its prompt")
        self.hmm = baum_welch(self.hmm, statistics, self.floor).replace(
            occupancy=statistics.counts.sum(2)
        )
        failed = len(self.phrases) - int(statistics.phrases)
        size = self.schedule[self.current_epoch]
        self.history.append(Iteration(size, statistics.log_likelihood_per_frame, failed))
