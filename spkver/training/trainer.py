"""Running a Lightning module quietly, under one progress bar."""

import logging
import re
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException
from tqdm.auto import tqdm

from spkver.errors import InputError
from spkver.journal import log_folder

_LOGGERS = {"csv": CSVLogger, "tensorboard": TensorBoardLogger}
_TALKERS = ("lightning.pytorch", "lightning.fabric", "torch.multiprocessing.spawn")


def fit(
    module: LightningModule,
    epochs: int,
    device: torch.device,
    devices: int = 1,
    logger: str | None = None,
) -> None:
    """With several `devices` the work is done in other processes, whose `state_dict` comes back."""
    first, count, logs = device.index or 0, devices, log_folder()
    if device.type == "cuda" and first + count > torch.cuda.device_count():
        raise InputError(f"training.devices={count}: torch sees {torch.cuda.device_count()} GPUs")
    one_device = SingleDeviceStrategy(device)
    with _quiet(), _errors_of_ranks():
        Trainer(
            accelerator=device.type,
            devices=count if device.type == "cpu" else list(range(first, first + count)),
            strategy=_SummingRanks(start_method="spawn") if count > 1 else one_device,
            plugins=[LightningEnvironment()],  # a job of a sweep is not a rank of its cluster
            max_epochs=epochs,
            callbacks=[_Progress()],
            logger=_logger(logger, logs) if logs and logger else False,
            use_distributed_sampler=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        ).fit(module)


def _logger(name: str, folder: Path) -> Any:
    try:
        return _LOGGERS[name](folder, "training")
    except ModuleNotFoundError:
        raise InputError(f"training.logger={name} needs: pip install {name}") from None


class _SummingRanks(DDPStrategy):
    """DDP with no gradients to average: the module sums its own statistics."""

    def configure_ddp(self) -> None:
        pass

    def __setstate__(self, state: dict) -> None:
        """The first of our code to run in a rank's new process, which it quietens."""
        for name in _TALKERS:
            logging.getLogger(name).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module="lightning")
        super().__setstate__(state)


class _Progress(Callback):
    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        hidden = None if trainer.is_global_zero else True
        self.bar = tqdm(desc="training", total=trainer.max_epochs, disable=hidden, leave=False)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self.bar.set_postfix_str(module.progress, refresh=False)
        self.bar.update()

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.bar.close()


@contextmanager
def _errors_of_ranks() -> Iterator[None]:
    """A rank's error arrives as the text of its traceback."""
    try:
        yield
    except ProcessRaisedException as error:
        if cause := re.search(rf"^[\w.]*{InputError.__name__}: (.*)", str(error), re.MULTILINE):
            raise InputError(cause[1]) from None
        raise
    except ProcessExitedException as error:
        raise ChildProcessError(f"training stopped: {error}") from None


@contextmanager
def _quiet() -> Iterator[None]:
    """Without Lightning's advice, and without its way of ending well when it is stopped."""
    loggers = [logging.getLogger(name) for name in _TALKERS]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
