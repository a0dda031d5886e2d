"""An algorithm such as Baum-Welch as a Lightning module: an epoch is one iteration."""

from functools import partial

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from spkver import serialization
from spkver.estimation.iterative import Iterative, Rank
from spkver.models.background import Background
from spkver.training.nodes import fit_on_nodes
from spkver.training.trainer import fit


def iterate(
    algorithm: Iterative, device: torch.device, devices: int, logger: str | None, nodes: int = 1
) -> Background:
    """Run all its iterations, shared among so many `devices` on each node, and return its model."""
    module = Iterations(algorithm, device)
    if nodes > 1:
        fit_on_nodes(module, algorithm.iterations, device, devices, logger, nodes)
    else:
        fit(module, algorithm.iterations, device, devices, logger)
    return module.algorithm.background


class Iterations(LightningModule):
    def __init__(self, algorithm: Iterative, home: torch.device) -> None:
        super().__init__()
        self.algorithm, self.home, self.automatic_optimization = algorithm, home, False

    @property
    def progress(self) -> str:
        size, log_likelihood, _ = self.algorithm.background.history[-1]
        return f"{size or 1} Gaussians, {log_likelihood:.2f} per frame"

    def train_dataloader(self) -> range:
        """One step, so that ranks with unequal shares keep in step."""
        return range(1)

    def configure_optimizers(self) -> None:
        """The M-step has a closed form."""

    def on_train_start(self) -> None:
        total = partial(self.trainer.strategy.reduce, reduce_op="sum")
        self.algorithm.begin(Rank(self.global_rank, self.trainer.world_size, self.device, total))

    def training_step(self, _: int) -> None:
        self.algorithm.iterate(self.current_epoch)
        history = self.algorithm.background.history
        for logger in self.loggers:
            logger.log_metrics(history[-1]._asdict(), len(history))

    def get_extra_state(self) -> tuple[object, list[Tensor]]:
        """Lightning brings the state of the first rank back to the process that started it."""
        return serialization.packed(self.algorithm.background)

    def set_extra_state(self, state: tuple[object, list[Tensor]]) -> None:
        self.algorithm.background = serialization.rebuilt(*state, self.home)
