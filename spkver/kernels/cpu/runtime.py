"""Between torch and Numba: how kernels are compiled, fed and shared among threads."""

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

Array = Any  # a NumPy array, or a tuple of them, inside compiled code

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


def threads() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def share_out(one_share: Callable, all_shares: Callable, *operands: Array) -> None:
    """Run a kernel on as many threads as torch has.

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
        all_shares(*operands, shares)


def arrays(*tensors: Tensor) -> tuple[np.ndarray, ...]:
    """Contiguous views, so that each kernel is compiled once."""
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)
