"""What the models share as torch modules: their input, and training by gradient."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from spkver.errors import InputError

Array = Tensor | np.ndarray | list


def floats(values: Array) -> Tensor:
    """A float64 tensor as it is, and all else in float32, which the fast kernels take."""
    if isinstance(values, Tensor):
        return values if values.dtype == torch.float64 else values.float()
    return torch.tensor(np.asarray(values), dtype=torch.float32)


def check_finite(frames: Tensor) -> None:
    if not frames.sum().isfinite():
        raise InputError("the frames must be finite numbers")


def make_trainable(module: nn.Module, name: str, constraint: type[nn.Module] | None = None) -> None:
    """Turn a buffer into a parameter of its own, which the `constraint` keeps valid."""
    if name in dict(module.named_buffers(recurse=False, remove_duplicate=False)):
        setattr(module, name, nn.Parameter(getattr(module, name).detach().clone()))
        if constraint:
            parametrize.register_parametrization(module, name, constraint())


class Positive(nn.Module):
    def forward(self, logarithms: Tensor) -> Tensor:
        return logarithms.exp()

    def right_inverse(self, values: Tensor) -> Tensor:
        return values.log()


class LogProbabilities(nn.Module):
    """Along the last axis. What is impossible stays so."""

    possible: Tensor

    def forward(self, logits: Tensor) -> Tensor:
        return logits.where(self.possible, -torch.inf).log_softmax(-1)

    def right_inverse(self, log_probabilities: Tensor) -> Tensor:
        self.register_buffer("possible", log_probabilities.isfinite())
        return log_probabilities.nan_to_num(neginf=0)
