"""Starting Lightning without the libraries that it names and we never use, which take seconds.

Each is put off, not removed: whoever needs one later still has it.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch

_DYNAMO, _SIGNAL = "torch._dynamo", "scipy.signal"
_UNUSED = {
    "lightning": (_DYNAMO, "torch.utils.flop_counter"),
    "torchmetrics": ("transformers", "torchvision"),
}


def import_lightning() -> None:
    if sys.version_info < (3, 15) or sys.get_lazy_imports_filter():
        return
    with ExitStack() as stack:
        stack.callback(sys.set_lazy_imports_filter, None)
        stack.callback(sys.set_lazy_imports, sys.get_lazy_imports())
        sys.set_lazy_imports_filter(_is_unused)
        sys.set_lazy_imports("all")
        stack.enter_context(_replaced(vars(torch.compiler), "disable", torch._disable_dynamo))
        if _SIGNAL not in sys.modules:  # torchmetrics only asks it for a window that it lacks
            stack.enter_context(_replaced(sys.modules, _SIGNAL, SimpleNamespace(hamming=None)))
        import_module("lightning.pytorch")


@contextmanager
def without_dynamo() -> Iterator[None]:
    """`Trainer.fit` would import it to ask whether a module is compiled. Until then, none is."""
    names = vars(import_module("lightning.pytorch.trainer.trainer"))
    with ExitStack() as stack:
        if _DYNAMO not in sys.modules:
            stack.enter_context(_replaced(names, "_maybe_unwrap_optimized", lambda module: module))
        yield


def _is_unused(importer: str | None, imported: str, _names: object) -> bool:
    return imported.startswith(_UNUSED.get((importer or "").partition(".")[0], ()))


@contextmanager
def _replaced(names: dict[str, Any], name: str, value: object) -> Iterator[None]:
    old = {name: names[name]} if name in names else {}
    names[name] = value
    try:
        yield
    finally:
        del names[name]
        names.update(old)
