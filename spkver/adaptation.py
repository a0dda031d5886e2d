"""Ways to move a background model towards each speaker. A recipe may list several, as a chain."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from torch import Tensor

from spkver.errors import InputError
from spkver.estimation import feature_transforms, mllr, updates
from spkver.estimation.mllr_plans import Plan, plan_transforms
from spkver.estimation.regression_tree import RegressionTree, build_tree
from spkver.estimation.statistics import Statistics
from spkver.models.background import Background
from spkver.models.hmm_set import HmmSet
from spkver.settings.methods import PARAMETERS
from spkver.settings.parts import setting

_FIRM_PRIOR = 100.0  # frames, which pin a transform down however few Gaussians share it
_HTK_GAUSSIANS_PER_DIM = 3


class Adaptation(ABC):
    @abstractmethod
    def adapt(self, background: Background, models: HmmSet, statistics: Statistics) -> HmmSet:
        """The speakers' models. `models` are the background's, or those of the step before."""

    @property
    def needs_squares(self) -> bool:
        """Whether `statistics.squares` must be gathered."""
        return False

    @property
    def needs_frames(self) -> bool:
        """Whether it needs `FrameStatistics`, which a store cannot keep."""
        return False

    @property
    def cumulative(self) -> bool:
        """Whether a further pass goes on from the last one's models, and not the background's."""
        return False

    @property
    def repeatable(self) -> bool:
        """Whether its models can align a further pass."""
        return True


@dataclass(frozen=True)
class FrameStatistics(Statistics):
    """With a way back to the frames."""

    products: Callable[[Plan], Tensor]  # as `feature_transforms.frame_products` gives them


@dataclass(frozen=True)
class Chain(Adaptation):
    steps: Sequence[Adaptation]

    def __post_init__(self) -> None:
        for step in (step for step in self.steps if not isinstance(step, Adaptation)):
            raise InputError(
                f"{type(step).__name__} is no subclass of spkver.adaptation.Adaptation"
            )
        if not self.steps or any(step.needs_frames for step in self.steps[:-1]):
            raise InputError("a chain needs an adaptation, and only its last may transform frames")
        if any(isinstance(step, Regression) for step in self.steps[1:]):
            raise InputError("MLLR moves the background's means, so it must come first in a chain")

    def adapt(self, background: Background, models: HmmSet, statistics: Statistics) -> HmmSet:
        for step in self.steps:
            models = step.adapt(background, models, statistics)
        return models

    @property
    def needs_squares(self) -> bool:
        return any(step.needs_squares for step in self.steps)

    @property
    def needs_frames(self) -> bool:
        return self.steps[-1].needs_frames

    @property
    def cumulative(self) -> bool:
        return self.steps[0].cumulative

    @property
    def repeatable(self) -> bool:
        return all(step.repeatable for step in self.steps)


@dataclass(frozen=True)
class _ByGaussian(Adaptation):
    parameters: Sequence[str] = ()
    variance_floor: float = setting("model.variance_floor")

    @property
    def needs_squares(self) -> bool:
        return "variances" in self.parameters

    def floor(self, background: Background) -> Tensor:
        return updates.variance_floor(background.model, self.variance_floor)


@dataclass(frozen=True)
class Map(_ByGaussian):
    """Each parameter between the speaker's data and its old value."""

    parameters: Sequence[str] = setting("adaptation.parameters", ("means",))
    tau: float = setting("adaptation.tau")

    def adapt(self, background: Background, models: HmmSet, statistics: Statistics) -> HmmSet:
        floor = self.floor(background)
        return updates.map_adapt(models, statistics, floor, self.tau, self.parameters)


@dataclass(frozen=True)
class BaumWelch(_ByGaussian):
    """Each parameter from the speaker's data alone."""

    parameters: Sequence[str] = setting("adaptation.parameters", PARAMETERS)
    min_visits: int = setting("adaptation.min_visits")

    def adapt(self, background: Background, models: HmmSet, statistics: Statistics) -> HmmSet:
        floor = self.floor(background)
        return updates.baum_welch(models, statistics, floor, self.parameters, self.min_visits)

    @property
    def cumulative(self) -> bool:
        return True


@dataclass(frozen=True)
class Regression(Adaptation):
    """Linear transforms, each shared by the Gaussians of a class in a regression tree."""

    classes: int = setting("adaptation.classes")
    split_silence: bool = setting("adaptation.split_silence")
    gaussians_per_dim: int | None = setting("adaptation.gaussians_per_dim")
    transform: str = setting("adaptation.transform")
    min_frames: float = setting("adaptation.min_frames")
    prior_frames: float = setting("adaptation.prior_frames")
    deltas: int = setting("frontend.deltas")  # a block transform has a block for each order

    def tree(self, background: Background) -> RegressionTree:
        least = self.gaussians_per_dim
        if least is None:
            least = 0 if self.prior_frames >= _FIRM_PRIOR else _HTK_GAUSSIANS_PER_DIM
        apart = tuple(background.units.silent) if self.split_silence else ()
        return _tree(background.model, self.classes, apart, least)

    def plan(self, background: Background, statistics: Statistics) -> Plan:
        options = self.transform, self.min_frames, self.prior_frames, self.deltas + 1
        return plan_transforms(statistics.moments, self.tree(background), *options)


@dataclass(frozen=True)
class Mllr(Regression):
    """Transforms of the means, and then perhaps of the variances."""

    variances: str = setting("adaptation.variances")

    def adapt(self, background: Background, models: HmmSet, statistics: Statistics) -> HmmSet:
        plan, prior = self.plan(background, statistics), self.prior_frames
        models = mllr.estimate_mllr(models, statistics.moments, plan, prior)(models)
        if self.variances == "scale":
            return mllr.scale_variances(models, statistics.moments, plan, prior)
        if self.needs_frames and isinstance(statistics, FrameStatistics):  # in the last pass
            products = statistics.products(plan)
            return feature_transforms.transform_covariances(
                models, statistics, products, plan, prior
            )
        return models

    @property
    def needs_squares(self) -> bool:
        return self.variances == "scale"

    @property
    def needs_frames(self) -> bool:
        return self.variances == "covariance"


@dataclass(frozen=True)
class ConstrainedMllr(Regression):
    """One transform for means and variances, applied to the frames (fMLLR)."""

    def adapt(self, background: Background, models: HmmSet, statistics: Statistics) -> HmmSet:
        assert isinstance(statistics, FrameStatistics)
        plan = self.plan(background, statistics)
        return feature_transforms.constrained_mllr(
            models, statistics, statistics.products(plan), plan, self.prior_frames
        )

    @property
    def needs_frames(self) -> bool:
        return True

    @property
    def repeatable(self) -> bool:
        return False


_tree = lru_cache(4)(build_tree)  # a verifier adapts one speaker at a time
