"""Settings of how models are trained, adapted, scored and fused."""

from dataclasses import dataclass
from typing import Any

from spkver.errors import InputError
from spkver.settings.changes import one_of, within

TRANSFORMS = ("full", "block", "diagonal", "bias")
PARAMETERS = ("means", "variances", "weights", "transitions")


@dataclass(frozen=True)
class ModelSettings:
    gaussians: int | None = None  # for each state, or in the UBM; the default is the system's
    frames_per_gaussian: float = 20.0  # a state grows no further than this allows
    variance_floor: float = 0.01  # as a share of the variance of all frames
    units: str = "phones"
    tied_states: int = 300  # triphones: the most that the decision tree may make
    semicontinuous: bool = False  # states share codebooks; for recognition only
    channels: int = 40  # the jfa systems: dimensions in which a channel may move the means
    softness: float = 1.0  # the jfa systems: divides log densities, so Gaussians share frames
    guide_cepstra: int | None = None  # the jfa systems: only so many say where a frame belongs
    by_gender: bool = False  # train half of the UBM on each gender, and merge them

    def __post_init__(self) -> None:
        within("model.gaussians", self.gaussians, 1, 4096)
        within("model.frames_per_gaussian", self.frames_per_gaussian, 1)
        within("model.variance_floor", self.variance_floor, 1e-6, 1)
        one_of("model.units", self.units, ("phones", "triphones", "words", "half_digits"))
        within("model.channels", self.channels, 1, 400)
        within("model.softness", self.softness, 1, 100)
        within("model.guide_cepstra", self.guide_cepstra, 1)
        within("model.tied_states", self.tied_states, 1, 20000)


@dataclass(frozen=True)
class TrainingSettings:
    flat_start_iterations: int = 10  # with one Gaussian
    iterations: int = 4  # after each split; a UBM makes 3.5 times as many after its last alone
    beam: float = 30.0  # of Baum-Welch, in training and enrolment; inf prunes nothing
    devices: int = 1  # GPUs, or CPU processes, that share the work of one model
    nodes: int = 1  # of a Slurm allocation, each with so many devices, for background training
    logger: str | None = "csv"  # for the training curve, in OUT/training

    def __post_init__(self) -> None:
        within("training.flat_start_iterations", self.flat_start_iterations, 1)
        within("training.iterations", self.iterations, 1)
        within("training.beam", self.beam, 0)
        within("training.devices", self.devices, 1, 64)
        within("training.nodes", self.nodes, 1, 1024)
        one_of("training.logger", self.logger, ("csv", "tensorboard"))


@dataclass(frozen=True)
class AugmentationSettings:
    background: int = 0  # copies of each utterance, each through a simulated channel
    enrollment: int = 0
    cohort: int = 0  # copies of each cohort model
    harsh: bool = False  # with rooms, codecs, and louder and less steady noises

    def __post_init__(self) -> None:
        within("augmentation.background", self.background, 0, 100)
        within("augmentation.enrollment", self.enrollment, 0, 100)
        within("augmentation.cohort", self.cohort, 0, 100)


@dataclass(frozen=True)
class AdaptationSettings:
    passes: int = 1
    parameters: tuple[str, ...] | None = None  # by default, all for Baum-Welch and means for MAP
    min_visits: int = 3  # Baum-Welch: to a state, or it stays as it was; as in HTK
    tau: float = 10.0  # MAP: the background model's weight, in frames for each Gaussian
    classes: int = 2  # MLLR: leaves of the regression tree
    split_silence: bool = False  # the tree's first split parts silence from speech
    gaussians_per_dim: int | None = None  # a leaf needs more to split; by default 0 under a prior
    transform: str = "full"
    min_frames: float = 200.0  # that a class needs for a full transform
    prior_frames: float = 500.0  # the background model's weight, in frames for each transform
    variances: str = "none"  # MLLR's transform of them: scale (B'HB) or covariance (HSH')

    def __post_init__(self) -> None:
        within("adaptation.passes", self.passes, 1)
        if self.parameters is not None:
            for name in self.parameters or ["[]"]:
                one_of("adaptation.parameters", name, PARAMETERS)
        within("adaptation.min_visits", self.min_visits, 0)
        within("adaptation.tau", self.tau, 1e-3, 1e9)
        within("adaptation.classes", self.classes, 1, 256)
        within("adaptation.gaussians_per_dim", self.gaussians_per_dim, 0)
        one_of("adaptation.transform", self.transform, TRANSFORMS)
        within("adaptation.min_frames", self.min_frames, 1, 1e9)
        within("adaptation.prior_frames", self.prior_frames, 0, 1e9)
        one_of("adaptation.variances", self.variances, ("none", "scale", "covariance"))


@dataclass(frozen=True)
class ScoringSettings:
    beam: float = 0.0  # around the background model's best path: 0 reuses it, inf prunes nothing
    silence: bool = True  # count the frames aligned to silence
    top_gaussians: int | None = 5  # of the UBM, for each frame; null scores them all

    def __post_init__(self) -> None:
        within("scoring.beam", self.beam, 0)
        within("scoring.top_gaussians", self.top_gaussians, 1)


@dataclass(frozen=True)
class TextSettings:
    check: bool | None = None  # that the prompt was said; by default, if any trial has its own
    threshold: float = 160.0  # nats by which other words may fit better than the prompt's
    word_penalty: float = 40.0  # keeps noises from being taken for words
    state_gain: float = 7.0  # `verify`: nats a frame by which free states may fit better
    learnt: bool = False  # check the phrase that each model enrolled with, and read no text
    wrong: str | None = None  # also try each trial with another prompt: random, or one_word

    def __post_init__(self) -> None:
        within("text.threshold", self.threshold, 0)
        within("text.word_penalty", self.word_penalty, 0, 1e4)
        within("text.state_gain", self.state_gain, 0)
        one_of("text.wrong", self.wrong, ("random", "one_word"))
        if self.learnt and self.wrong:
            raise InputError("text.wrong changes prompts, of which a pass-phrase has none")

    def checked(self, prompted: bool) -> bool:
        """Whether the check is on, given whether any trial has a prompt of its own."""
        return prompted or self.learnt if self.check is None else self.check


@dataclass(frozen=True)
class DecodingSettings:
    grammar: str = "digits"
    language_weight: float = 1.0
    insertion_penalty: float = 20.0  # nats for each word
    opw: float = 1.0  # the weight of the emissions
    beam: float = 250.0

    def __post_init__(self) -> None:
        within("the language weight", self.language_weight, 0, 1e4)
        within("the insertion penalty", self.insertion_penalty, -1e4, 1e4)
        within("the observation weight", self.opw, 1e-3, 1e3)
        within("the beam", self.beam, 1)


@dataclass(frozen=True)
class FusionSettings:
    members: tuple[Any, ...] = ("hmm_map", "gmm_ubm")  # each a system, or a group of settings
    rule: str = "sum"
    folds: int = 2  # of the background speakers, each left out in turn to make development trials
    elsewhere: bool = False  # also try each fold through one new channel, as a new site would
    quality: bool = False  # calibrate on length and noise too, with trials in many harsh channels

    def __post_init__(self) -> None:
        within("the number of fusion.members", len(self.members), 1)
        one_of("fusion.rule", self.rule, ("sum", "merit", "logistic"))
        within("fusion.folds", self.folds, 2)
