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
from lightning.pytorch import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException
from tqdm.auto import tqdm

from spkver.devices import devices_from
from spkver.errors import InputError
from spkver.journal import log_folder
from spkver.settings.changes import within
from spkver.training.startup import without_dynamo

_LOGGERS = {"csv": CSVLogger, "tensorboard": TensorBoardLogger}
_TALKERS = ("lightning.pytorch", "lightning.fabric", "torch.multiprocessing.spawn")


def fit(
    module: LightningModule,
    epochs: int,
    device: torch.device,
    devices: int = 1,
    logger: Logger | str | None = None,
    data: LightningDataModule | None = None,
    resume: Path | None = None,
    **options: Any,
) -> None:
    """With several `devices` the work is done in other processes, whose `state_dict` comes back.

    A module with `data` learns by gradients, which the devices average.
    `options` are the Trainer's.
    """
    logs = log_folder()
    within("the number of devices", devices if isinstance(devices, int) else 0, 1, 64)
    numbers = [chosen.index or 0 for chosen in devices_from(device, devices)]
    if isinstance(logger, str):
        logger = _logger(logger, logs) if logs else None
    ranks = _QuietRanks if data else SummingRanks
    ours: dict[str, Any] = {
        "accelerator": device.type,
        "devices": devices if device.type == "cpu" else numbers,
        "strategy": SingleDeviceStrategy(device)
        if devices == 1
        else ranks(start_method="spawn", find_unused_parameters=True),
        "plugins": [LightningEnvironment()],  # a job of a sweep is not a rank of its cluster
        "max_epochs": epochs,
        "callbacks": [_Progress(), *options.pop("callbacks", ())],
        "logger": logger or False,
        "use_distributed_sampler": bool(data),
        "enable_checkpointing": bool(data),
        "enable_model_summary": False,
        "enable_progress_bar": False,
        "num_sanity_val_steps": 0,
    }
    with _quiet(), _errors_of_ranks(), without_dynamo():
        try:
            trainer = Trainer(**ours | options)
        except (TypeError, ValueError, MisconfigurationException) as error:
            raise InputError(f"trainer: {' '.join(str(error).split())}") from None
        trainer.fit(module, datamodule=data, ckpt_path=resume)


def _logger(name: str, folder: Path) -> Any:
    try:
        return _LOGGERS[name](folder, "training")
    except ModuleNotFoundError:
        raise InputError(f"training.logger={name} needs: pip install {name}") from None


class _QuietRanks(DDPStrategy):
    def __setstate__(self, state: dict) -> None:
        """The first of our code to run in a rank's new process, which it quietens."""
        for name in _TALKERS:
            logging.getLogger(name).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module="lightning")
        super().__setstate__(state)


class SummingRanks(_QuietRanks):
    """DDP with no gradients to average: the module sums its own statistics."""

    def configure_ddp(self) -> None:
        pass


class _Progress(Callback):
    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        hidden = None if trainer.is_global_zero else True
        self.bar = tqdm(
            desc="training",
            total=trainer.max_epochs,
            initial=trainer.current_epoch,
            disable=hidden,
            leave=False,
        )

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
