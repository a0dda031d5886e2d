"""Triton's kernels on one card, each tried against the reference before its first real work.

Triton may be installed and still not work: it needs a C compiler, and NVIDIA's tensor cores.
"""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from spkver.kernels import reference
from spkver.kernels.operands import Gaussians, Graphs, Runs, Trellis

_STATES = (5, 70)  # of graphs with every arc: one for each of the trellis's two kernels


class Vetted:
    """Has the functions of `reference`, and is `reference` from the first failure on."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.failed = device, False
        self.passed: dict[str, Callable] = {}

    def __getattr__(self, name: str) -> Callable:
        fallback = getattr(reference, name)
        if not self.failed and name not in self.passed:
            try:
                self.passed[name] = self._tried(name)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # compilers and drivers raise all kinds
                self.failed = True
                cause = str(error).strip().partition("\n")[0] or type(error).__name__
                logging.getLogger("spkver").warning(
                    f"spkver: Triton's {name} fails on {self.device} ({cause});"
                    " using plain torch, which is slower"
                )
        return fallback if self.failed else self.passed[name]

    @torch.no_grad()
    def _tried(self, name: str) -> Callable:
        from spkver.kernels import cuda

        kernel = getattr(cuda, name)
        with torch.device("cpu"):
            cases = _probes(name)
        for operands in cases:
            found = _moved(kernel(*_moved(operands, self.device)), torch.device("cpu"))
            expected = getattr(reference, name)(*operands)
            torch.testing.assert_close(
                found, expected, rtol=1e-3, atol=1e-3, msg="its results are wrong"
            )
        return kernel


def _probes(name: str) -> list[tuple]:
    """Tiny random operands for a kernel, on the CPU."""
    generator = torch.Generator().manual_seed(0)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator, dtype=torch.float32)

    if name in ("forward", "forward_backward", "viterbi"):
        options = {"forward": (True,), "viterbi": (1.0,)}.get(name, ())
        return [(_trellis(states, uniform), *options) for states in _STATES]
    gaussians = Gaussians(uniform(2, 2, 3, 5), 1 + uniform(1, 2, 3, 5), -uniform(1, 2, 3))
    features, runs = uniform(40, 5), Runs.of(*torch.tensor([[0, 1], [1, 0], [0, 3], [7, 37]]))
    mixture = (gaussians, features, runs)
    operands = {
        "moments": (*mixture, reference.log_likelihoods(*mixture), uniform(runs.cells), 2),
        "shortlist": (gaussians, features, 2),
        "shortlisted": (*mixture, (3 * uniform(40, 1)).int()),
    }
    return [operands.get(name, mixture)]


def _trellis(states: int, uniform: Callable[..., Tensor]) -> Trellis:
    """Two rows on one graph, in which every state leads to every other."""
    every = torch.arange(states)
    others = (every[:, None] + every[1:]) % states
    weights = -uniform(states, states)
    arcs = (others, weights.T.gather(1, others), others, weights.gather(1, others))
    tables = (every, -uniform(states), -uniform(states), *arcs)
    graphs = Graphs(*(torch.stack([table, table]) for table in tables))
    lengths = torch.tensor([4, 2])
    return Trellis.padded(graphs, -9 * uniform(2, 4, states), lengths, -0.1 - uniform(states))


def _moved(value: Any, device: torch.device) -> Any:
    """A tensor, or nested tuples with tensors in them."""
    if isinstance(value, tuple):
        items = [_moved(item, device) for item in value]
        return getattr(value, "_make", tuple)(items)
    return value.to(device) if isinstance(value, Tensor) else value
