"""Running an EM module quietly on one device, under one progress bar."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from tqdm.auto import tqdm

from spkver.training.baum_welch import BaumWelch


def fit(module: BaumWelch, device: torch.device) -> None:
    """Run the module's whole schedule, and leave it on `device`."""
    with _quiet(), tqdm(desc="training", total=len(module.schedule), disable=None) as bar:
        Trainer(
            accelerator=device.type,
            devices=1 if device.type == "cpu" else [device.index or 0],
            plugins=[LightningEnvironment()],  # a job of a sweep is not a rank of its cluster
            max_epochs=len(module.schedule),
            callbacks=[_Progress(bar)],
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        ).fit(module)
    module.to(device)


class _Progress(Callback):
    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self._show(module)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._show(module)

    def _show(self, module: BaumWelch) -> None:
        if module.history:
            size, log_likelihood, _ = module.history[-1]
            self.bar.set_postfix_str(f"{size} Gaussians, {log_likelihood:.2f} per frame", False)
            self.bar.update()


@contextmanager
def _quiet() -> Iterator[None]:
    """Without Lightning's advice, which is written for gradient descent."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
