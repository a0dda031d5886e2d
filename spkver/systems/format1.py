"""Opening the models and speakers of format 1, which release 0.1.0 wrote."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spkver import storage

_SOME = 0.01  # clearly more than rounding leaves


def load_model(path: Path, device: torch.device) -> Any:
    _check_identity(path)
    model = storage.load(path, device, check=False)
    for part in (model.listener, *model.members):
        part.settings["adaptation"]["gaussians_per_dim"] = 3  # its trees all followed HTK's rule
    return model


def load_speaker(path: Path, device: torch.device) -> Any:
    """It has no checksum, but zeroed bytes leave Gaussians with counts or sums and not both."""
    speaker = storage.load(path, device, check=False)
    for statistics in speaker.statistics:
        counts, sizes = statistics.counts, statistics.sums.abs().amax(-1)
        if (((counts > _SOME) & (sizes == 0)) | ((counts == 0) & (sizes > _SOME))).any():
            raise storage.DamagedError(f"{path}: its counts and sums disagree")
    return speaker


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
