"""`frontend.train`: a module or an encoder, trained end to end on background speech."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from spkver.cache import active_cache, cached
from spkver.data.audio import read_audio
from spkver.data.source import Source
from spkver.devices import CPU
from spkver.errors import InputError
from spkver.frontend.extraction import resampled
from spkver.frontend.features import Features
from spkver.frontend.networks import External, repeatable
from spkver.frontend.padding import Padded, padded
from spkver.frontend.silence import audible
from spkver.journal import log_folder, timed
from spkver.pipeline.task import Task
from spkver.pipeline.workspace import Workspace, workspace
from spkver.recognition.alignment import frame_pdfs
from spkver.recognition.phrases import Phrases
from spkver.recognition.prealigned import PrealignedPhrases
from spkver.settings import Settings
from spkver.settings.parts import Reading, built, targets
from spkver.settings.presets import TRAINING_GROUPS, imported
from spkver.systems import HmmTrainer

if TYPE_CHECKING:
    from spkver.training.episodes import Episodes


def episodes_of(settings: Settings) -> "Episodes":
    """Of a protocol's background, or of a whole corpus, to train `EndToEnd` on by yourself.

    Waveforms come at `frontend.sample_rate`: by default the corpus's lowest.
    """
    with workspace(settings, Task.read(settings, evaluating=False)) as space:
        return _episodes(space, space.task.protocol.background, settings)


def tuned(
    space: Workspace, names: Sequence[str], settings: Settings, network: External
) -> External:
    """A trained copy of the network."""
    weights, network = _weights(Tuning(space, names, settings, network)), deepcopy(network)
    network.load_state_dict(weights)
    return network


def tuning_options(settings: Settings) -> tuple:
    """All that the result depends on beyond the speech and the network."""
    recipes = {
        group: Reading(settings).completed(settings.recipe(group)) for group in TRAINING_GROUPS
    }
    classes = [imported(name) for name in targets(recipes)]
    return recipes, classes, settings.episodes, settings.frontend, aligner_of(settings)


def aligner_of(settings: Settings) -> HmmTrainer:
    """Of the HMM that labels frames for a front-end: of the usual size, whatever the system."""
    return HmmTrainer(**vars(settings.training), seed=settings.seed)


@dataclass(frozen=True)
class Tuning:
    space: Workspace
    names: Sequence[str]
    settings: Settings
    network: External

    @property
    def fingerprint(self) -> object:
        background = self.space.speech(self.space.frontend(self.settings.frontend), self.names)
        return background, tuning_options(self.settings), self.network


@cached("frontends")
def _weights(tuning: Tuning) -> dict[str, Tensor]:
    with timed("import"):  # Lightning takes seconds
        from spkver.training.end_to_end import EndToEnd, best_weights
        from spkver.training.loggers import logger_of

    settings, cache, folder = tuning.settings, active_cache(), log_folder()
    assert cache and folder
    epochs = settings.recipe("trainer").get("max_epochs")
    if not isinstance(epochs, int) or epochs < 1:
        raise InputError(f"trainer.max_epochs={epochs}: must be at least 1")
    of_any_length = replace(tuning, settings=settings.updated({"trainer.max_epochs": 1}))
    checkpoints = folder / "checkpoints" / cache.key(of_any_length, EndToEnd)[:12]
    data = _episodes(tuning.space, tuning.names, settings)
    with repeatable(settings.seed):
        parts: dict[str, Any] = built(tuning_options(settings)[0])
    network = deepcopy(tuning.network).unfrozen(settings.frontend.train_layers)
    module = EndToEnd(
        network, parts["loss"], parts["optimizer"], parts["scheduler"], settings.frontend.cmn
    )
    logger = logger_of(settings) or settings.training.logger
    options = parts["trainer"] | {"callbacks": list(parts["callbacks"].values())}
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        return best_weights(module, data, tuning.space.device, checkpoints, logger, **options)


def _episodes(space: Workspace, names: Sequence[str], settings: Settings) -> "Episodes":
    from spkver.training.episodes import Episodes, by_speaker

    mfcc = space.frontend(settings.frontend)
    speech = space.speech(mfcc, names)
    aligner = aligner_of(settings).train(speech)
    groups = by_speaker(speech.speakers, frame_pdfs(aligner.model, aligner.units, speech.phrases))
    in_memory = Phrases(Features.of(speech.phrases.to(CPU).features.each()), speech.phrases.prompts)
    phrases = PrealignedPhrases(in_memory.features, in_memory.prompts, aligner, in_memory.features)
    sources = [space.task.corpus.utterances[name].source for name in names]
    waveforms = _Waveforms(sources, mfcc.sample_rate, mfcc.pause_ms)
    return Episodes(waveforms, phrases.to(CPU), groups, settings.episodes, settings.seed)


@dataclass(frozen=True)
class _Waveforms:
    """As a front-end gets them, read when they are wanted."""

    sources: list[Source]
    rate: int
    pause_ms: float | None

    def __call__(self, members: Sequence[int]) -> Padded:
        rows = []
        for _, samples, rate in (read_audio(self.sources[member]) for member in members):
            kept = torch.from_numpy(audible(samples, rate, self.pause_ms))
            rows.append(resampled(kept[None], torch.tensor([len(kept)]), rate, self.rate)[0][0])
        return padded(rows)
