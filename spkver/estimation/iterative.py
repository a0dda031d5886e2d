"""What a trainer asks of an algorithm such as Baum-Welch, and what it gives it."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from spkver.models.background import Background


class Rank(NamedTuple):
    """One of the processes that share the work."""

    number: int
    count: int  # type: ignore[assignment]
    device: torch.device
    total: Callable[[Tensor], Tensor]  # a tensor's sum over all ranks


class Iterative(Protocol):
    background: Background  # after the latest iteration

    @property
    def iterations(self) -> int: ...

    def begin(self, rank: Rank) -> None: ...

    def iterate(self, number: int) -> None: ...
