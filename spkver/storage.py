"""Nested values in safetensors files: tensors as they are, and the rest as JSON. Never pickles."""

import hashlib
import json
from collections.abc import Callable
from functools import cache, partial
from inspect import signature
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save_file
from torch import Tensor

from spkver.files import replacing

Kind = TypeVar("Kind", bound=type)
_KINDS: dict[str, type] = {}


def storable(kind: Kind) -> Kind:
    """Let a class be stored by name. It must keep each constructor argument as an attribute."""
    _KINDS[kind.__name__] = kind
    return kind


def save(path: Path, value: Any, **labels: str) -> None:
    """Write atomically. The `labels` can be read without the value."""
    arrays: dict[str, np.ndarray] = {}
    tree = _flattened(value, arrays)
    with replacing(path) as unfinished:
        save_file(arrays, unfinished, {"value": json.dumps(tree), **labels})


def load(path: Path, device: torch.device | str = "cpu") -> Any:
    """On the CPU, tensors are mapped from the file and take memory only as they are read."""
    with safe_open(path, "pt") as file, torch.device("cpu"):
        tensor = cache(lambda name: file.get_tensor(name).to(device))
        return _rebuilt(json.loads(file.metadata()["value"]), tensor)


def labels(path: Path) -> dict[str, str]:
    with safe_open(path, "np") as file:
        return file.metadata() or {}


def digest(*values: Any) -> str:
    """A hash of the contents. An object that cannot be stored gives its `fingerprint` or `repr`."""
    arrays: dict[str, np.ndarray] = {}
    tree = _flattened(values, arrays, lambda own: getattr(own, "fingerprint", None) or repr(own))
    total = hashlib.sha256(json.dumps(tree).encode())
    for array in arrays.values():
        total.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return total.hexdigest()[:32]


def _flattened(value: Any, arrays: dict[str, np.ndarray], describe: Callable | None = None) -> Any:
    """A tree for JSON, whose tensors are put in `arrays` and named."""
    kind: Any = type(value)
    inner = partial(_flattened, arrays=arrays, describe=describe)
    if value is None or kind in (str, int, float, bool):
        return value
    if isinstance(value, Tensor):
        arrays[name := str(len(arrays))] = value.detach().cpu().contiguous().numpy()
        return {"tensor": name}
    if kind is bytes:
        arrays[name := str(len(arrays))] = np.frombuffer(value, np.uint8)
        return {"bytes": name}
    if _KINDS.get(kind.__name__) is kind:
        return {type(value).__name__: {name: inner(getattr(value, name)) for name in _fields(kind)}}
    if kind is list:
        return [*map(inner, value)]
    if kind is tuple:
        return {"tuple": [*map(inner, value)]}
    if kind is dict:
        return {"dict": [[inner(key), inner(item)] for key, item in value.items()]}
    if describe is None:
        raise TypeError(f"{kind.__name__} is not storable")
    return describe(value)


@cache
def _fields(kind: type) -> tuple[str, ...]:
    return tuple(signature(kind).parameters)


def _rebuilt(tree: Any, tensor: Callable[[str], Tensor]) -> Any:
    if isinstance(tree, list):
        return [_rebuilt(item, tensor) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((kind, parts),) = tree.items()
    if kind in ("tensor", "bytes"):
        return tensor(parts) if kind == "tensor" else tensor(parts).cpu().numpy().tobytes()
    if kind in ("tuple", "dict"):
        return (tuple if kind == "tuple" else dict)(_rebuilt(parts, tensor))
    return _KINDS[kind](**{name: _rebuilt(part, tensor) for name, part in parts.items()})
