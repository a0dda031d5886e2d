"""Opening the models and speakers of format 1, which release 0.1.0 wrote."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from spkver import serialization
from spkver.settings import Settings
from spkver.settings.parts import lasting
from spkver.systems.methods import Method

_NAMES = {
    "Part": "StoredSystem",
    "Hmm": "HmmSet",
    "listener": "text_checker",
    "heard": "precomputed",
}
_SOME = 0.01  # clearly more than rounding leaves
_ENGLISH, _ENGLISH_CLARITY = "fa278304217c", 16.0  # in louder noise, it lets strangers in
_PAUSE_MS = 250.0  # much as it was trained, but safe from long pauses


def model_tree(path: Path) -> tuple[Any, list[Tensor]]:
    """Under today's names, and with newer settings at the values that keep its behaviour."""
    _check_identity(path)
    tree, tensors = serialization.unpacked(path, check=False)
    for frontend in serialization.fields_of("FrontendSettings", tree):
        frontend["pause_ms"] = _PAUSE_MS
    tree = with_recipes(tree, {"frontend.pause_ms": _PAUSE_MS, "adaptation.gaussians_per_dim": 3})
    if tree["Model"]["identity"] == _ENGLISH:
        tree["Model"]["least_clarity"] = _ENGLISH_CLARITY
    return tree, tensors


def with_recipes(tree: Any, changes: dict[str, Any]) -> Any:
    """Each system was stored as its settings, of which its recipe is made now."""
    for part in serialization.fields_of("Part", tree):
        stored = serialization.rebuilt(part["settings"], [], "cpu")
        if "." in stored["system"] + stored["normalization"]:  # an import path, never in format 1
            raise ValueError(stored["system"])
        method = Method.of(Settings().updated(stored).updated(changes))
        part["settings"], _ = serialization.packed(asdict(method.settings))
        part["recipes"], _ = serialization.packed([lasting(recipe) for recipe in method.recipes])
    return _renamed(tree)


def _renamed(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {_NAMES.get(key, key): _renamed(branch) for key, branch in tree.items()}
    return list(map(_renamed, tree)) if isinstance(tree, list) else tree


def speaker_tree(path: Path) -> tuple[Any, list[Tensor]]:
    """It has no checksum, but zeroed bytes leave Gaussians with counts or sums and not both."""
    tree, tensors = serialization.unpacked(path, check=False)
    for statistics in (
        *serialization.fields_of("Statistics", tree),
        *serialization.fields_of("Offsets", tree),
    ):
        counts, sums = (tensors[int(statistics[name]["tensor"])] for name in ("counts", "sums"))
        sizes = sums.abs().amax(-1)
        if (((counts > _SOME) & (sizes == 0)) | ((counts == 0) & (sizes > _SOME))).any():
            raise serialization.DamagedError(f"{path}: its counts and sums disagree")
    return tree, tensors


def _check_identity(path: Path) -> None:
    """A model has no checksum either, but its identity is a hash of all the rest."""
    labels, tensors = serialization.contents(path)
    tree = json.loads(labels["value"])
    identity, tree["Model"]["identity"] = tree["Model"]["identity"], ""
    text = json.dumps({"tuple": [tree]})
    # The English model was hashed without this setting, which a store's copy of it spells out.
    for spelling in (text, text.replace('"spacing": "mel", ', "")):
        if serialization.hashed(hashlib.sha256(), spelling, map(Tensor.numpy, tensors)).startswith(
            identity
        ):
            return
    raise serialization.DamagedError(f"{path}: its contents do not match its identity")
