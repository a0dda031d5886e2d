"""Between torch and Numba: how kernels are compiled, fed and shared among threads."""

from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

Array = Any  # a NumPy array, or a tuple of them, inside compiled code

compiled: Any = partial(numba.njit, cache=True, nogil=True, error_model="numpy")


def threads() -> int:
    """Give Numba as many threads as torch has, and return that number."""
    wanted = torch.get_num_threads()
    numba.set_num_threads(allowed := min(wanted, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != wanted:  # they share OpenMP, which Numba resets as it starts
        torch.set_num_threads(wanted)
    return allowed


def arrays(*tensors: Tensor) -> tuple[np.ndarray, ...]:
    """Contiguous views, so that each kernel is compiled once."""
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)
