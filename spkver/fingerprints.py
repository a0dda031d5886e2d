"""Hashing values together with the code that they would run.

Code is read as it stands in memory, so an edit, a patch and a notebook's cell all count. A function
brings the globals that it names, and a class its methods. A library counts by its version.
"""

import dis
import json
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from xxhash import xxh3_128

from spkver.errors import InputError
from spkver.serialization import stored_fields

Definition = FunctionType | type

_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_LONG = 64  # items, from which a list or a dict of plain values is hashed in one step
_IMPORT = re.compile(r"^\s*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


class Fingerprints:
    """It reads each function and class once, so it should not outlive a run."""

    def __init__(self) -> None:
        self._read: dict[Definition, tuple[bytes, list[Definition]]] = {}

    def of(self, *values: object) -> str:
        """An object may name what stands for it, as its `fingerprint`."""
        walk = _Walk(strict=True)
        walk.add(values)
        digests, pending = dict[Definition, bytes](), walk.definitions
        while pending:
            if (definition := pending.pop()) not in digests:
                digests[definition], used = self._reading(definition)
                pending += used
        walk.total.update(b"".join(sorted(digests.values())))
        return walk.total.hexdigest()

    def _reading(self, definition: Definition) -> tuple[bytes, list[Definition]]:
        if definition not in self._read:
            walk = _Walk(strict=False)  # code may name a lock or an open file
            walk.add([definition.__qualname__, *_parts_of(definition)])
            self._read[definition] = walk.total.digest(), walk.definitions
        return self._read[definition]


class _Walk:
    """Feeds values to a hash, and lists the functions and classes among them."""

    def __init__(self, strict: bool) -> None:
        self.strict, self.total, self.definitions = strict, xxh3_128(), list[Definition]()
        self._objects: dict[int, tuple[int, object]] = {}

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN:
            self._text(repr(value))
        elif isinstance(value, Tensor):
            self.add(value.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy())
            self._text(f"{value.dtype}{value.shape}")
        elif kind is np.ndarray and not value.dtype.hasobject:
            self._text(f"{value.dtype}{value.shape}")
            self.total.update(value.tobytes())
        elif kind in (list, tuple, dict):
            self._add_items(value)
        elif kind in (set, frozenset):
            self.add(sorted(value, key=repr))
        elif isinstance(value, FunctionType | type):
            self._add_definition(value)
        elif isinstance(value, ModuleType):
            self._text(_version(value.__name__) or _sources(value.__name__))
        elif kind is CodeType:
            self.add((value.co_code, value.co_consts, value.co_names, value.co_exceptiontable))
        elif kind is BuiltinFunctionType and isinstance(value.__self__, ModuleType | None):
            self._text(value.__qualname__)
        elif id(value) in self._objects:
            self._text(f"#{self._objects[id(value)][0]}")
        else:
            self._objects[id(value)] = len(self._objects), value
            self.add((kind, self._contents(value)))
            del self._objects[id(value)]

    def _text(self, text: str) -> None:
        self.total.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))

    def _add_items(self, items: list | tuple | dict) -> None:
        self._text(f"{type(items).__name__}{len(items)}")
        if len(items) >= _LONG:
            with suppress(TypeError, ValueError):
                return self._text(json.dumps(items))
        for item in items.items() if isinstance(items, dict) else items:
            self.add(item)

    def _add_definition(self, definition: Definition) -> None:
        is_function = isinstance(definition, FunctionType)
        module = definition.__globals__.get("__name__") if is_function else definition.__module__  # type: ignore[union-attr]
        version = _version(module or "")
        self._text(f"{module}.{definition.__qualname__} {version}")
        if not version:
            self.definitions.append(definition)
        elif is_function and hasattr(definition, "__wrapped__"):  # a library's decorator
            self.add(definition.__wrapped__)

    def _contents(self, value: Any) -> object:
        kind = type(value)
        if hasattr(kind, "fingerprint"):
            return value.fingerprint
        if (names := stored_fields(kind)) is not None:
            return [getattr(value, name) for name in names]
        if is_dataclass(value):
            return _compared_attributes(value)
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property | cached_property):
            return value.fget if isinstance(value, property) else value.func
        if isinstance(value, classmethod) or "__wrapped__" in getattr(value, "__dict__", ()):
            return value.__wrapped__
        if isinstance(value, staticmethod):
            return value.__func__
        try:
            state = value.__reduce_ex__(4)  # what pickle would write
        except Exception:
            if not self.strict:
                return None
            raise InputError(
                f"the cache cannot see into a {kind.__module__}.{kind.__qualname__}: give the"
                " class that holds it a `fingerprint`, or its field compare=False"
            ) from None
        return [list(part) if isinstance(part, Iterator) else part for part in state]


def _compared_attributes(instance: Any) -> dict[str, object]:
    """Of a dataclass, with any that a subclass has added."""
    attributes = {field.name: getattr(instance, field.name) for field in fields(instance)}
    attributes |= getattr(instance, "__dict__", {})
    ignored = {field.name for field in fields(instance) if not field.compare}
    return {
        name: value
        for name, value in attributes.items()
        if name not in ignored
        and not isinstance(getattr(type(instance), name, None), cached_property)
    }


def _parts_of(definition: Definition) -> Iterator[object]:
    if isinstance(definition, type):
        yield definition.__bases__
        for name, attribute in list(vars(definition).items()):
            is_method = isinstance(attribute, FunctionType) and "annotate" not in name
            if is_method or not name.startswith(("__", "_abc_")):
                yield name, attribute
        return
    yield definition.__code__, definition.__defaults__, definition.__kwdefaults__
    for cell in definition.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            yield cell.cell_contents
    for code in _nested(definition.__code__):
        yield from _named_globals(definition.__globals__, code)
        yield from _late_imports(code, definition.__globals__.get("__package__"))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _named_globals(scope: dict[str, Any], code: CodeType) -> Iterator[object]:
    """Our own lists and dicts with lower-case names hold state, which says nothing of results."""
    ours, names = scope.get("__name__", "").startswith("spkver."), code.co_names
    for name in filter(scope.__contains__, names):
        value = scope[name]
        if "__path__" in scope and isinstance(value, ModuleType) and not _loads(code, name):
            continue  # a package gains its modules as they are imported
        if type(value).__name__ == "lazy_import":
            value = value.resolve()
        if isinstance(value, ModuleType) and not _version(value.__name__):
            yield _named_attributes(value, name, names) or value
        elif not (ours and isinstance(value, list | dict) and name.islower()):
            yield name, value


def _loads(code: CodeType, name: str) -> bool:
    """As a global, and not as an attribute or an import."""
    steps = dis.get_instructions(code)
    return any(
        step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval == name for step in steps
    )


def _named_attributes(module: ModuleType, alias: str, names: tuple[str, ...]) -> list[object]:
    """A submodule counts only if its name comes next, as in `package.module.function`."""
    found, following = list[object](), names[names.index(alias) + 1 :][:1]
    for name in names:
        if name in vars(module) or name in vars(module).get("__all__", ()):
            value = getattr(module, name)
            if not isinstance(value, ModuleType):
                found.append((name, value))
            elif name in following:
                found += _named_attributes(value, name, names) or [value]
    return found


def _late_imports(code: CodeType, package: str | None) -> Iterator[str]:
    """Those inside a function. They count by their files, so that nothing need be imported."""
    if dis.opmap["IMPORT_NAME"] in code.co_code[::2]:
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                module = instruction.argval
                yield _sources(module) + _sources(f"{package}.{module}")
            elif instruction.opname == "IMPORT_FROM":
                yield _sources(f"{module or package}.{instruction.argval}")


@cache
def _sources(module: str) -> str:
    """A hash of a module's file and of all that it imports, libraries aside."""
    texts, pending = dict[Path, str](), [module]
    while pending:
        name = pending.pop()
        if not (path := _file_of(name)) or path in texts:
            continue
        texts[path] = path.read_text(encoding="utf-8", errors="replace")
        parts = [*name.split("."), *["__init__"] * (path.stem == "__init__")]
        for origin, names, plain in _IMPORT.findall(texts[path]):
            if dots := len(origin) - len(origin.lstrip(".")):
                origin = ".".join([*parts[:-dots], origin[dots:]]).rstrip(".")
            pending += [plain or origin, *(f"{origin}.{n}" for n in re.findall(r"\w+", names))]
    return xxh3_128("".join(sorted(texts.values())).encode()).hexdigest()


@cache
def _file_of(module: str) -> Path | None:
    """None for a library, and for a name that is no module."""
    top, *rest = module.split(".")
    with suppress(ValueError):  # such as `__main__`
        spec = find_spec(top) if top.isidentifier() else None
        if spec and spec.has_location and spec.origin and not _is_library(top, spec.origin):
            if not rest:
                return Path(spec.origin)
            for folder in spec.submodule_search_locations or ():
                base = Path(folder, *rest)
                return next(filter(Path.is_file, (base / "__init__.py", Path(f"{base}.py"))), None)
    return None


@cache
def _version(module: str) -> str:
    """Of a library's module, with a hash of its file; empty for one of ours or of the user's."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        return sys.version
    if not _is_library(top, getattr(sys.modules.get(top), "__file__", None) or ""):
        return ""
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    source = file.read_bytes() if file.suffix == ".py" and file.is_file() else b""
    return f"{vars(sys.modules[top]).get('__version__')} {xxh3_128(source).hexdigest()}"


def _is_library(package: str, file: str) -> bool:
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return package != "spkver" and bool(installed or file.startswith(sysconfig.get_path("stdlib")))
