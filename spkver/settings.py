"""Every setting and its default. The command line's overrides name these fields."""

from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass, replace
from math import inf
from os import PathLike
from typing import Any, Self, get_args, get_origin

from spkver.errors import InputError

SYSTEMS = ("hmm_mllr", "hmm_map", "hmm_mllr_map", "hmm_baum_welch")
TRANSFORMS = ("full", "block", "diagonal", "bias")
PARAMETERS = ("means", "variances", "weights", "transitions")


def _one_of(name: str, value: Any, choices: tuple) -> None:
    if value not in choices:
        raise InputError(f"{name}={value}: choose from {', '.join(map(str, choices))}")


def _within(name: str, value: float | None, low: float, high: float = inf) -> None:
    if value is not None and not low <= value <= high:
        allowed = f"at least {low:g}" if high == inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name}={value}: must be {allowed}")


@dataclass(frozen=True)
class CorpusSettings:
    root: str | None = None  # a Kaldi-style data directory
    lexicon: str | None = None  # by default, lexicon.txt in the root


@dataclass(frozen=True)
class ProtocolSettings:
    dir: str | None = None
    allow_overlap: bool = False  # let evaluation speech into training, which flatters the result


@dataclass(frozen=True)
class FrontendSettings:
    sample_rate: int | None = None  # by default, the lowest among background and enrolment audio
    window_ms: float = 25.0
    shift_ms: float = 10.0
    remove_dc: bool = True
    preemphasis: float = 0.97
    filters: int | None = None  # by default, as many as the band holds at a fixed mel spacing
    low_hz: float = 20.0
    high_hz: float | None = None  # by default, half the sample rate
    power: bool = True  # filter the power spectrum, or else its magnitude
    cepstra: int = 19  # not counting the energy term
    energy: str = "c0"
    lifter: int = 22
    cmn: bool = True  # subtract each phrase's mean
    deltas: int = 2

    def __post_init__(self) -> None:
        _within("frontend.sample_rate", self.sample_rate, 2000, 384000)
        _within("frontend.window_ms", self.window_ms, 1, 1000)
        _within("frontend.shift_ms", self.shift_ms, 1, 1000)
        _within("frontend.preemphasis", self.preemphasis, 0, 1)
        _within("frontend.cepstra", self.cepstra, 1, 255)
        _within("frontend.filters", self.filters, self.cepstra + 1, 256)
        _within("frontend.low_hz", self.low_hz, 0)
        _one_of("frontend.energy", self.energy, ("c0", "log", "none"))
        _within("frontend.lifter", self.lifter, 0)
        _within("frontend.deltas", self.deltas, 0, 3)


@dataclass(frozen=True)
class ModelSettings:
    gaussians: int = 8  # per state
    frames_per_gaussian: float = 20.0  # a state grows no further than this allows
    variance_floor: float = 0.01  # as a share of the variance of all frames

    def __post_init__(self) -> None:
        _within("model.gaussians", self.gaussians, 1, 4096)
        _within("model.frames_per_gaussian", self.frames_per_gaussian, 1)
        _within("model.variance_floor", self.variance_floor, 1e-6, 1)


@dataclass(frozen=True)
class TrainingSettings:
    flat_start_iterations: int = 10  # with one Gaussian
    iterations: int = 4  # after each split
    beam: float = 30.0  # around the alignment made before each split; inf prunes nothing

    def __post_init__(self) -> None:
        _within("training.flat_start_iterations", self.flat_start_iterations, 1)
        _within("training.iterations", self.iterations, 1)
        _within("training.beam", self.beam, 0)


@dataclass(frozen=True)
class EnrollmentSettings:
    utterances: int | None = None  # the first so many of each model's list; by default, all

    def __post_init__(self) -> None:
        _within("enrollment.utterances", self.utterances, 1)


@dataclass(frozen=True)
class AdaptationSettings:
    passes: int = 1
    parameters: tuple[str, ...] | None = None  # by default, all for Baum-Welch and means for MAP
    tau: float = 20.0  # MAP: the background model's weight, in frames for each Gaussian
    classes: int = 2  # MLLR: leaves of the regression tree
    split_silence: bool = False  # the tree's first split parts silence from speech
    transform: str = "full"
    min_frames: float = 1000.0  # that a class needs for a full transform
    prior_frames: float = 0.0  # the background model's weight, in frames for each transform

    def __post_init__(self) -> None:
        _within("adaptation.passes", self.passes, 1)
        if self.parameters is not None:
            for name in self.parameters or ["[]"]:
                _one_of("adaptation.parameters", name, PARAMETERS)
        _within("adaptation.tau", self.tau, 1e-3, 1e9)
        _within("adaptation.classes", self.classes, 1, 256)
        _one_of("adaptation.transform", self.transform, TRANSFORMS)
        _within("adaptation.min_frames", self.min_frames, 1, 1e9)
        _within("adaptation.prior_frames", self.prior_frames, 0, 1e9)


@dataclass(frozen=True)
class ScoringSettings:
    beam: float = 30.0  # around the background model's best path: 0 reuses it, inf prunes nothing

    def __post_init__(self) -> None:
        _within("scoring.beam", self.beam, 0)


@dataclass(frozen=True)
class CacheSettings:
    dir: str | None = None  # where to keep background models; by default they are not kept


@dataclass(frozen=True)
class Settings:
    system: str = "hmm_mllr"
    out: str = "runs/latest"
    device: str = "auto"
    seed: int = 0
    corpus: CorpusSettings = CorpusSettings()
    protocol: ProtocolSettings = ProtocolSettings()
    cache: CacheSettings = CacheSettings()
    frontend: FrontendSettings = FrontendSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    enrollment: EnrollmentSettings = EnrollmentSettings()
    adaptation: AdaptationSettings = AdaptationSettings()
    scoring: ScoringSettings = ScoringSettings()

    def __post_init__(self) -> None:
        _one_of("system", self.system, SYSTEMS)
        _within("seed", self.seed, 0, 2**32)

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """With `changes`, nested or dotted: `{"model.gaussians": 40}`."""
        return _updated(self, changes, "")


def _updated(settings: Any, changes: Mapping[str, Any], prefix: str) -> Any:
    new: dict[str, Any] = {}
    for key, value in changes.items():
        name, _, rest = key.partition(".")
        kind = type(settings).__annotations__.get(name)
        if kind is None or (rest and not is_dataclass(kind)):
            raise InputError(f"{prefix}{key}: no such setting")
        if is_dataclass(kind) and (rest or isinstance(value, Mapping)):
            group = new.get(name, getattr(settings, name))
            new[name] = _updated(group, {rest: value} if rest else value, f"{prefix}{name}.")
        else:
            new[name] = _as(kind, value, prefix + name)
    return replace(settings, **new)


def _as(kind: Any, value: Any, name: str) -> Any:
    """The value in a field's own type."""
    if type(None) in get_args(kind):
        return None if value is None else _as(get_args(kind)[0], value, name)
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_as(get_args(kind)[0], item, name) for item in items)
    if kind is str and isinstance(value, int | PathLike):
        return str(value)
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    expected = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
    raise InputError(f"{name}={value}: expected {expected.get(kind, 'a group of settings')}")
