"""Checking settings, and changing them by name."""

from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from math import inf
from operator import attrgetter
from os import PathLike
from typing import Any, get_args, get_origin

from spkver.errors import InputError

_MAPPINGS = (
    "options",
    "where",
    "recipes",
    "system",
    "normalization",
    "logger",
    "loss",
    "optimizer",
    "scheduler",
    "callbacks",
    "trainer",
)


def one_of(name: str, value: Any, choices: tuple) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{name}={value}: choose from {', '.join(map(str, choices))}")


def within(name: str, value: float | None, low: float, high: float = inf) -> None:
    if value is not None and not low <= value <= high:
        allowed = f"at least {low:g}" if high == inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name}={value}: must be {allowed}")


def updated(settings: Any, changes: Mapping[str, Any], prefix: str = "") -> Any:
    """A dataclass with `changes`, nested or dotted. Each group is checked once, when whole."""
    new: dict[str, Any] = {}
    groups: dict[str, dict[str, Any]] = {}
    for key, value in changes.items():
        name, _, rest = key.partition(".")
        kind = type(settings).__annotations__.get(name)
        if kind is None or (rest and not is_dataclass(kind)):
            raise InputError(f"{prefix}{key}: no such setting")
        if is_dataclass(kind) and (rest or isinstance(value, Mapping)):
            groups.setdefault(name, {}).update({rest: value} if rest else value)
        else:
            new[name] = _as(kind, value, prefix + name)
    for name, of_group in groups.items():
        new[name] = updated(new.get(name, getattr(settings, name)), of_group, f"{prefix}{name}.")
    return replace(settings, **new)


def differences(settings: Any, base: Any) -> dict[str, Any]:
    """The dotted changes that turn `base` into `settings`."""
    changes: dict[str, Any] = {}
    for name, value in vars(settings).items():
        if is_dataclass(value):
            changes |= {
                f"{name}.{k}": v for k, v in differences(value, getattr(base, name)).items()
            }
        elif value != getattr(base, name):
            changes[name] = value
    return changes


def flattened(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Nested changes as dotted ones. A setting whose own value is a mapping keeps it."""
    flat: dict[str, Any] = {}
    for key, value in changes.items():
        if isinstance(value, Mapping) and key.rpartition(".")[2] not in _MAPPINGS:
            flat |= {f"{key}.{name}": inner for name, inner in flattened(value).items()}
        else:
            flat[key] = value
    return flat


def value_of(settings: Any, name: str) -> Any:
    """By its dotted name."""
    return attrgetter(name)(settings)


def _as(kind: Any, value: Any, name: str) -> Any:
    """The value in a field's own type."""
    if type(None) in get_args(kind):
        return None if value is None else _as(get_args(kind)[0], value, name)
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_as(get_args(kind)[0], item, name) for item in items)
    if kind is str and (type(value) is int or isinstance(value, PathLike)):
        return str(value)
    if kind is float and (type(value) is int or value == "Infinity"):  # as results.json has it
        return float(value)
    if kind is Any or type(value) is kind:
        return value
    expected = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
    raise InputError(f"{name}={value}: expected {expected.get(kind, 'a group of settings')}")
