"""A task on a device, with its cache: from names of utterances to phrases."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from spkver.batching import batch_size
from spkver.cache import Cache, stamp
from spkver.data.audio import read_audio, sample_rate
from spkver.data.protocol import Models, utterances_of
from spkver.devices import choose_device
from spkver.errors import InputError
from spkver.frontend.extraction import extract
from spkver.frontend.mfcc import Mfcc
from spkver.pipeline.features import FeatureStore
from spkver.pipeline.housekeeping import cache_folder
from spkver.pipeline.ready_made import ready_made_store
from spkver.pipeline.task import Task
from spkver.recognition.phrases import Phrases
from spkver.settings import FrontendSettings, Settings
from spkver.storage import digest


@contextmanager
def workspace(settings: Settings, task: Task | None = None) -> Iterator["Workspace"]:
    """With `cache.dir=null`, a cache that lasts as long as the block."""
    device, task = choose_device(settings.device), task or Task.read(settings)
    with ExitStack() as stack, batch_size(settings.batch_size):
        folder = cache_folder(settings.cache.dir or stack.enter_context(TemporaryDirectory()))
        yield Workspace(task, Cache(folder, device, Path(settings.out)))


class Workspace:
    def __init__(self, task: Task, cache: Cache) -> None:
        self.task, self.cache = task, cache
        known = task.corpus.utterances
        try:
            self.stamps = {p: stamp(p) for p in {known[n].source.path: 0 for n in task.utterances}}
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        self.fingerprint = digest(task, repr(list(self.stamps.values())))
        self._stores: dict[str, FeatureStore] = {}
        self.ready_made = ready_made_store(task, cache)

    @cached_property
    def lowest_rate(self) -> int:
        """Among the background and enrolment audio. Tests have no say. 0 if there is no audio."""
        if self.ready_made:
            return 0
        protocol, known = self.task.protocol, self.task.corpus.utterances
        names = [*protocol.background, *utterances_of(protocol.enroll)]
        paths = {known[name].source.path for name in names}
        return self.cache.fetch("rates", self, lambda: min(map(sample_rate, sorted(paths))))

    def frontend(self, settings: FrontendSettings) -> Mfcc:
        return Mfcc(settings, settings.sample_rate or self.lowest_rate).to(self.cache.device)

    def phrases(
        self, settings: FrontendSettings, names: Sequence[str], asked: Sequence[str] = ()
    ) -> Phrases:
        """Each with the prompt that was `asked`, or by default its own text."""
        if not self.ready_made and repr(settings) not in self._stores:
            frontend, device = self.frontend(settings), self.cache.device
            self._stores[repr(settings)] = FeatureStore(
                self.cache,
                (settings, frontend.sample_rate),
                lambda sources: extract(frontend, [read_audio(own) for own in sources], device),
            )
        sources = [self.task.corpus.utterances[name].source for name in names]
        features = (self.ready_made or self._stores[repr(settings)]).features(sources, self.stamps)
        return Phrases(features, list(map(self.task.prompt, names, asked or [""] * len(names))))

    def enrolment(self, settings: FrontendSettings, models: Models) -> tuple[Phrases, Tensor]:
        """The phrases of some models, and each one's model by number."""
        owners = [index for index, own in enumerate(models.values()) for _ in own]
        phrases = self.phrases(settings, utterances_of(models))
        return phrases, torch.tensor(owners, device=self.cache.device)
