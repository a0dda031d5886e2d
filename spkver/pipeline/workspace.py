"""A task on a device, with its cache: from names of utterances to phrases."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from spkver.batching import batch_size, budget, padded_batches
from spkver.cache import Cache, stamp
from spkver.data.audio import read_audio, sample_rate
from spkver.data.protocol import Models, leak_error, utterances_of
from spkver.data.source import Source
from spkver.devices import CPU, choose_device
from spkver.errors import InputError
from spkver.frontend.acoustics import acoustics
from spkver.frontend.derived import Derived
from spkver.frontend.extraction import Frontend, extract
from spkver.frontend.mfcc import Mfcc
from spkver.frontend.networks import Imported, Network, Pretrained, version
from spkver.frontend.padding import unpadded
from spkver.pipeline.copies import recoded_copies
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
        space = Workspace(task, Cache(folder, device, Path(settings.out)))
        if settings.background.root and not (settings.protocol.allow_overlap or space.ready_made):
            copies = space.cache.fetch("copies", space, partial(recoded_copies, task))
            if copies:
                raise leak_error("background.root holds evaluation utterances", copies)
        yield space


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
        self._device_lock = Lock()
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
        hearing = settings.frontend.sample_rate or self.lowest_rate, settings.frontend.pause_ms
        if own.module:
            return self._built(Imported, own.module, own.options or {}, *hearing)
        return self._built(Pretrained, own.pretrained, own.layer, *hearing)

    def network_versions(self, *systems: Settings) -> list[str]:
        """What single systems depend on beyond their settings: the code and weights they name."""
        return [version(own) for own in map(self.network, systems) if own]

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

    def acoustics(self, names: Sequence[str]) -> Tensor:
        """A row for each utterance, on the CPU, as `frontend.acoustics` gives it."""
        if self.ready_made:
            raise InputError("fusion.quality needs audio, not corpus.features")

        def compute(sources: Sequence[Source]) -> list[Tensor]:
            return [acoustics(*read_audio(source)[1:])[None] for source in sources]

        sources = [self.task.corpus.utterances[name].source for name in names]
        store = FeatureStore(self.cache, "acoustics", compute)
        return store.features(sources, self.stamps).read().cpu()

    def _built(self, kind: type, *arguments: Any) -> Any:
        key = repr((kind, arguments))
        if key not in self._modules:
            self._modules[key] = kind(*arguments).to(self.cache.device)
        return self._modules[key]

    def _store(self, frontend: Frontend) -> FeatureStore:
        if self.ready_made and not isinstance(frontend, Derived):
            self._stores[frontend] = self.ready_made
        if frontend not in self._stores:
            maker, device = frontend, self.cache.device
            if isinstance(frontend, Mfcc):  # mostly reading audio, which worker processes share out
                maker, device = Mfcc(frontend.settings, frontend.sample_rate), CPU
            compute = self._combined if isinstance(frontend, Derived) else self._extracted
            self._stores[frontend] = FeatureStore(
                self.cache, version(frontend), partial(compute, maker, device), device
            )
        return self._stores[frontend]

    def _extracted(
        self, frontend: Frontend, device: torch.device, sources: Sequence[Source]
    ) -> list[Tensor]:
        recordings = [read_audio(source) for source in sources]
        with self._turn_on(device):
            return extract(frontend, recordings, device, keep_on=CPU)

    @torch.no_grad()
    def _combined(
        self, frontend: Derived, device: torch.device, sources: Sequence[Source]
    ) -> list[Tensor]:
        """A derived front-end starts from its parts' cached features: an encoder runs once."""
        parts = [self._stores[part].found(sources, self.stamps) for part in frontend.parts]
        width = sum(part.dim for part in parts)
        shapes = [(length, width) for length in parts[0].lengths.tolist()]
        done: dict[int, Tensor] = {}
        with self._turn_on(device):
            for batch in padded_batches(shapes, budget(device)):
                features, lengths = frontend.of_cached([part.select(batch) for part in parts])
                done.update(zip(batch, unpadded(features.cpu(), lengths), strict=True))
        return [done[index] for index in range(len(sources))]

    def _turn_on(self, device: torch.device) -> AbstractContextManager:
        """Workers use a GPU one at a time, so that its memory budget holds."""
        return nullcontext() if device == CPU else self._device_lock
