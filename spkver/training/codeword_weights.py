"""The training of a semi-continuous HMM as a Lightning module: an epoch is one iteration."""

from typing import Any

from lightning.pytorch import LightningModule

from spkver.estimation.codeword_weights import reestimate_weights
from spkver.models.background import Background, Iteration
from spkver.models.semicontinuous import SemiContinuousHmm
from spkver.recognition.alignment import narrowed
from spkver.recognition.phrases import Phrases


class CodewordWeights(LightningModule):
    """The continuous model `guide` aligns the first iteration, and sets the band of the rest."""

    def __init__(
        self, phrases: Phrases, guide: Background, model: SemiContinuousHmm, beam: float
    ) -> None:
        super().__init__()
        self.automatic_optimization, self.guide = False, guide
        self.batches = [
            narrowed(guide.model, own, beam) for own in phrases.batches(guide.units.network)
        ]
        self.background = guide._replace(model=model)

    @property
    def progress(self) -> str:
        return f"{self.background.history[-1].log_likelihood:.2f} per frame"

    def train_dataloader(self) -> range:
        return range(1)

    def configure_optimizers(self) -> None:
        """The M-step has a closed form."""

    def training_step(self, _: Any) -> None:
        model, units, history = self.background
        aligner = None if self.current_epoch else self.guide.model
        model, log_likelihood = reestimate_weights(model, self.batches, aligner)
        step = Iteration(len(model.streams[0].weights), log_likelihood, history[-1].failed)
        self.background = Background(model, units, [*history, step])
