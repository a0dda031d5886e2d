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

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
"""Code that counts no references compiles twice as fast. It cannot allocate: its caller must."""

_WORK_PER_THREAD = 2**21

_running: list[Any] = []  # the work that has all cores, and its errors
_all_cores = Lock()  # Numba's workqueue layer aborts if two threads enter it


def compiled(function: Callable | None = None, **options: Any) -> Any:
    """A decorator. The machine code is kept on disk, if there is anywhere to write it."""
    if function is None:
        return partial(compiled, **options)
    njit = partial(numba.njit, function, nogil=True, **_OPTIONS | options)
    try:
        return njit(cache=True)
    except RuntimeError:
        return njit()


def inner(function: Callable | None = None, **options: Any) -> Any:
    """For a function that only compiled code calls. With no Python entry it compiles sooner."""
    if function is None:
        return partial(inner, **options)
    return register_jitable(**_OPTIONS | options)(function)


def threads(work: int) -> int:
    """As many as torch has, unless the `work`, in rough steps, is less than starting them."""
    return min(
        torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS, 1 + work // _WORK_PER_THREAD
    )


def share_out(
    kernel: Callable, shares: int, new_workspace: Callable[[], Array], *operands: Array
) -> None:
    """Run a kernel on so many threads. It takes a workspace, its share and their number last.

    A single thread never enters Numba's threading layer, which does not survive a fork.
    """

    def one_share(share: int) -> None:
        kernel(*operands, new_workspace(), share, shares)

    if shares == 1:
        one_share(0)
        return
    with _all_cores:
        wanted = torch.get_num_threads()
        numba.set_num_threads(shares)
        if torch.get_num_threads() != wanted:  # they share OpenMP, which Numba resets as it starts
            torch.set_num_threads(wanted)
        errors: list[BaseException] = []
        _running[:] = one_share, errors
        try:
            _on_each_thread(_one_share, shares)
        finally:
            _running.clear()
    if errors:
        raise errors[0]


@CFUNCTYPE(None, c_int64)
def _one_share(share: int) -> None:
    work, errors = _running
    try:
        work(share)
    except BaseException as error:  # which cannot pass through compiled code
        errors.append(error)


@compiled(parallel=True, _nrt=True)
def _on_each_thread(work: Any, shares: int) -> None:
    """The one parallel loop, since one around each kernel would compile that a second time.

    Threads of Python's own would compete with torch's, which spin while they wait.
    """
    for share in numba.prange(shares):
        work(share)


def arrays(*tensors: Tensor) -> tuple[np.ndarray, ...]:
    """Contiguous views, so that each kernel is compiled once."""
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)
