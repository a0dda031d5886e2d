from importlib import import_module

import pytest
import torch
from torch.utils._pytree import tree_map_only


class Backend:
    """One set of kernels, fed from and answering to the CPU."""

    def __init__(self, name):
        name, _, self.size = name.partition("/")
        self.module = import_module(f"spkver.kernels.{name}")
        self.device = "cuda" if name == "cuda" and torch.cuda.is_available() else "cpu"

    def __getattr__(self, name):
        def call(*operands):
            operands = tree_map_only(torch.Tensor, lambda own: own.to(self.device), operands)
            with pytest.MonkeyPatch.context() as patch:
                if self.size:
                    patch.setattr("spkver.kernels.cuda.small_graphs._MOST_ARCS", 0)
                result = getattr(self.module, name)(*operands)
            return tree_map_only(torch.Tensor, torch.Tensor.cpu, result)

        return call


def backend_named(name):
    """With no GPU, `cuda` is Triton's interpreter."""
    if name.startswith("cuda"):
        pytest.importorskip("triton")
    return Backend(name)


@pytest.fixture(autouse=True, scope="module")
def _every_thread():
    """However little the work."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spkver.kernels.cpu.runtime._WORK_PER_THREAD", 1)
        yield


@pytest.fixture(scope="session", params=["reference", "cpu", "cuda"])
def backend(request):
    return backend_named(request.param)
