"""Between torch and Numba: how kernels are compiled, fed and shared among threads."""

from collections.abc import Callable
from ctypes import CFUNCTYPE, c_int64
from functools import partial
from threading import Lock
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

Array = Any  # a NumPy array, or a tuple of them, inside compiled code

_running: list[Any] = []  # the kernel that has all cores, its shares, and its errors
_all_cores = Lock()  # Numba's workqueue layer aborts if two threads enter it


def compiled(function: Callable | None = None, **options: Any) -> Any:
    """A decorator. The machine code is kept on disk, if there is anywhere to write it."""
    if function is None:
        return partial(compiled, **options)
    njit = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        return njit(cache=True)
    except RuntimeError:
        return njit()


def inner(function: Callable | None = None, **options: Any) -> Any:
    """For a function that only compiled code calls. With no Python entry it compiles sooner."""
    if function is None:
        return partial(inner, **options)
    return register_jitable(error_model="numpy", no_cfunc_wrapper=True, **options)(function)


def threads() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def share_out(one_share: Callable, *operands: Array) -> None:
    """Run a kernel on as many threads as torch has. It takes its share, and their number, last.

    A single thread never enters Numba's threading layer, which does not survive a fork.
    """
    if (shares := threads()) == 1:
        one_share(*operands, 0, 1)
        return
    with _all_cores:
        wanted = torch.get_num_threads()
        numba.set_num_threads(shares)
        if torch.get_num_threads() != wanted:  # they share OpenMP, which Numba resets as it starts
            torch.set_num_threads(wanted)
        errors: list[BaseException] = []
        _running[:] = partial(one_share, *operands), shares, errors
        try:
            _on_each_thread(_one_share, shares)
        finally:
            _running.clear()
    if errors:
        raise errors[0]


@CFUNCTYPE(None, c_int64)
def _one_share(share: int) -> None:
    kernel, shares, errors = _running
    try:
        kernel(share, shares)
    except BaseException as error:  # which cannot pass through compiled code
        errors.append(error)


@compiled(parallel=True)
def _on_each_thread(work: Any, shares: int) -> None:
    """The one parallel loop, since one around each kernel would compile that a second time.

    Threads of Python's own would compete with torch's, which spin while they wait.
    """
    for share in numba.prange(shares):
        work(share)


def arrays(*tensors: Tensor) -> tuple[np.ndarray, ...]:
    """Contiguous views, so that each kernel is compiled once."""
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)
