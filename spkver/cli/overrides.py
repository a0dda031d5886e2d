"""Running a job under Hydra: overrides in, plain settings out."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from spkver.cli.cells import FAILED, Runner
from spkver.cli.composition import key_of, register
from spkver.errors import InputError
from spkver.settings import Settings
from spkver.settings.changes import flattened
from spkver.settings.presets import CONF, PART_GROUPS, contents, make_importable

_PATH_KEYS = re.compile(
    r"out|config_dir|(corpus|background)\.(root|lexicon|features)|(protocol|cache)\.dir"
)


class Typed(NamedTuple):
    """The settings that a command line names."""

    given: list[str]
    swept: list[str]  # or groups of them


def typed(arguments: Sequence[str]) -> Typed:
    arguments, folder = _without_config_dir(arguments)
    given, swept, known = [], [], flattened(asdict(Settings()))
    for override in _parsed(arguments):
        key = override.key_or_group
        if override.is_sweep_override():
            swept += list(vars(Settings())) if key == "experiment" else [key]
        value = None if override.is_sweep_override() else override.value()
        given += [name for name in flattened({key: value}) if name in known]
        if key == "experiment" and isinstance(value, str):  # which may be a ready sweep
            ready = contents(key, value, folder).get("hydra", {}).get("sweeper", {})
            swept += [name.lstrip("+") for name in ready.get("params", ())]
    return Typed(given, swept)


def plain(arguments: Sequence[str]) -> dict[str, Any]:
    """Overrides of single values, as changes."""
    parsed = _parsed(arguments)
    if len(parsed) < len(arguments) or any(override.is_sweep_override() for override in parsed):
        raise InputError("expected only KEY=VALUE, with one value for each key")
    return {override.key_or_group: override.value() for override in parsed}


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
    arguments, folder = _without_config_dir(arguments)
    if out and "out" not in map(key_of, arguments):
        arguments = [f"out={out}", *arguments]
    flags = ["--config-dir", folder] if folder else []
    arguments += [f"config_dir={folder}"] if folder else []
    overrides = _parsed(arguments)
    fixed = {key_of(o.input_line or "") for o in overrides if not o.is_sweep_override()}
    arguments = _with_paths_quoted(arguments)

    make_importable(folder)
    register(list(_classes(overrides, folder)))
    os.environ["HYDRA_FULL_ERROR"] = "1"  # let errors through, to be reported here
    original, sys.argv = sys.argv, [f"spkver {verb}", *flags, *_flags_first(arguments)]
    try:
        runner = Runner(job, fixed, outputs)
        hydra.main(str(CONF), "config", version_base="1.3")(runner)()
    except (HydraException, OmegaConfBaseException) as error:
        cause = str(error).strip().splitlines()[0] if str(error) else str(error.__cause__)
        raise InputError(f"{cause} (see: spkver {verb} --help)") from None
    except RuntimeError as error:
        if not type(error).__module__.startswith("submitit") and "srun" not in str(error):
            raise
        raise InputError(f"the launcher says: {str(error).strip().splitlines()[0]}") from None
    finally:
        sys.argv = original
    if runner.error:
        raise runner.error
    if _sweeps(arguments) and "hydra/sweeper=optuna" in arguments:
        _check_search(arguments)


def _sweeps(arguments: Sequence[str]) -> bool:
    return bool({"-m", "--multirun"} & set(arguments))


def _parsed(arguments: Sequence[str]) -> list[Override]:
    lines = [
        argument
        for argument in _with_paths_quoted(arguments)
        if "=" in argument and argument[0] != "-"
    ]
    try:
        return OverridesParser.create().parse_overrides(lines)
    except HydraException as error:
        raise InputError(str(error).strip().splitlines()[0]) from None


def _check_search(arguments: Sequence[str]) -> None:
    """Optuna names a best cell even when all have failed."""
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        out = hydra.compose(
            "config", [argument for argument in arguments if key_of(argument) == "out"]
        ).out
    best = Path(out, "optimization_results.yaml")
    if best.exists() and OmegaConf.select(OmegaConf.load(best), "best_value") == FAILED:
        raise InputError(f"every cell failed (see: spkver report {out})")


def _without_config_dir(arguments: Sequence[str]) -> tuple[list[str], str | None]:
    """The other arguments, and the folder of `--config-dir DIR` or `config_dir=DIR`."""
    others, folder, remaining = [], None, iter(arguments)
    for argument in remaining:
        key, equals, value = argument.partition("=")
        if key in ("--config-dir", "-cd", "config_dir"):
            folder = Path(value if equals else next(remaining, "")).expanduser()
            if not folder.is_dir():
                raise InputError(f"{key} {folder}: no such folder")
        else:
            others.append(argument)
    return others, str(folder.absolute()) if folder else None


def _classes(overrides: list[Override], folder: str | None) -> Iterator[tuple[str, str]]:
    """The import paths that are given to groups. Any other name must be a file's."""
    for override in overrides:
        group = override.key_or_group
        if group in (*PART_GROUPS, "frontend") and not override.is_interval_sweep():
            is_sweep = override.is_sweep_override()
            for name in override.sweep_iterator() if is_sweep else [override.value()]:
                if isinstance(name, str) and contents(group, name, folder) == {"_target_": name}:
                    yield group, name


def _flags_first(arguments: Sequence[str]) -> list[str]:
    """Hydra refuses a flag between two overrides."""
    return sorted(arguments, key=lambda argument: argument not in ("-m", "--multirun"))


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
