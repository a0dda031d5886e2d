"""Running a job under Hydra: overrides in, plain settings out."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from spkver.cli.cells import FAILED, Task, key_of
from spkver.errors import InputError
from spkver.settings import Settings
from spkver.settings.changes import flattened
from spkver.settings.inputs import LAYOUTS, PROTOCOLS
from spkver.settings.presets import CONF

_PATH_KEYS = re.compile(r"out|(corpus|background)\.(root|lexicon|features)|(protocol|cache)\.dir")


class Typed(NamedTuple):
    """The settings that a command line names."""

    given: list[str]
    swept: list[str]  # or groups of them


def typed(arguments: Sequence[str]) -> Typed:
    given, swept = [], []
    known = flattened(asdict(Settings()))
    for override in _parsed(arguments):
        key = override.key_or_group
        if override.is_sweep_override():
            swept += list(vars(Settings())) if key == "experiment" else [key]
        value = None if override.is_sweep_override() else override.value()
        given += [name for name in flattened({key: value}) if name in known]
    return Typed(given, swept)


def run(
    verb: str,
    job: Callable[[Settings], Any],
    arguments: Sequence[str],
    out: str = "",
    outputs: Sequence[str] = (),
) -> None:
    """Call `job` once, or with `-m` once for each cell of a sweep, each in its own `out`.

    Earlier `outputs` there are set aside as soon as the folder is known.
    """
    if out and "out" not in map(key_of, arguments):
        arguments = [f"out={out}", *arguments]
    fixed = {
        key_of(own.input_line or "") for own in _parsed(arguments) if not own.is_sweep_override()
    }
    arguments = _with_paths_quoted(arguments)

    _register()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # let errors through, to be reported here
    original, sys.argv = sys.argv, [f"spkver {verb}", *_flags_first(arguments)]
    try:
        task = Task(job, fixed, outputs)
        hydra.main(str(CONF), "config", version_base="1.3")(task)()
    except (HydraException, OmegaConfBaseException) as error:
        cause = str(error).strip().splitlines()[0] if str(error) else str(error.__cause__)
        raise InputError(f"{cause} (see: spkver {verb} --help)") from None
    except RuntimeError as error:
        if not type(error).__module__.startswith("submitit") and "srun" not in str(error):
            raise
        raise InputError(f"the launcher says: {str(error).strip().splitlines()[0]}") from None
    finally:
        sys.argv = original
    if task.single:
        job(task.begin(task.single))
    elif _sweeps(arguments) and "hydra/sweeper=optuna" in arguments:
        _check_search(arguments)


def _sweeps(arguments: Sequence[str]) -> bool:
    return bool({"-m", "--multirun"} & set(arguments))


def _parsed(arguments: Sequence[str]) -> list[Override]:
    lines = [own for own in _with_paths_quoted(arguments) if "=" in own and own[0] != "-"]
    try:
        return OverridesParser.create().parse_overrides(lines)
    except HydraException as error:
        raise InputError(str(error).strip().splitlines()[0]) from None


def _check_search(arguments: Sequence[str]) -> None:
    """Optuna names a best cell even when all have failed."""
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        out = hydra.compose("config", [own for own in arguments if key_of(own) == "out"]).out
    best = Path(out, "optimization_results.yaml")
    if best.exists() and OmegaConf.select(OmegaConf.load(best), "best_value") == FAILED:
        raise InputError(f"every cell failed (see: spkver report {out})")


def _register() -> None:
    """The defaults, and a preset for each layout and protocol."""
    store = ConfigStore.instance()
    store.store("settings", asdict(Settings()))
    for layout in LAYOUTS:
        for group in ("corpus", "background"):
            store.store(layout, {"layout": layout}, group)
    for name in PROTOCOLS:
        store.store(name, {"name": name}, "protocol")


def _flags_first(arguments: Sequence[str]) -> list[str]:
    """Hydra refuses a flag between two overrides."""
    return sorted(arguments, key=lambda own: own not in ("-m", "--multirun"))


def _with_paths_quoted(arguments: Sequence[str]) -> list[str]:
    """Hydra's grammar would stop at an accent or a bracket, and read `007` as a number."""
    return [_quoted(argument, _sweeps(arguments)) for argument in arguments]


def _quoted(argument: str, sweep: bool) -> str:
    key, _, value = argument.partition("=")
    if not _PATH_KEYS.fullmatch(key) or value == "null" or value[:1] in "'\"":
        return argument
    paths = value.split(",") if sweep and key != "out" else [value]
    quoted = (os.path.expanduser(path).replace("'", r"\'") for path in paths)  # noqa: PTH111
    return f"{key}=" + ",".join(f"'{path}'" for path in quoted)
