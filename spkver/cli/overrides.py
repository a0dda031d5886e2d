"""Running a job under Hydra: overrides in, plain settings out."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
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
from spkver.settings import Settings

_PATH_KEYS = ("out", "corpus.root", "corpus.lexicon", "protocol.dir", "cache.dir")
_LONGEST_NAME = 150


def run(verb: str, job: Callable[[Settings], Any], arguments: Sequence[str]) -> None:
    """Call `job` once, or with `-m` once for each cell of a sweep, each in its own `out`."""
    sweep = bool({"-m", "--multirun"} & set(arguments))
    arguments = [_with_paths_quoted(argument, sweep) for argument in arguments]

    def task(config: DictConfig) -> Any:
        settings = Settings().updated(OmegaConf.to_container(config, resolve=True))  # type: ignore[arg-type]
        context = HydraConfig.get()
        if context.mode == RunMode.MULTIRUN:
            swept = [own for own in context.overrides.task if _key(own) not in fixed]
            settings = replace(settings, out=str(Path(settings.out, _cell_name(swept))))
        return job(settings)

    fixed = {_key(own) for own in arguments if not re.search(r"=[^'\"\[{]*[,(]|','", own)}
    ConfigStore.instance().store("settings", asdict(Settings()))
    os.environ["HYDRA_FULL_ERROR"] = "1"  # let errors through, to be reported here
    original, sys.argv = sys.argv, [f"spkver {verb}", *_flags_first(arguments)]
    try:
        hydra.main(str(_conf()), "config", version_base="1.3")(task)()
    except (HydraException, OmegaConfBaseException) as error:
        cause = str(error).strip().splitlines()[0] if str(error) else str(error.__cause__)
        raise InputError(f"{cause} (see: spkver {verb} --help)") from None
    finally:
        sys.argv = original


def _conf() -> Path:
    """Inside the package when installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def _flags_first(arguments: Sequence[str]) -> list[str]:
    """Hydra refuses a flag between two overrides."""
    return sorted(arguments, key=lambda own: own not in ("-m", "--multirun"))


def _with_paths_quoted(argument: str, sweep: bool) -> str:
    """Hydra's grammar would stop at an accent or a bracket, and read `007` as a number."""
    key, _, value = argument.partition("=")
    if key not in _PATH_KEYS or value == "null" or value[:1] in "'\"":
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
