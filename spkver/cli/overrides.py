"""Running a job under Hydra: overrides in, plain settings out."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from spkver.errors import InputError
from spkver.files import FAILURE, write_json
from spkver.settings import Settings
from spkver.settings.inputs import LAYOUTS, PROTOCOLS
from spkver.settings.presets import CONF

_PATH_KEYS = re.compile(r"out|(corpus|background)\.(root|lexicon|features)|(protocol|cache)\.dir")
_LONGEST_NAME = 150


def run(verb: str, job: Callable[[Settings], Any], arguments: Sequence[str], out: str = "") -> None:
    """Call `job` once, or with `-m` once for each cell of a sweep, each in its own `out`."""
    if out and "out" not in map(_key, arguments):
        arguments = [f"out={out}", *arguments]
    sweep = bool({"-m", "--multirun"} & set(arguments))
    arguments = [_with_paths_quoted(argument, sweep) for argument in arguments]

    single: list[dict] = []

    def task(config: DictConfig) -> Any:
        changes: Any = OmegaConf.to_container(config, resolve=True)
        context = HydraConfig.get()
        if context.mode != RunMode.MULTIRUN:
            return single.append(changes)  # run below, where Hydra adds nothing to an error
        swept = [own for own in context.overrides.task if _key(own) not in fixed]
        changes["out"] = str(Path(changes["out"], _cell_name(swept)))
        return _cell(job, changes)

    fixed = {_key(own) for own in arguments if not re.search(r"=[^'\"\[{]*[,(]|','", own)}
    _register()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # let errors through, to be reported here
    original, sys.argv = sys.argv, [f"spkver {verb}", *_flags_first(arguments)]
    try:
        hydra.main(str(CONF), "config", version_base="1.3")(task)()
    except (HydraException, OmegaConfBaseException) as error:
        cause = str(error).strip().splitlines()[0] if str(error) else str(error.__cause__)
        raise InputError(f"{cause} (see: spkver {verb} --help)") from None
    finally:
        sys.argv = original
    if single:
        job(Settings().updated(single[0]))


def _cell(job: Callable[[Settings], Any], changes: dict[str, Any]) -> Any:
    """A cell counts as failed until it has ended well, so that even a killed one shows."""
    marker = Path(changes["out"], FAILURE)
    write_json(marker, {"error": "not finished", "config": changes})
    try:
        result = job(Settings().updated(changes))
    except Exception as error:
        write_json(marker, {"error": str(error) or repr(error), "config": changes})
        print(f"{changes['out']} failed: {error}", file=sys.stderr)
        raise
    marker.unlink(missing_ok=True)
    return result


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


def _with_paths_quoted(argument: str, sweep: bool) -> str:
    """Hydra's grammar would stop at an accent or a bracket, and read `007` as a number."""
    key, _, value = argument.partition("=")
    if not _PATH_KEYS.fullmatch(key) or value == "null" or value[:1] in "'\"":
        return argument
    paths = value.split(",") if sweep and key != "out" else [value]
    quoted = (os.path.expanduser(path).replace("'", r"\'") for path in paths)  # noqa: PTH111
    return f"{key}=" + ",".join(f"'{path}'" for path in quoted)


def _key(override: str) -> str:
    return override.partition("=")[0]


def _cell_name(overrides: Sequence[str]) -> str:
    """A folder name that shows the swept values, and differs whenever they do."""
    text = ",".join(overrides) or "default"
    name = re.sub(r"[^\w=,.+\[\]-]+", "_", text)
    if name == text and len(name) <= _LONGEST_NAME:
        return name
    return f"{name[-_LONGEST_NAME:].strip('_.')}-{sha256(text.encode()).hexdigest()[:6]}"
