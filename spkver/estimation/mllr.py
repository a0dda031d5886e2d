"""MLLR: linear transforms of a model's means, for all speakers at once."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from spkver.errors import InputError
from spkver.estimation.mllr_plans import Plan, Share, plan_transforms
from spkver.estimation.normal_equations import solve_positive, weighted_products
from spkver.estimation.regression_tree import build_tree
from spkver.kernels import Moments
from spkver.models.gmm import Gmm
from spkver.models.hmm import Hmm
from spkver.models.parameters import Array, check_finite, floats, make_trainable
from spkver.settings.methods import AdaptationSettings

_RIDGE = {torch.float32: 1e-5, torch.float64: 1e-7}  # keeps untouched directions at the identity
_FLOAT32_PRIOR = 100.0  # frames, which condition the equations well enough for float32


class Mllr(nn.Module):
    """For each speaker and regression class, `W = [b A]`, which moves a mean to `A mean + b`."""

    matrices: Tensor  # [speakers, classes, dim, dim + 1]
    classes: Tensor  # [pdfs, mixtures], each Gaussian's class

    def __init__(self, matrices: Tensor, classes: Tensor) -> None:
        super().__init__()
        if matrices.ndim != 4 or matrices.shape[3] != matrices.shape[2] + 1:
            shape = [*matrices.shape]
            raise InputError(f"expected matrices [speakers, classes, dim, dim + 1], not {shape}")
        self.register_buffer("matrices", matrices)
        self.register_buffer("classes", classes)

    @staticmethod
    @torch.no_grad()
    def fit(
        model: Gmm | Hmm,
        frames: Array,
        lengths: Array | None = None,
        *,
        classes: int = 1,
        transform: str = "full",
        min_frames: float = 200.0,
        prior_frames: float = 0.0,
    ) -> "Mllr":
        """What best moves one mixture, or an HMM of mixtures, to one speaker's frames.

        The options are those of the `adaptation` settings.
        """
        AdaptationSettings(
            classes=classes, transform=transform, min_frames=min_frames, prior_frames=prior_frames
        )
        mixtures = _mixtures_of(model).batched()
        if isinstance(model, Hmm):
            moments = model.counts(frames, lengths).moments
        elif lengths is not None:
            raise InputError("lengths are for an Hmm; give a Gmm its frames without padding")
        else:
            moments = model.moments(model.checked(frames))[1]
        assert moments
        check_finite(floats(frames) if lengths is None else moments.sums)
        plan = plan_transforms(
            moments, build_tree(mixtures, classes), transform, min_frames, prior_frames
        )
        return estimate_mllr(mixtures, moments, plan, prior_frames)

    def forward[Model: Gmm | Hmm](self, background: Model) -> Model:
        """The speakers' models, from the one-speaker model that they were estimated against."""
        mixtures, (speakers, _, dim, _) = _mixtures_of(background), self.matrices.shape
        if mixtures.means.shape[:-1].numel() != self.classes.numel() or mixtures.dim != dim:
            shapes = [*self.classes.shape, dim], [*mixtures.means.shape]
            raise InputError("the transforms are for means {}, not {}".format(*shapes))
        extended = pad(mixtures.means.reshape(-1, dim), (1, 0), value=1)
        means = extended.new_empty(speakers, len(extended), dim)
        for index, matrices in enumerate(self.matrices.unbind(1)):
            members = (self.classes.flatten() == index).nonzero()[:, 0]
            means.index_copy_(1, members, extended[members] @ matrices.to(extended).mT)
        mixtures = mixtures if speakers == 1 else mixtures.batched()
        moved = mixtures.replace(means=means.view(-1, *mixtures.means.shape[1:]))
        return background.with_emissions(moved) if isinstance(background, Hmm) else moved  # type: ignore[return-value]

    def trainable(self) -> "Mllr":
        """Make the matrices a parameter."""
        make_trainable(self, "matrices")
        return self

    def extra_repr(self) -> str:
        return "speakers={}, classes={}, dim={}".format(*self.matrices.shape)


def _mixtures_of(model: Gmm | Hmm) -> Gmm:
    mixtures = model.emissions if isinstance(model, Hmm) else model
    if not isinstance(mixtures, Gmm):
        raise InputError(f"MLLR moves the means of a Gmm, not a {type(mixtures).__name__}")
    return mixtures


def estimate_mllr(background: Gmm, moments: Moments, plan: Plan, prior_frames: float) -> Mllr:
    """The transforms of the means that make each speaker's data most likely."""
    unchanged = identity(moments.sums)
    matrices = plan.solved(
        lambda share: unchanged + _change(background, moments, share, prior_frames), unchanged
    )
    return Mllr(matrices, plan.classes)


def scale_variances[Model: Gmm](
    models: Model, moments: Moments, plan: Plan, prior_frames: float
) -> Model:
    """The variance transform `B' H B`, with the diagonal `H` that keeps covariances diagonal."""
    counts = moments.counts[..., None]
    scatter = moments.squares - models.means * (2 * moments.sums - counts * models.means)
    scatter = scatter / models.variances

    def solve(share: Share) -> Tensor:
        return (share.of(scatter).sum(1) + prior_frames) / (share.of(counts).sum(1) + prior_frames)

    scales = plan.solved(solve, scatter.new_ones(scatter.shape[3])).clamp(min=0.01)
    return models.replace(variances=models.variances * scales.to(models.variances)[:, plan.classes])


def identity(like: Tensor) -> Tensor:
    """The matrix `[b A]` that changes nothing, for vectors as long as the last axis of `like`."""
    return pad(torch.eye(like.shape[-1], dtype=like.dtype, device=like.device), (1, 0))


def _change(background: Gmm, moments: Moments, share: Share, prior_frames: float) -> Tensor:
    """`W` less the identity, [users, dim, dim + 1].

    Each row is a weighted least-squares fit of the data's distance from the means. The prior adds
    frames at no distance, spread over the Gaussians as the background speech was.
    """
    means, variances = share.of(background.means)[0], share.of(background.variances)[0]
    counts, prior, free = share.of(moments.counts), share.prior(background), share.free
    centre = prior @ means
    spread = (prior @ (variances + (means - centre) ** 2)).sqrt()
    inputs = pad((means - centre) / spread, (1, 0), value=1)

    kind = torch.float32 if prior_frames >= _FLOAT32_PRIOR else torch.float64
    weights = (counts + prior_frames * prior).to(kind)[:, None] / variances.T.contiguous().to(kind)
    normal = weighted_products(weights, inputs.to(kind))
    distances = torch.addcmul(share.of(moments.sums), counts[..., None], means, value=-1)
    right = distances.div_(variances).to(kind).mT @ inputs.to(kind)

    ridge = _RIDGE[kind] * normal[..., 0, :1].detach()
    if not free.all():
        normal = normal * (free[..., None] & free[..., None, :])
    normal.diagonal(dim1=2, dim2=3).add_(ridge)
    change = solve_positive(normal, (right * free)[..., None])[..., 0].double()
    linear = change[..., 1:] / spread
    return torch.cat([change[..., :1] - linear @ centre[:, None], linear], 2)
