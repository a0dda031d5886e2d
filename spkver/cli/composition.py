"""Between Hydra's composed config and our `Settings`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from spkver.settings import Settings
from spkver.settings.inputs import LAYOUTS, PROTOCOLS
from spkver.settings.parts import referenced_setting
from spkver.settings.presets import MFCC, PART_GROUPS, contents

Changes = dict[str, Any]
"""For `Settings.updated`."""

Choices = Mapping[str, str | None]
"""The file that was chosen in each config group."""


def register(classes: Sequence[tuple[str, str]]) -> None:
    """The defaults; and a preset for each layout, protocol, and class that a group is given."""
    store, defaults = ConfigStore.instance(), asdict(Settings())
    defaults["frontend"]["_target_"] = MFCC
    store.store(
        "settings", {k: v for k, v in defaults.items() if k not in (*PART_GROUPS, "recipes")}
    )
    for layout in LAYOUTS:
        for group in ("corpus", "background"):
            store.store(layout, {"layout": layout}, group)
    for name in PROTOCOLS:
        store.store(name, {"name": name}, "protocol")
    for group, name in classes:
        store.store(name, {"_target_": name}, group)


def changes_of(config: DictConfig, choices: Choices, overrides: Sequence[str]) -> Changes:
    """A recipe goes by its name, and is written out too if the command line has edited it."""
    changes: Any = OmegaConf.to_container(config, resolve=True)
    folder, typed, recipes = changes["config_dir"], set(map(key_of, overrides)), {}
    for group in filter(changes.__contains__, PART_GROUPS):
        if isinstance(changes[group], dict):
            recipe = _with_references(OmegaConf.to_container(config[group]), changes[group])
            changes[group] = name = choices.get(group)
            if not name or recipe != contents(group, name, folder):
                recipes[group] = recipe
        elif group in typed and choices.get(group):  # an experiment has named another
            changes[group] = choices[group]
    if not changes["frontend"]["_target_"].startswith("spkver."):
        # The user's class gets only the settings that were given, in place of its own defaults.
        given = contents("frontend", name, folder) if (name := choices.get("frontend")) else {}
        defaults = asdict(Settings().frontend)
        changes["frontend"] = {
            key: value
            for key, value in changes["frontend"].items()
            if key in given or f"frontend.{key}" in typed or value != defaults.get(key, ...)
        }
    return changes | {"recipes": recipes or None}


def key_of(override: str) -> str:
    return override.partition("=")[0]


def _with_references(written: Any, resolved: Any) -> Any:
    """Resolved, but for what refers to a setting: the members of a fusion have their own."""
    if isinstance(written, dict):
        return {key: _with_references(written[key], resolved[key]) for key in written}
    if isinstance(written, list):
        return [_with_references(*pair) for pair in zip(written, resolved, strict=True)]
    return written if referenced_setting(written) else resolved
