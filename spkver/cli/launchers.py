"""Hydra's plugins for sweeps on one machine."""

from collections.abc import Iterator, Sequence
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from spkver.cli.cells import FAILED, Changes
from spkver.cli.workers import run_side_by_side, share_machine
from spkver.errors import InputError
from spkver.settings.changes import within

Batch = Sequence[Sequence[str]]


class Grid(BasicSweeper):
    """Runs every cell, and only then says how many failed."""

    def sweep(self, arguments: list[str]) -> Any:
        batches = super().sweep(arguments)
        results = [job.return_value for batch in batches for job in batch]
        if failed := results.count(FAILED):
            assert self.config
            folder = self.config.hydra.sweep.dir
            raise InputError(
                f"{failed} of {len(results)} cells failed (see: spkver report {folder})"
            )
        return batches

    def validate_batch_is_legal(self, batch: Batch) -> None:
        if not isinstance(self.launcher, Serial):  # which composes all before it runs any
            super().validate_batch_is_legal(batch)


class Serial(Launcher):
    """Composing takes longer than a cached cell, so it is done once for each choice of presets."""

    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        self.loader, self.task, self.config = hydra_context.config_loader, task_function, config
        self.groups = self.loader.list_groups("")

    def launch(self, job_overrides: Batch, initial_job_idx: int) -> list[JobReturn]:
        results = self.run(list(self._cells(job_overrides)))
        return [JobReturn(status=JobStatus.COMPLETED, _return_value=own) for own in results]

    def run(self, cells: list[Changes]) -> list[Any]:
        return [self.task.run(cell) for cell in cells]

    def _cells(self, batch: Batch) -> Iterator[Changes]:
        parser, composed = OverridesParser.create(), {}
        parsed = {line: parser.parse_override(line) for line in set().union(*batch)}
        values = {line: own for line, own in parsed.items() if self._sets_a_value(own)}
        for lines in batch:
            presets = [line for line in lines if line not in values]
            shape = (*presets, *(values[line].key_or_group for line in lines if line in values))
            if shape not in composed:
                composed[shape] = self.loader.load_sweep_config(self.config, presets)
                with open_dict(composed[shape]):
                    del composed[shape]["hydra"]
            for own in filter(None, map(values.get, lines)):
                OmegaConf.update(composed[shape], own.key_or_group, own.value())
            yield self.task.cell(composed[shape], lines)

    def _sets_a_value(self, override: Override) -> bool:
        key = override.key_or_group
        return (
            override.type == OverrideType.CHANGE
            and key not in self.groups
            and not isinstance(override.value(), dict)
            and OmegaConf.select(self.config, key, default=...) is not ...
        )


class Local(Serial):
    def __init__(self, jobs: int | None = None) -> None:
        self.jobs = jobs

    def run(self, cells: list[Changes]) -> list[Any]:
        if not isinstance(self.jobs, int | None):
            raise InputError(f"hydra.launcher.jobs={self.jobs}: expected a whole number")
        within("hydra.launcher.jobs", self.jobs, 1)
        most = min(len(cells), self.jobs or len(cells))
        shares = share_machine(most, any(cell["device"] != "cpu" for cell in cells))
        return run_side_by_side(self.task, cells, shares)
