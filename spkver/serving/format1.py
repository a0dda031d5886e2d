"""Opening the models and speakers of format 1, which release 0.1.0 wrote."""

import hashlib
import json
from pathlib import Path
from typing import Any

from torch import Tensor

from spkver import storage

_SOME = 0.01  # clearly more than rounding leaves
_ENGLISH, _ENGLISH_CLARITY = "fa278304217c", 16.0  # in louder noise, it lets strangers in
_PAUSE_MS = 250.0  # much as it was trained, but safe from long pauses


def model_tree(path: Path) -> tuple[Any, list[Tensor]]:
    """With the settings that were added since, at the values that keep its behaviour."""
    _check_identity(path)
    tree, tensors = storage.unpacked(path, check=False)
    for frontend in storage.fields_of("FrontendSettings", tree):
        frontend["pause_ms"] = _PAUSE_MS
    for part in storage.fields_of("Part", tree):
        groups = dict(part["settings"]["dict"])
        groups["frontend"]["dict"].append(["pause_ms", _PAUSE_MS])
        groups["adaptation"]["dict"].append(["gaussians_per_dim", 3])  # HTK's rule for its trees
    if tree["Model"]["identity"] == _ENGLISH:
        tree["Model"]["least_clarity"] = _ENGLISH_CLARITY
    return tree, tensors


def speaker_tree(path: Path) -> tuple[Any, list[Tensor]]:
    """It has no checksum, but zeroed bytes leave Gaussians with counts or sums and not both."""
    tree, tensors = storage.unpacked(path, check=False)
    for statistics in (*storage.fields_of("Statistics", tree), *storage.fields_of("Offsets", tree)):
        counts, sums = (tensors[int(statistics[name]["tensor"])] for name in ("counts", "sums"))
        sizes = sums.abs().amax(-1)
        if (((counts > _SOME) & (sizes == 0)) | ((counts == 0) & (sizes > _SOME))).any():
            raise storage.DamagedError(f"{path}: its counts and sums disagree")
    return tree, tensors


def _check_identity(path: Path) -> None:
    """A model has no checksum either, but its identity is a hash of all the rest."""
    labels, tensors = storage.contents(path)
    tree = json.loads(labels["value"])
    identity, tree["Model"]["identity"] = tree["Model"]["identity"], ""
    text = json.dumps({"tuple": [tree]})
    # The English model was hashed without this setting, which a store's copy of it spells out.
    for own in (text, text.replace('"spacing": "mel", ', "")):
        if storage.hashed(hashlib.sha256(), own, map(Tensor.numpy, tensors)).startswith(identity):
            return
    raise storage.DamagedError(f"{path}: its contents do not match its identity")
