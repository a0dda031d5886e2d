"""A task on a device, with its cache: from names of utterances to phrases."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from spkver.batching import batch_size
from spkver.cache import Cache, stamp
from spkver.data.audio import Source, read_audio, sample_rate
from spkver.data.protocol import Models, utterances_of
from spkver.devices import choose_device
from spkver.errors import InputError
from spkver.frontend.derived import Derived
from spkver.frontend.extraction import Frontend, extract
from spkver.frontend.mfcc import Mfcc
from spkver.frontend.networks import Imported, Network, Pretrained, version
from spkver.frontend.padding import unpadded
from spkver.pipeline.features import FeatureStore
from spkver.pipeline.housekeeping import cache_folder
from spkver.pipeline.ready_made import ready_made_store
from spkver.pipeline.task import Task
from spkver.recognition.phrases import Phrases
from spkver.settings import FrontendSettings, Settings
from spkver.storage import digest

_UNUSED_RATE = 16000  # of a front-end that ready-made features stand in for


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
        self._modules: dict[str, Frontend] = {}
        self._stores: dict[Frontend, FeatureStore] = {}
        self.ready_made = ready_made_store(task, cache)

    @cached_property
    def lowest_rate(self) -> int:
        """Among the background and enrolment audio. Tests have no say."""
        if self.ready_made:
            return _UNUSED_RATE
        protocol, known = self.task.protocol, self.task.corpus.utterances
        names = [*protocol.background, *utterances_of(protocol.enroll)]
        paths = {known[name].source.path for name in names}
        return self.cache.fetch("rates", self, lambda: min(map(sample_rate, sorted(paths))))

    def frontend(self, settings: FrontendSettings) -> Mfcc:
        """The MFCCs alone. `Stages.frontend` adds what else the settings ask for."""
        return self._built(Mfcc, settings.plain, settings.sample_rate or self.lowest_rate)

    def network(self, settings: Settings) -> Network | None:
        """The network from outside that a single system's settings name."""
        own = settings.embedding if settings.system == "embedding" else settings.frontend
        if not own.module and not own.pretrained:
            return None
        if self.ready_made:
            raise InputError("a network needs audio, not corpus.features")
        rate = settings.frontend.sample_rate or self.lowest_rate
        if own.module:
            return self._built(Imported, own.module, own.options or {}, rate)
        return self._built(Pretrained, own.pretrained, own.layer, rate)

    def network_versions(self, settings: Settings) -> list[str]:
        """What results depend on beyond the settings: the code and weights that they name."""
        return [version(own) for own in map(self.network, settings.members()) if own]

    def phrases(
        self, frontend: Frontend | FrontendSettings, names: Sequence[str], asked: Sequence[str] = ()
    ) -> Phrases:
        """Each with the prompt that was `asked`, or by default its own text."""
        if isinstance(frontend, FrontendSettings):
            frontend = self.frontend(frontend)
        sources = [self.task.corpus.utterances[name].source for name in names]
        for part in frontend.parts if isinstance(frontend, Derived) else ():
            self._store(part).features(sources, self.stamps)
        features = self._store(frontend).features(sources, self.stamps)
        return Phrases(features, list(map(self.task.prompt, names, asked or [""] * len(names))))

    def enrolment(
        self, frontend: Frontend | FrontendSettings, models: Models
    ) -> tuple[Phrases, Tensor]:
        """The phrases of some models, and each one's model by number."""
        owners = [index for index, own in enumerate(models.values()) for _ in own]
        phrases = self.phrases(frontend, utterances_of(models))
        return phrases, torch.tensor(owners, device=self.cache.device)

    def _built(self, kind: type, *arguments: Any) -> Any:
        key = repr((kind, arguments))
        if key not in self._modules:
            self._modules[key] = kind(*arguments).to(self.cache.device)
        return self._modules[key]

    def _store(self, frontend: Frontend) -> FeatureStore:
        if self.ready_made and not isinstance(frontend, Derived):
            self._stores[frontend] = self.ready_made
        if frontend not in self._stores:
            compute = partial(self._computed, frontend)
            self._stores[frontend] = FeatureStore(self.cache, version(frontend), compute)
        return self._stores[frontend]

    @torch.no_grad()
    def _computed(self, frontend: Frontend, sources: Sequence[Source]) -> list[Tensor]:
        """A derived front-end starts from its parts' cached features: an encoder runs once."""
        if not isinstance(frontend, Derived):
            return extract(frontend, [read_audio(own) for own in sources], self.cache.device)
        parts = [self._stores[part].found(sources, self.stamps) for part in frontend.parts]
        return unpadded(*frontend.of_cached(parts))
