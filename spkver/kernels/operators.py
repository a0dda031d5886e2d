"""The kernels on dense tensors, as custom operators that `torch.compile` can keep in one graph."""

from collections.abc import Callable
from math import inf
from typing import Any

import torch
from torch import Tensor

from spkver import kernels
from spkver.kernels import Band, Gaussians, Graphs, Trellis, gradients

_library = torch.library.Library("spkver", "DEF")


def _operator(shapes: Callable) -> Callable[[Callable], Any]:
    """Unlike `torch.library.custom_op`, this does not import the compiler at the first call."""

    def register(function: Callable) -> Any:
        name = function.__name__
        _library.define(name + torch.library.infer_schema(function, mutates_args=()))
        _library.impl(name, torch.no_grad()(function), "CompositeExplicitAutograd")
        torch.library.register_fake(f"spkver::{name}", shapes, lib=_library)
        return getattr(torch.ops.spkver, name).default

    return register


@_operator(lambda features, means, *_: means.new_empty(*means.shape[:2], features.shape[0]))
def log_likelihoods(features: Tensor, means: Tensor, scales: Tensor, log_peaks: Tensor) -> Tensor:
    """[speakers, pdfs, frames], of `features` [frames, dim] under the parts of `Gaussians`."""
    shape = means.shape[0], means.shape[1], len(features)
    runs = kernels.dense_runs(*shape, means.device)
    return kernels.log_likelihoods(Gaussians(means, scales, log_peaks), features, runs).view(shape)


@_operator(lambda _, __, inputs, ___: [tensor.new_empty(tensor.shape) for tensor in inputs])
def log_likelihoods_backward(
    weights: Tensor, table: Tensor, inputs: list[Tensor], of_features: bool
) -> list[Tensor]:
    features, *parts = inputs
    speakers, pdfs, frames = table.shape
    backend = kernels.backend(table.device, table.dtype)
    runs = kernels.dense_runs(speakers, pdfs, frames, table.device)
    operands = backend, Gaussians(*parts), features, runs, table.flatten(), weights.flatten()
    first = gradients.of_frames(*operands) if of_features else torch.zeros_like(features)
    return [slope.contiguous() for slope in (first, *gradients.of_gaussians(*operands))]


@_operator(lambda table, *_: table.new_empty(table.shape[0]))
def forward(
    table: Tensor, lengths: Tensor, log_transitions: Tensor, log_initial: Tensor, log_final: Tensor
) -> Tensor:
    """The total [batch] of emissions [batch, frames, states] over all paths. Has no gradient."""
    trellis = _trellis(table, lengths, log_transitions, log_initial, log_final)
    return kernels.forward(trellis).to(table)


def _posterior_shapes(table: Tensor, *_: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    batch, _frames, states = table.shape
    return (
        table.new_empty(batch),
        table.new_empty(table.shape),
        table.new_empty(batch, states, states),
    )


@_operator(_posterior_shapes)
def forward_backward(
    table: Tensor, lengths: Tensor, log_transitions: Tensor, log_initial: Tensor, log_final: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The total, the posteriors of states, and the expected transitions [batch, states, states].

    Only the total has a gradient.
    """
    trellis = _trellis(table, lengths, log_transitions, log_initial, log_final)
    targets = trellis.graphs.targets.expand(len(table), -1, -1)
    arcs = table.new_zeros(targets.shape)
    log_total, occupancies, stays = kernels.forward_backward(trellis, arcs)
    posteriors = occupancies.view(table.mT.shape).mT.contiguous()
    return log_total.to(table), posteriors, stays.diag_embed().scatter_add_(2, targets, arcs)


@_operator(
    lambda table, lengths, *_: (table.new_empty(lengths.shape), lengths.new_empty(table.shape[:2]))
)
def viterbi(
    table: Tensor, lengths: Tensor, log_transitions: Tensor, log_initial: Tensor, log_final: Tensor
) -> tuple[Tensor, Tensor]:
    """The best path's score [batch], and its states [batch, frames]."""
    trellis = _trellis(table, lengths, log_transitions, log_initial, log_final)
    log_best, path, _ = kernels.viterbi(trellis)
    return log_best.to(table), path


def _trellis(
    table: Tensor, lengths: Tensor, log_transitions: Tensor, log_initial: Tensor, log_final: Tensor
) -> Trellis:
    """One graph, with an arc for each possible transition to another state."""
    batch, frames, states = table.shape
    log_arcs = log_transitions.detach().clone().fill_diagonal_(-inf)
    pdfs = torch.arange(states, device=table.device)
    tables = (pdfs, log_initial, log_final, *_arcs(log_arcs.T), *_arcs(log_arcs))
    log_stay = log_transitions.diagonal().expand(batch, -1)
    stop, rows = lengths[:, None].expand(-1, states), torch.arange(batch, device=table.device)
    return Trellis(
        Graphs(*(part[None] for part in tables)),
        torch.zeros_like(rows),
        lengths,
        frames,
        log_stay,
        torch.zeros_like(log_stay),
        Band(torch.zeros_like(stop), stop),
        (rows[:, None] * states + pdfs) * frames,
        table.mT.contiguous().flatten(),
    )


def _arcs(log_weights: Tensor) -> tuple[Tensor, Tensor]:
    """The columns [states, arcs] of each row's finite entries, and those entries."""
    real = log_weights > -inf
    ends = (~real).argsort(dim=1, stable=True)[:, : max(1, int(real.sum(1).max()))]
    return ends, log_weights.gather(1, ends)


def _keep_mixtures(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(output, *inputs)


def _mixture_gradients(ctx: Any, weights: Tensor) -> tuple[Tensor, ...]:
    table, *inputs = ctx.saved_tensors
    return tuple(log_likelihoods_backward(weights, table, inputs, ctx.needs_input_grad[0]))


def _keep_counts(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(inputs[1], *output[1:])


def _trellis_gradients(ctx: Any, of_total: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    """Expected counts are the gradient of the total."""
    lengths, posteriors, transitions = ctx.saved_tensors
    weights = of_total[:, None, None]
    of_table = weights * posteriors
    last = of_table.take_along_dim((lengths - 1).clamp(min=0)[:, None, None], 1)
    return of_table, None, (weights * transitions).sum(0), of_table[:, 0].sum(0), last.sum((0, 1))


torch.library.register_autograd(
    log_likelihoods, _mixture_gradients, setup_context=_keep_mixtures, lib=_library
)
torch.library.register_autograd(
    forward_backward, _trellis_gradients, setup_context=_keep_counts, lib=_library
)
