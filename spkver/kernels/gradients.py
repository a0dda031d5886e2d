"""The kernels under autograd. Each takes the `backend` whose kernels do the work."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding_bag, pad

from spkver.batching import budget, slices, spans, starts_of
from spkver.kernels import reference
from spkver.kernels.operands import Backend, Gaussians, Moments, Posteriors, Runs, Trellis

_NUDGE = 0.03  # in log-likelihood: curvature and float32's rounding then each cost about 1e-4


def log_likelihoods(backend: Backend, gaussians: Gaussians, features: Tensor, runs: Runs) -> Tensor:
    return _LogLikelihoods.apply(backend, runs, features, *gaussians)


def moments(
    backend: Backend,
    gaussians: Gaussians,
    features: Tensor,
    runs: Runs,
    emissions: Tensor,
    occupancies: Tensor,
    speakers: int,
    squares: bool,
) -> Moments:
    constants = (backend, runs, emissions.detach(), speakers, squares)
    return Moments(*_Moments.apply(constants, features, occupancies, *gaussians))


def forward_backward(backend: Backend, trellis: Trellis) -> Posteriors:
    """Each state gets cells of its own, because their sum tells how often it is left."""
    start, stop = trellis.band
    cells = spans((trellis.offsets + start).flatten(), (stop - start).flatten())
    offsets = starts_of((stop - start).flatten()).view_as(start) - start
    log_total, occupancies, stays = _ForwardBackward.apply(
        backend,
        trellis._replace(offsets=offsets),
        trellis.emissions[cells],
        trellis.log_stay,
        trellis.log_leave,
    )
    shared = torch.zeros_like(trellis.emissions).index_add(0, cells, occupancies)
    return Posteriors(log_total, shared, stays)


def path_terms(trellis: Trellis, path: Tensor) -> Tensor:
    """What each frame of a `path` [batch, frames] emits, and pays to stay or to leave."""
    stays = path == pad(path[:, 1:], (0, 1), value=-1)
    real, path = path >= 0, path.clamp(min=0)
    cells = trellis.offsets.gather(1, path) + torch.arange(path.shape[1], device=path.device)
    steps = trellis.log_stay.gather(1, path).where(stays, trellis.log_leave.gather(1, path))
    return steps.new_zeros(path.shape).masked_scatter(
        real, trellis.emissions[cells[real]] + steps[real]
    )


def expectations(
    backend: Backend,
    gaussians: Gaussians,
    features: Tensor,
    runs: Runs,
    weights: Tensor,
    table: Tensor,
) -> Tensor:
    speakers, pdfs, mixtures, values = table.shape
    total, cells = features.new_zeros(len(features), values), weights.nonzero()[:, 0]
    for part in slices(len(cells), 4 * mixtures + values, budget(features.device)):
        singles = runs.singles(cells[part])
        shares = backend.log_densities(gaussians, features, singles).softmax(1)
        shares = shares * weights[cells[part], None]
        first = (singles.speakers % speakers * pdfs + singles.pdfs) * mixtures
        rows = first[:, None] + torch.arange(mixtures, device=first.device)
        averages = embedding_bag(rows, table.flatten(0, 2), mode="sum", per_sample_weights=shares)
        total.index_add_(0, singles.frames, averages)
    return total


def of_frames(
    backend: Backend,
    gaussians: Gaussians,
    features: Tensor,
    runs: Runs,
    emissions: Tensor,
    weights: Tensor,
) -> Tensor:
    """The gradient [frames, dim] of the sum of `emissions` [cells] by their `weights`."""
    means, precisions = gaussians.means, gaussians.scales.square()
    table = torch.cat([means * precisions, precisions.expand_as(means)], 3)
    weights = weights.where(emissions.isfinite(), 0)
    pulls, stiffness = expectations(backend, gaussians, features, runs, weights, table).chunk(2, 1)
    return pulls - features * stiffness


def of_gaussians(
    backend: Backend,
    gaussians: Gaussians,
    features: Tensor,
    runs: Runs,
    emissions: Tensor,
    weights: Tensor,
) -> list[Tensor]:
    """That sum's gradient in each part of the Gaussians: moments, with weights for occupancies."""
    (means, scales, _), weights = gaussians, weights.where(emissions.isfinite(), 0)
    counts, sums, squares = backend.moments(
        gaussians, features, runs, emissions, weights, len(means), True
    )
    distances = sums - counts[..., None] * means
    scatter = squares - means * (sums + distances)
    slopes = (scales.square() * distances, -scales * scatter, counts)
    return [slope.sum_to_size(p.shape).to(p) for slope, p in zip(slopes, gaussians, strict=True)]


class _LogLikelihoods(Function):
    @staticmethod
    def forward(ctx: Any, backend: Backend, runs: Runs, features: Tensor, *parts: Tensor) -> Tensor:
        emissions = backend.log_likelihoods(Gaussians(*parts), features, runs)
        ctx.backend, ctx.runs = backend, runs._replace(speakers=runs.speakers % len(parts[0]))
        ctx.save_for_backward(emissions, features, *parts)
        return emissions

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple:
        emissions, features, *parts = ctx.saved_tensors
        operands = Gaussians(*parts), features, ctx.runs, emissions, weights
        of_features = of_frames(ctx.backend, *operands) if ctx.needs_input_grad[2] else None
        wanted = any(ctx.needs_input_grad[3:])
        of_parts = of_gaussians(ctx.backend, *operands) if wanted else [None] * len(parts)
        return None, None, of_features, *of_parts


class _Moments(Function):
    """Goes back through the reference kernel, on only the few cells that are occupied."""

    @staticmethod
    def forward(ctx: Any, constants: tuple, *inputs: Tensor) -> tuple:
        backend, runs, emissions, *options = constants
        features, occupancies, *parts = inputs
        ctx.runs, ctx.options = runs, options
        ctx.save_for_backward(*inputs)
        return tuple(
            backend.moments(Gaussians(*parts), features, runs, emissions, occupancies, *options)
        )

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *slopes: Tensor) -> tuple:
        inputs = [tensor.detach().requires_grad_() for tensor in ctx.saved_tensors]
        features, occupancies, *parts = inputs
        cells, cost = occupancies.nonzero()[:, 0], 16 * parts[0][0, 0].numel()
        for part in slices(len(cells), cost, budget(features.device)):
            with torch.enable_grad():
                runs, weights = ctx.runs.singles(cells[part]), occupancies[cells[part]]
                recomputed = reference.moments(
                    Gaussians(*parts), features, runs, weights, weights, *ctx.options
                )
                torch.stack(
                    [(a * b).sum() for a, b in zip(recomputed, slopes, strict=True)]
                ).sum().backward()
        return None, *(tensor.grad for tensor in inputs)


class _ForwardBackward(Function):
    """The expected counts are the gradient of the total.

    So their own Jacobian is a Hessian, and symmetric: its product with an incoming gradient is
    how the counts change along that gradient, which two more passes measure.
    """

    @staticmethod
    def forward(ctx: Any, backend: Backend, trellis: Trellis, *scores: Tensor) -> tuple:
        emissions, log_stay, log_leave = (tensor.detach() for tensor in scores)
        trellis = trellis._replace(emissions=emissions, log_stay=log_stay, log_leave=log_leave)
        ctx.backend, ctx.trellis = backend, trellis
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*(posteriors := backend.forward_backward(trellis)))
        return tuple(posteriors)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_total: Tensor | None, *of_counts: Tensor | None) -> tuple:
        trellis, (_, *counts) = ctx.trellis, ctx.saved_tensors
        sizes = (trellis.band.stop - trellis.band.start).flatten()
        state = torch.repeat_interleave(sizes)  # of each cell
        occupancies, stays = (torch.zeros_like(count) for count in counts)
        if of_total is not None:
            occupancies += of_total[state // stays.shape[1]] * counts[0]
            stays += of_total[:, None] * counts[1]

        along = [
            count * 0 if slope is None else slope * (count > 0)
            for slope, count in zip(of_counts, counts, strict=True)
        ]
        if largest := float(torch.cat([slope.flatten() for slope in along]).abs().max()):
            for step in (_NUDGE / largest, -_NUDGE / largest):
                nudged = trellis._replace(
                    emissions=trellis.emissions + step * along[0],
                    log_stay=trellis.log_stay + step * along[1],
                )
                posteriors = ctx.backend.forward_backward(nudged)
                occupancies += (posteriors.occupancies - counts[0]) / (2 * step)
                stays += (posteriors.stays - counts[1]) / (2 * step)
        frames = stays.new_zeros(len(sizes)).index_add_(0, state, occupancies).view_as(stays)
        return None, None, occupancies, stays, frames - stays
