"""Background models, each grown from the largest smaller one that the cache holds."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Protocol, cast

import torch

from spkver import serialization
from spkver.cache import active_cache, cached, locked
from spkver.errors import InputError
from spkver.estimation.baum_welch import Growth, Schedule
from spkver.estimation.growth import merged, sizes_up_to
from spkver.estimation.iterative import Iterative
from spkver.estimation.tying import tie_states
from spkver.estimation.updates import variance_floor
from spkver.journal import timed
from spkver.language.lexicon import Lexicon
from spkver.language.units import OneState, Phones
from spkver.language.word_units import HalfDigits, Words
from spkver.models.background import Background
from spkver.recognition.phrases import Phrases
from spkver.settings.parts import setting
from spkver.systems.base import Speech


class Trainer(Protocol):
    """It gives a system its background model."""

    def train(self, speech: Speech) -> Background: ...


@dataclass(frozen=True)
class _GrowingTrainer:
    gaussians: int = setting("model.gaussians", 8)
    frames_per_gaussian: float = setting("model.frames_per_gaussian")
    variance_floor: float = setting("model.variance_floor")
    iterations: int = setting("training.iterations")
    seed: int = setting("seed")
    devices: int = setting("training.devices", compare=False)
    nodes: int = setting("training.nodes", compare=False)
    logger: str | None = setting("training.logger", compare=False)

    def run(self, algorithm: Iterative, device: torch.device) -> Background:
        with timed("import"):  # Lightning takes seconds
            from spkver.training.iterations import iterate
        return iterate(algorithm, device, self.devices, self.logger, self.nodes)

    def grown(self, phrases: Phrases, start: Background, schedule: Schedule) -> Background:
        """By Baum-Welch, up to this size. Every size on the way is cached."""
        if not phrases.features.lengths.any():
            raise InputError("every background utterance is silent")
        if not (cache := active_cache()):
            return self.run(Growth(phrases, [start], self.gaussians, schedule), phrases.device)
        key = cache.key(Growth, _GrowingTrainer, phrases, start, schedule)
        paths = {size: cache.path("background", key, size) for size in sizes_up_to(self.gaussians)}
        if done := cache.read(paths[self.gaussians]):
            return done
        with locked(cache.path("background", key)):
            steps = [start, *takewhile(bool, map(cache.read, paths.values()))]
            growth = Growth(phrases, steps, self.gaussians, schedule, partial(_keep, paths))
            return self.run(growth, phrases.device) if growth.iterations else steps[-1]


@dataclass(frozen=True)
class HmmTrainer(_GrowingTrainer):
    """Monophones from a flat start, and all other units from those."""

    units: str = setting("model.units")
    tied_states: int = setting("model.tied_states")
    flat_start_iterations: int = setting("training.flat_start_iterations")
    beam: float = setting("training.beam")

    def train(self, speech: Speech) -> Background:
        phrases, start = speech.phrases, Background(None, Phones.of(speech.lexicon), [])
        schedule = Schedule(*(getattr(self, name) for name in Schedule._fields))
        if self.units != "phones":
            monophones = replace(self, gaussians=1).grown(phrases, start, schedule)
            start = _recast(monophones, phrases, self.units, self.tied_states, self.variance_floor)
        return self.grown(phrases, start, schedule)


@dataclass(frozen=True)
class GmmTrainer(_GrowingTrainer):
    """A mixture of all frames, or one merged from a half for each gender."""

    gaussians: int = setting("model.gaussians", 256)
    by_gender: bool = setting("model.by_gender")

    def train(self, speech: Speech) -> Background:
        if not self.by_gender:
            return self.mixture(speech.phrases, speech.lexicon)
        if set(speech.genders) != {"f", "m"} or self.gaussians < 2:
            raise InputError("model.by_gender needs 2 Gaussians, both genders, and every speaker's")
        halves = []
        for extra, gender in enumerate("fm"):
            half = speech.select([i for i, known in enumerate(speech.genders) if known == gender])
            trainer = replace(self, gaussians=(self.gaussians + extra) // 2)
            halves.append(trainer.mixture(half.phrases, half.lexicon))
        return halves[1]._replace(model=merged([half.model for half in halves]))

    def mixture(self, phrases: Phrases, lexicon: Lexicon) -> Background:
        """It converges slowly, and gains little from the sizes on the way: they get one pass."""
        start, iterations = Background(None, OneState(lexicon), []), self.iterations
        schedule = Schedule(1, 1, 0.0, self.frames_per_gaussian, self.variance_floor, self.seed)
        if self.gaussians > 1:
            start = replace(self, gaussians=(self.gaussians + 1) // 2).grown(
                phrases, start, schedule
            )
            iterations = 7 * iterations // 2
        return self.grown(phrases, start, schedule._replace(iterations=iterations))


def _keep(paths: dict[int, Path], size: int, background: Background) -> None:
    serialization.save(paths[size], background)


@cached("background")
def _recast(
    monophones: Background, phrases: Phrases, kind: str, tied_states: int, floor_share: float
) -> Background:
    """Units of another kind, each state a copy of a monophone's."""
    model, phones = monophones.model, cast(Phones, monophones.units)
    if kind == "triphones":
        floor = variance_floor(model, floor_share)
        return Background(*tie_states(model, phones, phrases, tied_states, floor), [])
    vocabulary = tuple(sorted({word for prompt in phrases.prompts for word in prompt}))
    units = (Words if kind == "words" else HalfDigits)(phones.lexicon, vocabulary)
    pdfs = torch.tensor(units.nearest(phones), device=phrases.device)
    return Background(model.of_pdfs(pdfs), units, [])
