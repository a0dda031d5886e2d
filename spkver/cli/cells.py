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
from omegaconf import DictConfig

from spkver.cli.composition import Changes, Choices, changes_of, key_of
from spkver.errors import InputError, UnreadError
from spkver.files import FAILURE, set_aside, write_json
from spkver.settings import Settings

FAILED = inf
"""What a failed cell gives its sweeper: worse than any error rate."""

_LONGEST_NAME = 150


@dataclass
class Runner:
    """What Hydra calls. It keeps a single run's `error`, so that Hydra cannot add to its text."""

    job: Callable[[Settings], Any]
    fixed: set[str]  # the keys that are not swept
    outputs: Sequence[str] = ()  # the files that the job writes in `out`
    error: Exception | None = None

    def __call__(self, config: DictConfig) -> Any:
        context = HydraConfig.get()
        lines, choices = context.overrides.task, context.runtime.choices
        if context.mode == RunMode.MULTIRUN:
            return self.run(self.cell(config, choices, lines))
        try:
            return self.job(self.begin(changes_of(config, choices, lines)))
        except Exception as error:
            self.error = error
            return FAILED

    def cell(self, config: DictConfig, choices: Choices, overrides: Sequence[str]) -> Changes:
        changes = changes_of(config, choices, overrides)
        swept = [line for line in overrides if key_of(line) not in self.fixed]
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


def _mark(cell: Changes, cause: str) -> None:
    write_json(Path(cell["out"], FAILURE), {"error": cause, "config": cell})


def _folder_name(overrides: Sequence[str]) -> str:
    """It shows the swept values, and differs whenever they do."""
    text = ",".join(overrides) or "default"
    name = re.sub(r"[^\w=,.+\[\]-]+", "_", text)
    if name == text and len(name) <= _LONGEST_NAME:
        return name
    return f"{name[-_LONGEST_NAME:].strip('_.')}-{sha256(text.encode()).hexdigest()[:6]}"
