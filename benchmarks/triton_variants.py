"""With no GPU: how many variants of each Triton kernel a sweep would compile, at seconds each."""

from collections import Counter
from math import inf
from typing import Any
from unittest.mock import patch

from torch import Tensor
from triton.runtime.jit import JITFunction

from benchmarks import planted
from spkver import kernels
from spkver.kernels import cpu, cuda
from spkver.settings import Settings

CELLS = [
    *({"model.gaussians": size, "scoring.beam": beam} for size in (5, 80) for beam in (0, 30, inf)),
    {"system": "gmm_ubm", "model.gaussians": 128},
]


class _BothKernels:
    """The CPU's kernels, each after the CUDA one has made its launches."""

    def __getattr__(self, name: str) -> Any:
        launch = getattr(cuda, name)
        return lambda *operands: (launch(*operands), getattr(cpu, name)(*operands))[1]


def _variant(kernel: JITFunction, *positional: Any, **named: Any) -> tuple:
    """All that Triton compiles a kernel for."""
    arguments = dict(zip(kernel.arg_names, positional, strict=False)) | named
    key: list[Any] = [
        f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__}",
        named["num_warps"],
    ]
    for parameter in kernel.params:
        value = arguments[parameter.name]
        if isinstance(value, Tensor):
            key.append((value.dtype, value.data_ptr() % 16 == 0))
        elif parameter.is_constexpr or value is None:
            key.append(value)
        elif isinstance(value, int) and not parameter.do_not_specialize:
            key.append((value == 1, value % 16 == 0))
    return tuple(key)


def variants() -> Counter:
    work, seen = planted.yoho_shaped("cpu", 6, 300, 8, 4), set()
    with (
        patch.object(kernels, "_tuned_backend", lambda _: _BothKernels()),
        patch.object(JITFunction, "run", lambda *a, **k: seen.add(_variant(*a, **k))),
    ):
        for cell in CELLS:
            quick = {"training.iterations": 1, "training.flat_start_iterations": 2}
            work.scores(
                work.trained(Settings().updated({"normalization": "tnorm", **quick, **cell}))
            )
    return Counter(key[0] for key in seen)


if __name__ == "__main__":
    for name, count in sorted(variants().items()):
        print(name, count)
