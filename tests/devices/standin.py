"""A second device for machines that have none: `python -m tests.devices.standin MODULE ...`

Its tensors hold real values. Like a GPU's, they refuse to mix with CPU tensors or to become NumPy
arrays. It cannot be taken out of a process again, so each test starts its own.
"""

import runpy
import sys
from functools import partial
from types import SimpleNamespace

import torch
from lightning.pytorch.accelerators import AcceleratorRegistry, CPUAccelerator
from torch import Tensor
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from spkver import devices, kernels
from spkver.kernels import cpu

_setup_privateuseone_for_python_backend("standin")
torch.standin.get_amp_supported_dtype = lambda: [torch.bfloat16]
DEVICE, CPU, aten = torch.device("standin", 0), torch.device("cpu"), torch.ops.aten
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")  # by CPU indices, as CUDA may


class OnDevice(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        tensor = Tensor._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=DEVICE, **layout
        )
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        operands = (args[0], args[2:]) if name in _INDEXING else (args, kwargs)
        for tensor in () if name == "copy_" else tree_leaves(operands):
            if type(tensor) in (Tensor, torch.nn.Parameter) and tensor.ndim:
                raise RuntimeError(f"{operator} mixes {DEVICE} and the CPU")
        result = operator(*tree_map(_held, args), **tree_map(_held, kwargs))
        if kwargs.get("device") == CPU:
            return result
        if name == "copy_":
            return args[0]
        result = tree_map_only(Tensor, cls, result)
        return return_and_correct_aliasing(operator, args, kwargs, result)


def _held(value):
    if isinstance(value, torch.device):
        return CPU
    return value.held if isinstance(value, OnDevice) else value


def _made(operator, *args, **kwargs):
    return OnDevice(operator(*args, **tree_map(_held, kwargs)))


def _copied(source, target, non_blocking=False):
    _held(target).copy_(_held(source))
    return target


def _kernel(name, *operands):
    """The CPU's, for speed, once all operands are seen to be on the device."""
    if not all(
        isinstance(own, OnDevice) for own in tree_leaves(operands) if isinstance(own, Tensor)
    ):
        raise RuntimeError(f"{name} has operands on the CPU")
    return tree_map_only(Tensor, OnDevice, getattr(cpu, name)(*tree_map(_held, operands)))


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass

    @staticmethod
    def parse_devices(devices):
        return len(devices)


_library = torch.library.Library("aten", "IMPL")
for _operator in (
    *(aten.empty.memory_format, aten.empty_strided.default, aten.eye.default, aten.eye.m),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step, aten.triu_indices.default),
    aten.tril_indices.default,
):
    _library.impl(_operator, partial(_made, _operator), "PrivateUse1")
_library.impl("_copy_from", _copied, "PrivateUse1")

_KERNELS = SimpleNamespace(
    **{name: partial(_kernel, name) for name in dir(kernels.reference) if name[0] != "_"}
)
kernels._tuned_backend = lambda device: cpu if device == CPU else _KERNELS
# A tensor subclass has no views in inference mode.
torch.inference_mode = lambda mode=True: torch.no_grad() if mode else lambda function: function
devices.ACCELERATORS.append("standin")
AcceleratorRegistry.register("standin", Accelerator)

if __name__ == "__main__":
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
