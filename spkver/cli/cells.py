"""The cells of a sweep: each has a folder of its own, and fails alone."""

import re
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from math import inf
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from spkver.errors import InputError
from spkver.files import FAILURE, set_aside, write_json
from spkver.settings import Settings
from spkver.settings.effects import UnreadError

FAILED = inf
"""What a failed cell gives its sweeper: worse than any error rate."""

Changes = dict[str, Any]
_LONGEST_NAME = 150


@dataclass
class Task:
    """What Hydra calls. A `single` run is only noted, and run where Hydra cannot add to errors."""

    job: Callable[[Settings], Any]
    fixed: set[str]  # the keys that are not swept
    outputs: Sequence[str] = ()  # the files that the job writes in `out`
    single: Changes | None = None

    def __call__(self, config: DictConfig) -> Any:
        context = HydraConfig.get()
        if context.mode == RunMode.MULTIRUN:
            return self.run(self.cell(config, context.overrides.task))
        self.single = _plain(config)
        return None

    def cell(self, config: DictConfig, overrides: Sequence[str]) -> Changes:
        changes = _plain(config)
        swept = [own for own in overrides if key_of(own) not in self.fixed]
        return changes | {"out": str(Path(changes["out"], _folder_name(swept)))}

    def begin(self, cell: Changes) -> Settings:
        set_aside(Path(str(cell["out"]), name) for name in self.outputs)
        return Settings().updated(cell)

    def run(self, cell: Changes) -> Any:
        """A cell counts as failed until it has ended well, so that even a killed one shows."""
        _mark(cell, "not finished")
        try:
            result = self.job(self.begin(cell))
        except UnreadError as error:
            _mark(cell, str(error))
            raise  # and end the sweep, whose other cells would say the same
        except Exception as error:
            if not isinstance(error, InputError | OSError):
                traceback.print_exc()
            return fail(cell, str(error) or repr(error))
        Path(cell["out"], FAILURE).unlink(missing_ok=True)
        sys.stdout.flush()
        return result


def fail(cell: Changes, cause: str) -> float:
    _mark(cell, cause)
    print(f"{cell['out']} failed: {cause}", file=sys.stderr)
    return FAILED


def key_of(override: str) -> str:
    return override.partition("=")[0]


def _mark(cell: Changes, cause: str) -> None:
    write_json(Path(cell["out"], FAILURE), {"error": cause, "config": cell})


def _plain(config: DictConfig) -> Any:
    return OmegaConf.to_container(config, resolve=True)


def _folder_name(overrides: Sequence[str]) -> str:
    """It shows the swept values, and differs whenever they do."""
    text = ",".join(overrides) or "default"
    name = re.sub(r"[^\w=,.+\[\]-]+", "_", text)
    if name == text and len(name) <= _LONGEST_NAME:
        return name
    return f"{name[-_LONGEST_NAME:].strip('_.')}-{sha256(text.encode()).hexdigest()[:6]}"
