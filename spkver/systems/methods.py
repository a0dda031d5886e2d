"""From settings to the parts that they ask for."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from spkver.errors import InputError
from spkver.normalization import Normalization
from spkver.settings import Settings
from spkver.settings.changes import flattened, value_of
from spkver.settings.parts import Reading, Recipe, built
from spkver.settings.presets import imported
from spkver.systems.base import System
from spkver.systems.fusion import FusionSystem
from spkver.systems.streams import TwoStreamSystem
from spkver.systems.trainers import HmmTrainer

_USUAL = "usual"  # in a system's recipe: settings that hold unless the user has changed them
_DEFAULTS = Settings()
_FOR_PASSPHRASES = {"pause_ms": 150.0, "mean_of": "speech", "cepstra": 12, "deltas": 2}


@dataclass(frozen=True)
class Method:
    """A single system and its normalisation, not yet trained."""

    settings: Settings
    system: System
    normalization: Normalization
    recipes: tuple[Recipe, Recipe]  # of those two, with every option written out
    reading: Reading

    @classmethod
    def of(cls, settings: Settings) -> "Method":
        reading = Reading(settings := with_usual(settings))
        recipes = _completed(reading, "system"), _completed(reading, "normalization")
        system, normalization = assembled(*recipes)
        if (frontend := settings.frontend).two_streams and not system.embedder:
            if not system.follows_alignments:
                raise InputError(f"frontend.mfccs={frontend.mfccs} is not for {settings.system}")
            trainer = getattr(system, "trainer", HmmTrainer())
            system = TwoStreamSystem(
                system, trainer, frontend.dimensions, frontend.mfccs == "score"
            )
        resolved = {"normalization": settings.normalization or "none", "recipes": settings.recipes}
        if "model.gaussians" in reading.taken:
            resolved["model.gaussians"] = reading.values["model.gaussians"]
        return cls(settings.updated(resolved), system, normalization, recipes, reading)


class Design(NamedTuple):
    """What some settings ask for: one method, or the members of a fusion."""

    settings: Settings  # with the usual values filled in
    methods: list[Method]
    changes: list[dict[str, Any]]  # what each method sets for itself, or cannot inherit
    taken: set[str] | None  # the settings that a fusion's recipe reads; None for a single system

    @classmethod
    def of(cls, settings: Settings) -> "Design":
        if not issubclass(_kind(settings), FusionSystem):
            method = Method.of(settings)
            return cls(method.settings, [method], [{}], None)
        reading = Reading(settings := with_usual(settings))
        changes = built(_completed(reading, "system")).changes()
        return cls(settings, [_member(settings, c) for c in changes], changes, reading.taken)

    def text_checker(self) -> Method:
        """The HMMs that check what was said. They take after a system that has any.

        For pass-phrases it is a UBM.
        """
        settings, checker = self.settings, Settings("text_check", seed=self.settings.seed)
        checker = replace(checker, training=settings.training, config_dir=settings.config_dir)
        if settings.text.learnt:
            checker = checker.updated({"system": "gmm_ubm", "frontend": _FOR_PASSPHRASES})
            checker = checker.updated({"frontend.sample_rate": settings.frontend.sample_rate})
        elif self.taken is not None or self.methods[0].system.aligns:
            groups = ("frontend", "model", "augmentation")
            checker = replace(checker, **{group: getattr(settings, group) for group in groups})
        else:
            checker = checker.updated({"frontend.sample_rate": settings.frontend.sample_rate})
        if checker.frontend.two_streams or checker.frontend.train:
            checker = replace(checker, frontend=checker.frontend.plain)
        if checker.frontend.cepstra is None and checker.frontend == checker.frontend.plain:
            checker = checker.updated(
                {"frontend": {"cepstra": 12, "deltas": 2}}
            )  # better for words
        return Method.of(checker)


def assembled(system_recipe: Recipe, normalization_recipe: Recipe) -> tuple[System, Normalization]:
    """From completed recipes."""
    system, normalization = built(system_recipe), built(normalization_recipe)
    for part, base in ((system, System), (normalization, Normalization)):
        if not isinstance(part, base):
            name = f"{base.__module__.removesuffix('.base')}.{base.__name__}"
            raise InputError(f"{type(part).__name__} is no subclass of {name}")
    if normalization.by != "utterance":
        system = (type(system) if system.scores_by_unit else System).by_unit(
            system, normalization.by
        )
    return system, normalization


def usual_settings(settings: Settings) -> dict[str, Any]:
    """Those that the system's recipe gives defaults of its own."""
    return flattened(settings.recipe("system").get(_USUAL) or {})


def with_usual(settings: Settings) -> Settings:
    usual = usual_settings(settings)
    _DEFAULTS.updated({"config_dir": settings.config_dir, **usual})  # which names any fault
    unchanged = [name for name in usual if value_of(settings, name) == value_of(_DEFAULTS, name)]
    return settings.updated({name: usual[name] for name in unchanged})


def _kind(settings: Settings) -> type:
    if "_target_" not in (recipe := settings.recipe("system")):
        raise InputError(f"system={settings.system}: its recipe names no _target_")
    kind = imported(recipe["_target_"], settings.config_dir)
    return kind if isinstance(kind, type) else object


def _completed(reading: Reading, group: str) -> Recipe:
    recipe = reading.settings.recipe(group)
    return reading.completed({key: value for key, value in recipe.items() if key != _USUAL})


def _member(whole: Settings, changes: dict[str, Any]) -> Method:
    """What only an HMM can take, its size and normalisation by unit, passes only to HMMs."""
    kind = _kind(whole.updated({"system": changes["system"]}))
    if issubclass(kind, FusionSystem):
        raise InputError(f"fusion.members: {changes} must name a single system")
    if not getattr(kind, "scores_by_unit", False):
        whole = whole.updated({"model.gaussians": None})
        if whole.recipe("normalization").get("by", "utterance") != "utterance":
            whole = whole.updated({"normalization.by": "utterance"})
    return Method.of(whole.updated(changes))
