"""A hidden Markov model of any topology, with any module for its emissions."""

from math import inf
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from spkver.errors import InputError
from spkver.kernels import Moments, operators
from spkver.models.clustering import clusters
from spkver.models.gmm import Gmm, floor_of
from spkver.models.parameters import Array, LogProbabilities, check_finite, floats, make_trainable

_FIRST_STAY = 0.7


class Path(NamedTuple):
    log_probability: Tensor  # [batch]
    states: Tensor  # [batch, frames]; -1 for padding, and in a row with no path


class Counts(NamedTuple):
    """What the E-step expects."""

    log_likelihood: Tensor  # [batch]
    initial: Tensor  # [states]
    transitions: Tensor  # [states, states]
    moments: Moments | None  # if the emissions are a `Gmm`


class Hmm(nn.Module):
    """Its methods take frames [batch, frames, dim] and their lengths [batch], or one [frames, dim].

    `emissions` maps those frames to log-likelihoods [batch, frames, states].
    """

    log_transitions: Tensor  # [states, states], from each row's state to each column's
    log_initial: Tensor  # [states]
    log_final: Tensor  # [states]

    def __init__(
        self,
        transitions: Array,
        emissions: nn.Module,
        initial: Array | None = None,
        final: Array | None = None,
    ) -> None:
        """By default a path may start in any state alike. `final` weighs where it ends."""
        super().__init__()
        transitions = floats(transitions)
        if isinstance(emissions, Gmm):
            transitions = transitions.to(emissions.means)
        ones = transitions.new_ones(transitions.shape[:1])
        initial = ones / len(ones) if initial is None else floats(initial).to(ones)
        final = ones if final is None else floats(final).to(ones)
        if not transitions.shape == initial.shape * 2 == final.shape * 2:
            shapes = ", ".join(str([*table.shape]) for table in (transitions, initial, final))
            raise InputError(f"expected [states, states], [states] and [states], not {shapes}")
        rows = torch.cat([transitions, initial[None]])
        if not (
            (rows >= 0).all() and (final >= 0).all() and ((rows.sum(1) - 1).abs() < 1e-3).all()
        ):
            raise InputError(
                "initial, and each row of transitions, must be probabilities adding to 1"
            )
        self.emissions = emissions
        self.register_buffer("log_transitions", transitions.log())
        self.register_buffer("log_initial", initial.log())
        self.register_buffer("log_final", final.log())

    @staticmethod
    def fit(
        frames: Array,
        lengths: Array | None = None,
        *,
        states: int | None = None,
        transitions: Array | None = None,
        gaussians: int = 1,
        iterations: int = 100,
        tolerance: float = 1e-3,
        variance_floor: float = 1e-4,
        seed: int = 0,
    ) -> "Hmm":
        """Mixtures in so many `states`, all connected; or from `transitions`, whose zeros stay.

        A left-to-right model starts in its first state, from equal parts of each row. Any other
        starts from k-means.
        """
        if (
            (states is None) == (transitions is None)
            or min(states or 1, gaussians) < 1
            or states == 0
        ):
            raise InputError("give a number of states or their transitions, and 1 Gaussian or more")
        batch, lengths = _batch(floats(frames).detach(), lengths)
        real = _real(batch, lengths)
        check_finite(flat := batch[real])
        if states:
            transitions = _FIRST_STAY * torch.eye(states) + (1 - _FIRST_STAY) / states
        matrix = floats(transitions).to(batch)  # type: ignore[arg-type]
        count, initial = len(matrix), None
        if len(flat) < count * gaussians:
            raise InputError(f"cannot fit {count * gaussians} Gaussians to {len(flat)} frames")
        if matrix.ndim == 2 and not matrix.tril(-1).any():
            initial = pad(matrix.new_ones(1), (0, count - 1))
            labels = ((real.cumsum(1) - 1) * count // lengths[:, None].clamp(min=1))[real]
        else:
            labels = clusters(flat, count, seed)
        emissions = _mixtures(flat, labels, count, gaussians, variance_floor, seed)
        start = Hmm(matrix, emissions, initial)
        return start.refit(batch, lengths, iterations, tolerance, variance_floor)

    @torch.no_grad()
    def refit(
        self,
        frames: Array,
        lengths: Array | None = None,
        iterations: int = 100,
        tolerance: float = 1e-3,
        variance_floor: float = 1e-4,
    ) -> "Hmm":
        """Baum-Welch from this model, as in `Gmm.refit`. Other emissions stay as they are."""
        batch, lengths = self._checked(frames, lengths)
        check_finite(flat := batch[_real(batch, lengths)])
        model, floor, last = self, floor_of(flat, variance_floor), -inf
        for _ in range(iterations):
            log_likelihood, initial, transitions, moments = model.counts(batch, lengths)
            if not initial.any():
                raise InputError("no row has a path through the model")
            left = transitions.sum(1, keepdim=True)
            transitions = (transitions / left).where(left > 0, model.log_transitions.exp())
            emissions = model.emissions.maximised(moments, floor) if moments else model.emissions  # type: ignore[operator]
            model = Hmm(transitions, emissions, initial / initial.sum(), model.log_final.exp())
            mean = float(log_likelihood.nan_to_num(neginf=0).double().sum()) / len(flat)
            if abs(last - (last := mean)) < tolerance:
                break
        return model

    def forward(self, frames: Array, lengths: Array | None = None) -> Tensor:
        """Each row's log-likelihood over all paths, [batch]."""
        operands = self._operands(*self._checked(frames, lengths))
        if torch.is_grad_enabled() and any(operand.requires_grad for operand in operands):
            return _unbatched(operators.forward_backward(*operands)[0], frames)
        return _unbatched(operators.forward(*operands), frames)

    @torch.no_grad()
    def posteriors(self, frames: Array, lengths: Array | None = None) -> Tensor:
        """Of each state in each frame, [batch, frames, states]; 0 for padding."""
        operands = self._operands(*self._checked(frames, lengths))
        return _unbatched(operators.forward_backward(*operands)[1], frames)

    @torch.no_grad()
    def viterbi(self, frames: Array, lengths: Array | None = None) -> Path:
        log_best, states = operators.viterbi(*self._operands(*self._checked(frames, lengths)))
        return Path(_unbatched(log_best, frames), _unbatched(states, frames))

    @torch.no_grad()
    def counts(self, frames: Array, lengths: Array | None = None) -> Counts:
        batch, lengths = self._checked(frames, lengths)
        operands, moments = self._operands(batch, lengths), None
        log_total, posteriors, transitions = operators.forward_backward(*operands)
        if isinstance(self.emissions, Gmm):
            flat = (tensor.flatten(0, 1) for tensor in (batch, operands[0], posteriors))
            moments = self.emissions.weighted_moments(*flat)
        return Counts(log_total, posteriors[:, 0].sum(0), transitions.sum(0), moments)

    @torch.no_grad()
    def sample(
        self, batch: int, frames: int, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Frames [batch, frames, dim] and their states [batch, frames], wherever those end.

        The emissions must have a `sample` like that of a `Gmm`.
        """
        if not hasattr(self.emissions, "sample"):
            raise InputError(f"{type(self.emissions).__name__} has no method to sample with")
        chances, transitions = self.log_initial.exp().expand(batch, -1), self.log_transitions.exp()
        steps = []
        for _ in range(frames):
            steps.append(chances.multinomial(1, generator=generator)[:, 0])
            chances = transitions[steps[-1]]
        states = torch.stack(steps, 1)
        drawn = self.emissions.sample(batch * frames, generator)  # type: ignore[operator]
        return drawn.take_along_dim(states.view(-1, 1, 1), 1).view(batch, frames, -1), states

    def trainable(self) -> Self:
        """Make the probabilities parameters, and those of a `Gmm`. Zeros stay zero."""
        make_trainable(self, "log_transitions", LogProbabilities)
        make_trainable(self, "log_initial", LogProbabilities)
        if isinstance(self.emissions, Gmm):
            self.emissions.trainable()
        return self

    def with_emissions(self, emissions: nn.Module) -> "Hmm":
        transitions, initial, final = (table.detach().exp() for table in self._tables())
        return Hmm(transitions, emissions, initial, final)

    def extra_repr(self) -> str:
        return f"states={len(self.log_final)}, arcs={int(self.log_transitions.isfinite().sum())}"

    def _tables(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.log_transitions, self.log_initial, self.log_final

    def _checked(self, frames: Array, lengths: Array | None) -> tuple[Tensor, Tensor]:
        """Symbols stay integers, for emissions that look them up."""
        frames = torch.as_tensor(
            frames, device=None if isinstance(frames, Tensor) else self.log_final.device
        )
        return _batch(
            frames.to(self.log_final.dtype) if frames.is_floating_point() else frames, lengths
        )

    def _operands(self, batch: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        table, shape = self.emissions(batch), (*batch.shape[:2], len(self.log_final))
        if table.shape != shape:
            raise InputError(f"the emissions must give {[*shape]}, not {[*table.shape]}")
        return table.to(self.log_final.dtype), lengths, *self._tables()


def _batch(frames: Tensor, lengths: Array | None) -> tuple[Tensor, Tensor]:
    """[batch, frames, dim], with zeros for whatever the padding held; and the lengths."""
    if frames.ndim not in (2, 3) or not frames.shape[-2]:
        raise InputError(f"expected frames [batch, frames, dim], not {[*frames.shape]}")
    batch = frames if frames.ndim == 3 else frames[None]
    if lengths is None:
        return batch, torch.full(batch.shape[:1], batch.shape[1], device=batch.device)
    lengths = torch.as_tensor(lengths, device=batch.device).long()
    if lengths.shape != batch.shape[:1]:
        raise InputError(f"expected a length for each of {len(batch)} rows: {[*lengths.shape]}")
    return batch.where(_real(batch, lengths)[..., None], 0), lengths


def _real(batch: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(batch.shape[1], device=batch.device) < lengths[:, None]


def _unbatched(result: Tensor, frames: Array) -> Tensor:
    return result if torch.as_tensor(frames).ndim == 3 else result[0]


def _mixtures(
    frames: Tensor, labels: Tensor, states: int, gaussians: int, variance_floor: float, seed: int
) -> Gmm:
    """For each state, from k-means among the frames that have its label."""
    components = labels * gaussians
    for state in labels.unique().tolist() if gaussians > 1 else ():
        components[labels == state] += clusters(frames[labels == state], gaussians, seed)
    flat = Gmm.of_clusters(frames, components, states * gaussians, variance_floor)
    log_weights, means, variances = (
        table.unflatten(0, (states, gaussians)) for table in flat.state_dict().values()
    )
    return Gmm(log_weights.log_softmax(1), means, variances)
