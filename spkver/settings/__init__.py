"""Every setting and its default. The command line's overrides name these fields."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from spkver.errors import InputError
from spkver.settings import best
from spkver.settings.changes import flattened, one_of, updated, within
from spkver.settings.frontend import EmbeddingSettings, FrontendSettings
from spkver.settings.inputs import (
    CohortSettings,
    CorpusSettings,
    EnrollmentSettings,
    LexiconSettings,
    ProtocolSettings,
)
from spkver.settings.methods import (
    AdaptationSettings,
    AugmentationSettings,
    FusionSettings,
    ModelSettings,
    ScoringSettings,
    TextSettings,
    TrainingSettings,
)

HMM_SYSTEMS = ("hmm_mllr", "hmm_map", "hmm_mllr_map", "hmm_baum_welch", "hmm_fmllr")
FUSED = ("fusion", "best")
SYSTEMS = (*HMM_SYSTEMS, "hmm_jfa", "gmm_ubm", "gmm_jfa", "dtw", "embedding", *FUSED)
NORMALIZATIONS = (
    *("none", "tnorm", "tnorm_phone", "tnorm_state", "phone_average", "state_average"),
    *("znorm", "snorm", "asnorm"),
)
METHOD = (
    "system",
    "normalization",
    "frontend",
    "model",
    "training",
    "augmentation",
    "adaptation",
    "scoring",
    "embedding",
)
"""The settings in which the members of a fusion may differ."""


@dataclass(frozen=True)
class CacheSettings:
    dir: str | None = "auto"  # the user's cache folder; null keeps nothing


@dataclass(frozen=True)
class Settings:
    system: str = "hmm_mllr"
    normalization: str | None = None  # by default none, but snorm for `best`
    calibrate: bool = False  # turn scores into log-likelihood ratios
    identify: bool = False  # also try every test against every model
    out: str = "runs/latest"
    device: str = "auto"
    seed: int = 0
    batch_size: int | None = None  # numbers in one step; by default 2**24, or 2**28 on a GPU
    corpus: CorpusSettings = CorpusSettings()
    background: CorpusSettings = CorpusSettings()  # another corpus to train on
    protocol: ProtocolSettings = ProtocolSettings()
    enrollment: EnrollmentSettings = EnrollmentSettings()
    cohort: CohortSettings = CohortSettings()
    lexicon: LexiconSettings = LexiconSettings()
    cache: CacheSettings = CacheSettings()
    frontend: FrontendSettings = FrontendSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    augmentation: AugmentationSettings = AugmentationSettings()
    adaptation: AdaptationSettings = AdaptationSettings()
    scoring: ScoringSettings = ScoringSettings()
    embedding: EmbeddingSettings = EmbeddingSettings()
    text: TextSettings = TextSettings()
    fusion: FusionSettings = FusionSettings()

    def __post_init__(self) -> None:
        one_of("system", self.system, SYSTEMS)
        one_of("normalization", self.normalization, NORMALIZATIONS)
        within("seed", self.seed, 0, 2**32)
        within("batch_size", self.batch_size, 1)
        if self.scored_by != "utterance" and self.system not in (*HMM_SYSTEMS, "fusion"):
            raise InputError(f"normalization={self.normalization} needs an HMM, not {self.system}")
        if self.system == "hmm_fmllr" and self.adaptation.passes > 1:
            raise InputError("adaptation.passes: hmm_fmllr makes one pass")
        if self.adaptation.variances != "none" and self.system not in ("hmm_mllr", "fusion"):
            raise InputError(f"adaptation.variances is for hmm_mllr, not {self.system}")

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """With `changes`, nested or dotted: `{"model.gaussians": 40}`."""
        return updated(self, changes)

    @property
    def gaussians(self) -> int:
        return self.model.gaussians or {"gmm_ubm": 256, "gmm_jfa": 64, "hmm_jfa": 4}.get(
            self.system, 8
        )

    @property
    def calibrated(self) -> bool:
        return self.calibrate or self.system == "best"

    @property
    def uses_cohort(self) -> bool:
        return "norm" in (self.normalization or "")

    @property
    def scored_by(self) -> str:
        """The unit that a score averages over."""
        parts = (self.normalization or "").split("_")
        return next((unit for unit in ("phone", "state") if unit in parts), "utterance")

    def members(self) -> list["Settings"]:
        """The single systems that make up this one."""
        if self.system in FUSED:
            return [self._member(changes) for changes in self.member_changes()]
        normalization = self.normalization or "none"
        return [self.updated({"model.gaussians": self.gaussians, "normalization": normalization})]

    def member_changes(self) -> list[dict[str, Any]]:
        """What each member sets for itself, by dotted name. It inherits the rest."""
        if self.system == "best":
            default = {} if self.normalization else {"normalization": "snorm"}
            return [flattened(member | default) for member in best.MEMBERS]
        members = self.fusion.members if self.system == "fusion" else [{}]
        return [flattened(own) if isinstance(own, Mapping) else {"system": own} for own in members]

    def listener(self) -> "Settings":
        """The system that checks what was said. It takes after this one, if that has HMMs."""
        own = Settings(seed=self.seed, training=self.training, cohort=self.cohort)
        if self.system in ("gmm_ubm", "gmm_jfa", "embedding"):
            own = own.updated({"frontend.sample_rate": self.frontend.sample_rate})
        else:
            own = replace(
                own, frontend=self.frontend, model=self.model, augmentation=self.augmentation
            )
        if own.frontend.two_streams:
            own = replace(own, frontend=own.frontend.plain)
        if own.frontend.cepstra is None and own.frontend == own.frontend.plain:
            own = own.updated({"frontend": {"cepstra": 12, "deltas": 2}})  # better for words
        close = {"tau": 3.0, "prior_frames": 100.0}  # to the speaker, as a verifier may not be
        return own.updated({"system": "hmm_mllr_map", "adaptation": close}).members()[0]

    def _member(self, changes: dict[str, Any]) -> "Settings":
        """What only an HMM can take, its size and normalisation by unit, passes only to HMMs."""
        if changes.get("system", "fusion") in FUSED:
            raise InputError(f"fusion.members: {changes} must name a single system")
        for key in changes:
            one_of("fusion.members may change", key.partition(".")[0], METHOD)
        base = self
        if changes["system"] not in HMM_SYSTEMS:
            whole = (self.normalization or "none").replace("_phone", "").replace("_state", "")
            normalization = "none" if whole.endswith("average") else whole
            base = replace(self, normalization=normalization).updated({"model.gaussians": None})
        return base.updated(changes).members()[0]
