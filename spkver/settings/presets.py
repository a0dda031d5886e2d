"""The YAML files in `conf/`, or in the user's own folder, read as Hydra would but without it."""

import re
import sys
from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml

from spkver.errors import InputError
from spkver.settings.changes import one_of
from spkver.settings.frontend import FrontendSettings

_PACKAGE = Path(__file__).resolve().parents[1]

CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""Inside the package when installed from a wheel, and beside it in a checkout."""

TRAINING_GROUPS = ("loss", "optimizer", "scheduler", "callbacks", "trainer")
PART_GROUPS = ("system", "normalization", "logger", *TRAINING_GROUPS)
"""Their files are recipes: a class as `_target_`, and its options."""

MFCC, PRETRAINED = "spkver.frontend.Mfcc", "spkver.frontend.Pretrained"
_IMPORT_PATH = re.compile(r"\w+(\.\w+)+")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """As OmegaConf does, it takes `1e-3` for a number."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def preset(group: str, name: str, config_dir: str | Path | None = None) -> dict[str, Any]:
    """The changes that `GROUP=NAME` makes on the command line, for `Settings.updated`."""
    content = contents(group, name, config_dir)
    if group == "experiment":
        return {key: value for key, value in content.items() if key != "hydra"}
    if group == "frontend":
        return frontend_changes({group: content}, config_dir)
    return {group: content}


def contents(group: str, name: str, config_dir: str | Path | None = None) -> dict[str, Any]:
    """Of a file, over those in its `defaults` list. An import path stands for its `_target_`."""
    if not (path := file_of(group, name, config_dir)):
        return {"_target_": name}
    content = deepcopy(_read(path, path.stat().st_ctime_ns))
    included: dict[str, Any] = {}
    for line in content.pop("defaults", ()):
        if isinstance(line, Mapping):
            ((key, choice),) = line.items()
            other = key.rpartition("/")[2]
            if "hydra/" not in key:
                named = other in PART_GROUPS
                included |= {other: choice} if named else preset(other, choice, config_dir)
        elif line not in ("_self_", name):
            included = _merged(included, contents(group, line, config_dir))
    return _merged(included, content)


def file_of(group: str, name: str, config_dir: str | Path | None = None) -> Path | None:
    """None for an import path."""
    if not config_dir and name in _our_names(group):
        return CONF / group / f"{name}.yaml"
    paths = (folder / f"{name}.yaml" for folder in _folders(group, config_dir))
    if (path := next(filter(Path.is_file, paths), None)) or (
        group != "experiment" and is_import_path(name)
    ):
        return path
    raise InputError(f"{group}={name}: choose from {', '.join(names(group, config_dir))}")


def names(group: str, config_dir: str | Path | None = None) -> list[str]:
    folders = _folders(group, config_dir)
    return sorted({path.stem for folder in folders for path in folder.glob("*.yaml")})


_our_names = cache(names)


def is_import_path(name: str) -> bool:
    return bool(_IMPORT_PATH.fullmatch(name)) and not name.endswith(".yaml")


def make_importable(config_dir: str | Path | None) -> None:
    """The user's modules may lie in their folder of recipes."""
    if config_dir and (folder := str(Path(config_dir).absolute())) not in sys.path:
        sys.path.append(folder)


def imported(target: str, config_dir: str | Path | None = None) -> Any:
    """What an import path names."""
    make_importable(config_dir)
    try:
        return resolve_name(target)
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"cannot import {target}: {error}") from None


def edited(recipe: dict[str, Any], path: str, value: object) -> dict[str, Any]:
    """With one option changed, by a dotted path such as `adaptation.0.tau`."""
    recipe = deepcopy(recipe)
    node: Any = recipe
    *parents, last = (int(key) if key.isdecimal() else key for key in path.split("."))
    try:
        for key in parents:
            node = node[key]
        node[last] = value
    except (LookupError, TypeError):
        raise InputError(f"{path}: the recipe has no such option") from None
    return recipe


def frontend_changes(changes: Mapping[str, Any], config_dir: str | Path | None) -> dict[str, Any]:
    """With a front-end's `_target_` as its `module`, and that class's arguments as `options`."""
    group = changes.get("frontend")
    given = dict(group) if isinstance(group, Mapping) else {}
    given |= {k.partition(".")[2]: v for k, v in changes.items() if k.startswith("frontend.")}
    if (target := given.pop("_target_", None)) is None:
        return dict(changes)
    if str(target).startswith("spkver."):
        one_of("frontend._target_", target, (MFCC, PRETRAINED))
        if target == PRETRAINED and not given.get("pretrained"):
            raise InputError(f"{PRETRAINED} needs frontend.pretrained")
    else:
        arguments, known = (
            signature(imported(target, config_dir)).parameters,
            vars(FrontendSettings()),
        )
        mine = [key for key in given if key in arguments or key.partition(".")[0] not in known]
        options = {key: given.pop(key) for key in mine} | (given.get("options") or {})
        given |= {"module": target, "options": options or None}
    return {k: v for k, v in changes.items() if not k.startswith("frontend")} | {"frontend": given}


def _folders(group: str, config_dir: str | Path | None) -> list[Path]:
    """Ours first, as in Hydra's search path."""
    return [CONF / group, *([Path(config_dir, group)] if config_dir else [])]


@cache
def _read(path: Path, _changed: int) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    if not isinstance(content := content or {}, dict):
        raise InputError(f"{path}: expected lines of KEY: VALUE")
    return content


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}
