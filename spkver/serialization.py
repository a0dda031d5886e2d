"""Nested values in safetensors files: tensors as they are, and the rest as JSON. Never pickles."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from torch import Tensor, nn
from xxhash import xxh3_64

from spkver.files import replacing

_kinds: dict[str, type] = {}
_WIDE = {str(dtype): dtype for dtype in (torch.float32, torch.float64)}


class DamagedError(ValueError):
    """A file is not as `save` wrote it."""


def storable[Kind: type](kind: Kind) -> Kind:
    """Let a class be stored by name. It must keep each constructor argument as an attribute."""
    known = _kinds.get(kind.__name__, kind)
    if known.__module__.startswith("spkver.") and known.__module__ != kind.__module__:
        raise TypeError(f"{known.__module__} already stores a class named {kind.__name__}")
    _kinds[kind.__name__] = kind
    return kind


def save(path: Path, value: Any, compact: bool = False, **labels: str) -> None:
    """Write atomically, with a checksum. The `labels` can be read without the value.

    A `compact` file keeps each tensor in the narrowest float that holds it exactly.
    """
    arrays: dict[str, np.ndarray] = {}
    tree = json.dumps(_flattened(value, arrays, compact=compact))
    checksum = hashed(xxh3_64(), tree, arrays.values())
    with replacing(path) as unfinished:
        try:
            save_file(arrays, unfinished, {"value": tree, "checksum": checksum, **labels})
        except SafetensorError as error:  # such as a full disk
            raise OSError(f"cannot write {path}: {error}") from None


def load(path: Path, device: torch.device | str = "cpu", check: bool = True) -> Any:
    """The value, with all its tensors and modules on `device`.

    On the CPU tensors are mapped from the file, so with no `check` only those in use are read.
    """
    return rebuilt(*unpacked(path, check), device)


def packed(value: Any) -> tuple[Any, list[Tensor]]:
    """A value as a JSON tree, and the tensors that it numbers."""
    arrays: dict[str, np.ndarray] = {}
    return _flattened(value, arrays), [torch.tensor(array) for array in arrays.values()]


def unpacked(path: Path, check: bool = True) -> tuple[Any, list[Tensor]]:
    """A file's value, `packed`. Nothing is built or run."""
    labels, tensors = contents(path)
    if check:
        checksum = hashed(xxh3_64(), labels.get("value", ""), map(Tensor.numpy, tensors))
        if checksum != labels.get("checksum"):
            raise DamagedError(f"{path}: its checksum is wrong")
    return json.loads(labels["value"]), tensors


def rebuilt(tree: Any, tensors: list[Tensor], device: torch.device | str) -> Any:
    with torch.device("cpu"):
        return _rebuilt(tree, tensors, device)


def fields_of(kind: str, tree: Any) -> Iterator[dict[str, Any]]:
    """Of each object of a storable class in a tree, by the class's name."""
    if isinstance(tree, dict) and kind in tree:
        yield tree[kind]
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from fields_of(kind, branch)


def contents(path: Path) -> tuple[dict[str, str], list[Tensor]]:
    """A file's labels, and its tensors in the order in which they were saved."""
    with _opened(path) as file, torch.device("cpu"):
        names = sorted(file.keys(), key=lambda name: (len(name), name))
        return file.metadata() or {}, [file.get_tensor(name) for name in names]


def labels_of(path: Path) -> dict[str, str]:
    with _opened(path, "np") as file:
        return file.metadata() or {}


@contextmanager
def _opened(path: Path, framework: str = "pt") -> Iterator[Any]:
    try:
        with safe_open(path, framework) as file:
            yield file
    except SafetensorError as error:
        raise DamagedError(f"{path}: {error}") from None


def digest(*values: Any) -> str:
    """A hash of values that can be stored."""
    arrays: dict[str, np.ndarray] = {}
    tree = _flattened(values, arrays)
    return hashed(hashlib.sha256(), json.dumps(tree), arrays.values())[:32]


def hashed(total: Any, tree: str, arrays: Iterable[np.ndarray]) -> str:
    """Feed a value's JSON tree and its arrays to a new hash object."""
    total.update(tree.encode())
    for array in arrays:
        total.update(f"{array.dtype}{array.shape}".encode())
        total.update(array.reshape(-1).view(np.uint8))
    return total.hexdigest()


def _flattened(value: Any, arrays: dict[str, np.ndarray], compact: bool = False) -> Any:
    """A tree for JSON, whose tensors are put in `arrays` and named."""
    kind: Any = type(value)
    inner = partial(_flattened, arrays=arrays, compact=compact)
    if value is None or kind in (str, int, float, bool):
        return value
    if isinstance(value, Tensor):
        arrays[name := str(len(arrays))] = value.detach().cpu().contiguous().numpy()
        for narrow in (
            (torch.float16, torch.float32) if compact and value.dtype in _WIDE.values() else ()
        ):
            if narrow != value.dtype and value.to(narrow).to(value.dtype).equal(value):
                arrays[name] = value.detach().to("cpu", narrow).contiguous().numpy()
                return {"narrowed": [name, str(value.dtype)]}
        return {"tensor": name}
    if kind is bytes:
        arrays[name := str(len(arrays))] = np.frombuffer(value, np.uint8)
        return {"bytes": name}
    if (names := stored_fields(kind)) is not None:
        return {kind.__name__: {name: inner(getattr(value, name)) for name in names}}
    if kind is list:
        return [*map(inner, value)]
    if kind is tuple:
        return {"tuple": [*map(inner, value)]}
    if kind is dict:
        return {"dict": [[inner(key), inner(item)] for key, item in value.items()]}
    raise TypeError(f"{kind.__name__} is not storable: see spkver.serialization.storable")


def stored_fields(kind: type) -> tuple[str, ...] | None:
    """None unless the class is `storable`."""
    return constructor_arguments(kind) if _kinds.get(kind.__name__) is kind else None


@cache
def constructor_arguments(kind: type) -> tuple[str, ...]:
    return tuple(signature(kind).parameters)


def _rebuilt(tree: Any, tensors: list[Tensor], device: torch.device | str) -> Any:
    inner = partial(_rebuilt, tensors=tensors, device=device)
    if isinstance(tree, list):
        return [*map(inner, tree)]
    if not isinstance(tree, dict):
        return tree
    ((kind, parts),) = tree.items()
    if kind == "tensor":
        return tensors[int(parts)].to(device)
    if kind == "narrowed":
        return tensors[int(parts[0])].to(device, _WIDE[parts[1]])
    if kind == "bytes":
        return tensors[int(parts)].numpy().tobytes()
    if kind in ("tuple", "dict"):
        return (tuple if kind == "tuple" else dict)(inner(parts))
    value = _kinds[kind](**{name: inner(part) for name, part in parts.items()})
    is_module = isinstance(value, nn.Module)  # which may have made tensors of its own
    return value.to(device) if is_module else value
