"""Building a part, such as a system or an adaptation, from its recipe.

A part is best written as a frozen dataclass. An option that is declared as a `setting` takes that
setting's value, unless the recipe gives another.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, field, fields, is_dataclass
from functools import partial
from inspect import signature
from typing import Any

from spkver.errors import InputError
from spkver.settings import Settings
from spkver.settings.changes import value_of
from spkver.settings.presets import imported

Recipe = dict[str, Any]
"""A class's import path as `_target_`, and its options, which may hold recipes too."""

_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_DEFAULTS = Settings()


def setting(name: str, usual: Any = None, *, compare: bool = True) -> Any:
    """A dataclass field. It has its `usual` value where the setting is null.

    One that does not `compare` changes no result, so it is neither stored nor in a cache's key.
    """
    default = value_of(_DEFAULTS, name)
    return field(
        default=usual if default is None else default,
        compare=compare,
        metadata={"setting": name, "usual": usual},
    )


def referenced_setting(value: object) -> str | None:
    """The name in a `${name}`, if it is that of a setting."""
    if isinstance(value, str) and (match := _REFERENCE.fullmatch(value)):
        try:
            value_of(_DEFAULTS, match[1])
        except AttributeError:
            return None
        return match[1]
    return None


@dataclass
class Reading:
    """Fills recipes in from some settings, and notes which it takes."""

    settings: Settings
    taken: set[str] = field(default_factory=set)
    values: dict[str, Any] = field(default_factory=dict)  # by setting, as the parts have them

    def completed(self, node: Any) -> Any:
        """A recipe, or a value in one, with every option written out."""
        if name := referenced_setting(node):
            self.taken.add(name)
            return value_of(self.settings, name)
        if isinstance(node, str) and "${" in node:
            raise InputError(
                f"{node}: a recipe can refer only to a setting, as ${{model.gaussians}}"
            )
        if isinstance(node, list | tuple):
            return [self.completed(item) for item in node]
        if not isinstance(node, Mapping):
            return node
        for key in (
            key for key, value in node.items() if isinstance(value, str) and value == "???"
        ):
            raise InputError(f"{node.get('_target_', 'the recipe')} needs a value for {key}")
        declared = _fields(node, self.settings.config_dir)
        options = {key: self.completed(node[key]) for key in node if not _bound(declared.get(key))}
        for key, option in declared.items():
            if name := _bound(option):
                options[key] = self._value(name, node.get(key, f"${{{name}}}"), option)
            elif key not in node and is_dataclass(kind := option.default_factory):
                options[key] = self.completed({"_target_": f"{kind.__module__}.{kind.__name__}"})  # type: ignore[union-attr]
        return options

    def _value(self, name: str, given: object, option: Field) -> Any:
        """One that the recipe gives is checked as the setting itself would be."""
        value = self.completed(given) if isinstance(given, str) else given
        if referenced_setting(given) != name and not is_dataclass(value):
            value = value_of(_DEFAULTS.updated({name: value}), name)
        self.values[name] = option.metadata["usual"] if value is None else value
        return self.values[name]


def built(node: Any) -> Any:
    """The part that a completed recipe describes."""
    if isinstance(node, list):
        return tuple(map(built, node))
    if not isinstance(node, dict):
        return node
    declared = _fields(node)
    options = {k: v if _bound(declared.get(k)) else built(v) for k, v in node.items()}
    if (target := options.pop("_target_", None)) is None:
        return options
    kind, later = imported(target), options.pop("_partial_", False)
    try:
        (signature(kind).bind_partial if later else signature(kind).bind)(**options)
    except TypeError as error:
        raise InputError(f"the options of {target}: {error}") from None
    return partial(kind, **options) if later else kind(**options)


def lasting(node: Any) -> Any:
    """A completed recipe without the options that change no result."""
    if not isinstance(node, dict):
        return list(map(lasting, node)) if isinstance(node, list) else node
    passing = {name for name, option in _fields(node).items() if not option.compare}
    return {key: lasting(value) for key, value in node.items() if key not in passing}


def targets(node: Any) -> Iterator[str]:
    """Every import path in a recipe."""
    if isinstance(node, dict) and "_target_" in node:
        yield node["_target_"]
    if isinstance(node, dict | list | tuple):
        for value in node.values() if isinstance(node, dict) else node:
            yield from targets(value)


def _fields(recipe: Mapping[str, Any], config_dir: str | None = None) -> dict[str, Field]:
    kind = imported(recipe["_target_"], config_dir) if "_target_" in recipe else None
    return {f.name: f for f in fields(kind) if f.init} if is_dataclass(kind) else {}


def _bound(option: Field | None) -> str | None:
    """The setting that a field takes."""
    return option.metadata.get("setting") if option else None
