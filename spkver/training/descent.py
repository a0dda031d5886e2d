"""Gradient descent as a Lightning module, with a checkpoint after every epoch."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from spkver import serialization
from spkver.cache import active_cache
from spkver.errors import InputError
from spkver.training.trainer import fit

_LONGEST_GRADIENT = 5.0


class Options(NamedTuple):
    learning_rate: float
    seed: int
    logger: str | None
    device: torch.device


def minimise(loss: nn.Module, steps: int, epochs: int, recipe: object, options: Options) -> None:
    """Train `loss` in place, from the last checkpoint that the cache holds of this `recipe`.

    It is called `steps` times an epoch, with a random generator to draw its batch by.
    """
    cache = active_cache()
    assert cache
    key = cache.key(Descent, type(loss), recipe)
    paths = [cache.path("checkpoints", key, epoch) for epoch in range(epochs)]
    done, last = epochs, None
    while done and not (last := cache.read(paths[done - 1])):
        done -= 1
    if last:
        loss.load_state_dict(last["weights"])
    if done < epochs:
        module = Descent(loss, steps, paths, done, last and last["optimizer"], options)
        fit(module, epochs - done, options.device, logger=options.logger)
    loss.to(options.device)


class Descent(LightningModule):
    """Each batch depends only on the seed and its place, so a resumed run is an unbroken one."""

    def __init__(
        self,
        loss: nn.Module,
        steps: int,
        paths: Sequence[Path],
        done: int,
        optimizer_state: dict | None,
        options: Options,
    ) -> None:
        super().__init__()
        self.loss, self.steps, self.paths, self.done = loss, steps, paths, done
        self.optimizer_state, self.options = optimizer_state, options
        self.losses: list[Tensor] = []

    @property
    def epoch(self) -> int:
        return self.done + self.current_epoch

    @property
    def mean_loss(self) -> float:
        """Of the epoch so far."""
        return float(torch.stack(self.losses).mean())

    @property
    def progress(self) -> str:
        return f"{type(self.loss).__name__} {self.mean_loss:.3f}"

    def train_dataloader(self) -> range:
        return range(self.steps)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = torch.optim.AdamW(self.parameters(), self.options.learning_rate)
        if self.optimizer_state:
            optimizer.load_state_dict(self.optimizer_state)
        return optimizer

    def on_train_epoch_start(self) -> None:
        self.losses.clear()

    def training_step(self, step: int) -> Tensor:
        loss = self.loss(np.random.default_rng([self.options.seed, self.epoch, step]))
        self.losses.append(loss.detach())
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if not nn.utils.clip_grad_norm_(self.parameters(), _LONGEST_GRADIENT).isfinite():
            raise InputError("training diverged: lower frontend.tdnn.learning_rate")

    def on_train_epoch_end(self) -> None:
        for logger in self.loggers:
            logger.log_metrics({type(self.loss).__name__: self.mean_loss}, self.epoch + 1)
        optimizer = self.trainer.optimizers[0].state_dict()
        serialization.save(
            self.paths[self.epoch],
            {"weights": dict(self.loss.state_dict()), "optimizer": optimizer},
        )
