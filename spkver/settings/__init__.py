"""Every setting and its default. The command line's overrides name these fields."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any, Self

from spkver.settings.changes import updated, within
from spkver.settings.frontend import EmbeddingSettings, EpisodeSettings, FrontendSettings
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
from spkver.settings.presets import PART_GROUPS, edited, file_of, frontend_changes, preset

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

_EDITS = tuple(f"{group}." for group in PART_GROUPS)


@dataclass(frozen=True)
class CacheSettings:
    dir: str | None = "auto"  # the user's cache folder; null keeps nothing
    max_gb: float | None = None  # by default 1 in the user's cache folder, and else no limit

    def __post_init__(self) -> None:
        within("cache.max_gb", self.max_gb, 0)

    @property
    def limit(self) -> float:
        """In bytes."""
        usual = 1.0 if self.dir == "auto" else inf
        return 1e9 * (usual if self.max_gb is None else self.max_gb)


@dataclass(frozen=True)
class Settings:
    system: str = "hmm_mllr"  # a recipe in conf/system, or the import path of a class
    normalization: str | None = None  # likewise; by default the system's usual one, or none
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
    logger: str | None = None  # for each run's settings and metrics: a recipe, such as mlflow
    episodes: EpisodeSettings = EpisodeSettings()  # these and the next are for frontend.train
    loss: str = "softmax"
    optimizer: str = "adamw"
    scheduler: str = "none"
    callbacks: str = "none"
    trainer: str = "default"
    config_dir: str | None = None  # the user's own recipes and presets, laid out as conf/ is
    recipes: dict | None = None  # by group, a recipe that differs from its file

    def __post_init__(self) -> None:
        within("seed", self.seed, 0, 2**32)
        within("batch_size", self.batch_size, 1)
        for group in PART_GROUPS:
            if group not in (self.recipes or ()):
                file_of(group, getattr(self, group) or "none", self.config_dir)

    def recipe(self, group: str) -> dict[str, Any]:
        """Of a part, such as the system: its `_target_`, and its options."""
        if self.recipes and group in self.recipes:
            return self.recipes[group]
        return preset(group, getattr(self, group) or "none", self.config_dir)[group]

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """With `changes`, nested or dotted: `{"model.gaussians": 40}`.

        A part such as `system` takes a name or a whole recipe, and `system.KEY` edits one.
        """
        plain = frontend_changes(changes, changes.get("config_dir", self.config_dir))
        edits = {key: plain.pop(key) for key in changes if key.startswith(_EDITS)}
        recipes = {g: recipe for g, recipe in (self.recipes or {}).items() if g not in plain}
        for group in PART_GROUPS:
            if isinstance(recipe := plain.get(group), Mapping):
                recipes[group], plain[group] = dict(recipe), recipe.get("_target_", group)
        settings = updated(self, {"recipes": recipes or None, **plain})
        for key, value in edits.items():
            group, _, path = key.partition(".")
            recipe = edited(settings.recipe(group), path, value)
            settings = replace(settings, recipes={**(settings.recipes or {}), group: recipe})
        return settings
