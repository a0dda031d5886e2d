"""Hydra's plugins for sweeps on one machine."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched, product
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from spkver.cli.cells import FAILED
from spkver.cli.composition import Changes
from spkver.cli.workers import run_side_by_side, share_machine
from spkver.errors import InputError
from spkver.settings.changes import within

Batch = Sequence[Sequence[str]]
"""The overrides of each of some cells."""


class Grid(Sweeper):
    """Runs every combination of the swept values, and only then says how many cells failed."""

    config: DictConfig
    launcher: Launcher

    def __init__(self, max_batch_size: int | None = None, params: dict | None = None) -> None:
        self.max_batch_size, self.params = max_batch_size, params or {}

    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        self.hydra_context, self.config = hydra_context, config
        self.parser = OverridesParser.create(config_loader=hydra_context.config_loader)
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> list[Sequence[JobReturn]]:
        lines = [*(f"{key}={values}" for key, values in self.params.items()), *arguments]
        axes = {o.get_key_element(): _lines(o) for o in self.parser.parse_overrides(lines)}
        cells, folder = list(product(*axes.values())), Path(self.config.hydra.sweep.dir)
        folder.mkdir(parents=True, exist_ok=True)
        OmegaConf.save(self.config, folder / "multirun.yaml")
        batches: list[Sequence[JobReturn]] = []
        for batch in batched(map(list, cells), self.max_batch_size or len(cells), strict=False):
            if not isinstance(self.launcher, Serial):  # which composes all before it runs any
                self.validate_batch_is_legal(batch)
            batches.append(self.launcher.launch(batch, sum(map(len, batches))))
        if failed := [job.return_value for batch in batches for job in batch].count(FAILED):
            raise InputError(f"{failed} of {len(cells)} cells failed (see: spkver report {folder})")
        return batches


def _lines(override: Override) -> list[str]:
    """An override for each value."""
    key = override.get_key_element()
    if not override.is_sweep_override():
        return [override.input_line or key]
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line}: an interval needs hydra/sweeper=optuna")
    return [f"{key}={value}" for value in override.sweep_string_iterator()]


class Serial(Launcher):
    """Composing takes longer than a cached cell, so it is done once for each choice of presets."""

    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        self.loader, self.runner, self.config = hydra_context.config_loader, task_function, config
        self.callbacks, self.groups = hydra_context.callbacks, self.loader.list_groups("")

    def launch(self, job_overrides: Batch, initial_job_idx: int) -> list[JobReturn]:
        jobs = [JobReturn(overrides=lines, working_dir=str(Path.cwd())) for lines in job_overrides]
        configs: dict[int, DictConfig] = {}  # whole ones, if there are callbacks to see them

        def started(index: int) -> None:
            if self.config.hydra.callbacks:
                configs[index] = self._whole_config(jobs[index], initial_job_idx + index)
                self.callbacks.on_job_start(configs[index], task_function=self.runner)

        def ended(index: int, result: object) -> None:
            jobs[index].status, jobs[index].return_value = JobStatus.COMPLETED, result
            if index in configs:
                self.callbacks.on_job_end(configs.pop(index), jobs[index])

        self.run(list(self._cells(job_overrides)), started, ended)
        return jobs

    def run(self, cells: list[Changes], started: Callable, ended: Callable) -> None:
        for index, cell in enumerate(cells):
            started(index)
            ended(index, self.runner.run(cell))

    def _whole_config(self, job: JobReturn, number: int) -> DictConfig:
        config = self.loader.load_sweep_config(self.config, list(job.overrides or ()))
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number
            config.hydra.runtime.output_dir = str(Path(config.hydra.sweep.dir).absolute())
        job.cfg = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        job.hydra_cfg, job.task_name = OmegaConf.masked_copy(config, "hydra"), config.hydra.job.name
        return config

    def _cells(self, batch: Batch) -> Iterator[Changes]:
        parser, composed = OverridesParser.create(), {}
        parsed = {line: parser.parse_override(line) for line in set().union(*batch)}
        values = {line: o for line, o in parsed.items() if self._sets_a_value(o)}
        for lines in batch:
            presets = [line for line in lines if line not in values]
            shape = (*presets, *(values[line].key_or_group for line in lines if line in values))
            if shape not in composed:
                config = self.loader.load_sweep_config(self.config, presets)
                composed[shape] = config, dict(config.hydra.runtime.choices)
                with open_dict(config):
                    del config["hydra"]
            config, choices = composed[shape]
            for override in filter(None, map(values.get, lines)):
                OmegaConf.update(config, override.key_or_group, override.value())
            yield self.runner.cell(config, choices, lines)

    def _sets_a_value(self, override: Override) -> bool:
        key = override.key_or_group
        return (
            override.type == OverrideType.CHANGE
            and key not in self.groups
            and not isinstance(override.value(), dict)
            and OmegaConf.select(self.config, key, default=...) is not ...
        )


class Local(Serial):
    """Hydra's callbacks run in this process, and not in the workers."""

    def __init__(self, jobs: int | None = None) -> None:
        self.jobs = jobs

    def run(self, cells: list[Changes], started: Callable, ended: Callable) -> None:
        if not isinstance(self.jobs, int | None):
            raise InputError(f"hydra.launcher.jobs={self.jobs}: expected a whole number")
        within("hydra.launcher.jobs", self.jobs, 1)
        most = min(len(cells), self.jobs or len(cells))
        shares = share_machine(most, any(cell["device"] != "cpu" for cell in cells))
        run_side_by_side(self.runner, cells, shares, started, ended)
