"""Background models, each grown from the largest smaller one that the cache holds."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import torch

from spkver.cache import Cache, locked, mark_used
from spkver.errors import InputError
from spkver.estimation.growth import merged, sizes_up_to
from spkver.estimation.tying import tie_states
from spkver.estimation.updates import variance_floor
from spkver.language.lexicon import Lexicon
from spkver.language.units import OneState, Phones
from spkver.language.word_units import HalfDigits, Words
from spkver.models.background import Background
from spkver.recognition.phrases import Phrases
from spkver.settings import Settings


def train_hmm(phrases: Phrases, lexicon: Lexicon, settings: Settings, cache: Cache) -> Background:
    """Monophones from a flat start, and all other units from those."""
    start, kind = Background(None, Phones.of(lexicon), []), settings.model.units
    if kind != "phones":
        small = grow(phrases, start, settings.updated({"model.gaussians": 1}), cache)
        inputs = (phrases, small, replace(settings.model, gaussians=None))
        start = cache.fetch("background", inputs, lambda: _recast(small, phrases, settings))
    return grow(phrases, start, settings, cache)


def _recast(monophones: Background, phrases: Phrases, settings: Settings) -> Background:
    """The settings' units, each state a copy of a monophone's."""
    (model, phones, _), options = monophones, settings.model
    if options.units == "triphones":
        floor = variance_floor(model, options.variance_floor)
        return Background(
            *tie_states(model, cast(Phones, phones), phrases, options.tied_states, floor), []
        )
    vocabulary = tuple(sorted({word for prompt in phrases.prompts for word in prompt}))
    units = (Words if options.units == "words" else HalfDigits)(phones.lexicon, vocabulary)
    return Background(
        model.of_pdfs(torch.tensor(units.nearest(phones), device=phrases.device)), units, []
    )


def train_ubm(
    phrases: Phrases, lexicon: Lexicon, genders: list[str | None], settings: Settings, cache: Cache
) -> Background:
    """A mixture of all frames, or one merged from a half for each of the phrases' `genders`."""
    start = Background(None, OneState(lexicon), [])
    settings = settings.updated({"training.flat_start_iterations": 1})
    if not settings.model.by_gender:
        return _mixture(phrases, start, settings, cache)
    if set(genders) != {"f", "m"} or settings.gaussians < 2:
        raise InputError("model.by_gender needs 2 Gaussians, both genders, and every speaker's")
    halves = []
    for extra, gender in enumerate("fm"):
        own = phrases.select([i for i, known in enumerate(genders) if known == gender])
        size = {"model.gaussians": (settings.gaussians + extra) // 2}
        halves.append(_mixture(own, start, settings.updated(size), cache))
    return halves[1]._replace(model=merged([half.model for half in halves]))


def _mixture(phrases: Phrases, start: Background, settings: Settings, cache: Cache) -> Background:
    """It converges slowly, and gains little from the sizes on the way: they get one pass each."""
    if settings.gaussians > 1:
        half = {"model.gaussians": (settings.gaussians + 1) // 2, "training.iterations": 1}
        start = grow(phrases, start, settings.updated(half), cache)
        settings = settings.updated({"training.iterations": 7 * settings.training.iterations // 2})
    return grow(phrases, start, settings, cache)


def grow(phrases: Phrases, start: Background, settings: Settings, cache: Cache) -> Background:
    """Baum-Welch, splitting up to the settings' size. Every size on the way is cached."""
    if not phrases.features.lengths.any():
        raise InputError("every background utterance is silent")
    if cache.folder is None:
        with TemporaryDirectory() as folder:
            return grow(phrases, start, settings, Cache(Path(folder), phrases.device))
    model, training = settings.model, replace(settings.training, devices=1, logger=None)
    recipe = (
        phrases,
        start,
        model.frames_per_gaussian,
        model.variance_floor,
        training,
        settings.seed,
    )
    paths = {
        size: cache.path("background", (recipe, size)) for size in sizes_up_to(settings.gaussians)
    }
    if done := cache.read(paths[settings.gaussians]):
        mark_used(paths[settings.gaussians])
        return done
    with locked(cache.path("background", recipe)):
        start = [start, *takewhile(bool, map(cache.read, paths.values()))][-1]
        if not start.history or start.history[-1].gaussians < settings.gaussians:
            with cache.timed("import"):  # Lightning takes seconds
                from spkver.training.baum_welch import BaumWelch
                from spkver.training.trainer import fit
            module = BaumWelch(phrases, start, settings, paths)
            fit(module, len(module.schedule), phrases.device, settings.training, cache.logs)
        return cache.read(paths[settings.gaussians])
