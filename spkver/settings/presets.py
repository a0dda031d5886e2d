"""The named groups of settings in `conf/`."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).resolve().parents[1]

CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""Inside the package when installed from a wheel, and beside it in a checkout."""


@cache
def _read(path: Path) -> dict[str, Any]:
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def preset(group: str, name: str) -> dict[str, Any]:
    """The changes that `GROUP=NAME` makes on the command line, for `Settings.updated`."""
    changes = deepcopy(_read(CONF / group / f"{name}.yaml"))
    included: dict[str, Any] = {}
    for line in changes.pop("defaults", ()):
        ((key, value),) = line.items()
        included |= preset(key.removeprefix("override /"), value)
    return included | changes if group == "experiment" else {group: changes}
