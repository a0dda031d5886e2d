"""A task on a device, with its cache: from names of utterances to phrases."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import numpy as np
import torch
from torch import Tensor, nn

from spkver.batching import batch_size, budget, padded_batches
from spkver.cache import Cache, caching, stamp
from spkver.data.audio import Recording, lowest_rate, read_audio
from spkver.data.protocol import Models, Trial, leak_error, utterances_of
from spkver.data.source import Source
from spkver.devices import CPU, choose_device
from spkver.errors import InputError
from spkver.frontend.acoustics import acoustics
from spkver.frontend.derived import Derived
from spkver.frontend.extraction import Frontend, extract
from spkver.frontend.mfcc import Mfcc
from spkver.frontend.networks import External, Imported, Pretrained
from spkver.frontend.padding import unpadded
from spkver.journal import journal
from spkver.pipeline.copies import recoded_copies
from spkver.pipeline.features import FeatureCache, fill
from spkver.pipeline.housekeeping import cache_folder, in_use
from spkver.pipeline.ready_made import ready_made_cache
from spkver.pipeline.task import Task
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials
from spkver.serialization import digest
from spkver.settings import FrontendSettings, Settings
from spkver.settings.presets import imported
from spkver.systems import Speech
from spkver.systems.methods import Method

_UNUSED_RATE = 16000  # of a front-end that ready-made features stand in for


@contextmanager
def workspace(settings: Settings, task: Task | None = None) -> Iterator["Workspace"]:
    """With `cache.dir=null`, a cache that lasts as long as the block."""
    device, task = choose_device(settings.device), task or Task.read(settings)
    with ExitStack() as stack, batch_size(settings.batch_size), journal(Path(settings.out), device):
        cache = Cache(
            cache_folder(settings.cache.dir or stack.enter_context(TemporaryDirectory())), device
        )
        stack.enter_context(in_use(cache.folder, settings.cache.limit))
        stack.enter_context(caching(cache))
        space = Workspace(task, cache)
        apart = settings.background.root and not (
            settings.protocol.allow_overlap or space.ready_made
        )
        if apart and (copies := cache.fetch("copies", _copies, space)):
            raise leak_error("background.root holds evaluation utterances", copies)
        yield space


class Workspace:
    def __init__(self, task: Task, cache: Cache) -> None:
        self.task, self.cache, self.device = task, cache, cache.device
        known = task.corpus.utterances
        try:
            self.stamps = {p: stamp(p) for p in {known[n].source.path: 0 for n in task.utterances}}
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        self._digest = digest(task.fingerprint, repr(list(self.stamps.values())))
        self._modules: dict[str, Frontend] = {}
        self._features: dict[Frontend, FeatureCache] = {}
        self._device_lock = Lock()
        self.ready_made = ready_made_cache(task, cache)

    @property
    def fingerprint(self) -> object:
        return self._digest

    @cached_property
    def lowest_rate(self) -> int:
        """Among the background and enrolment audio. Tests have no say."""
        return _UNUSED_RATE if self.ready_made else self.cache.fetch("rates", _lowest_rate, self)

    def frontend(self, settings: FrontendSettings) -> Mfcc:
        """The MFCCs alone. `Stages.frontend` adds what else the settings ask for."""
        return self._built(Mfcc, settings.plain, settings.sample_rate or self.lowest_rate)

    def network(self, method: Method) -> External | None:
        """The network from outside that a method names."""
        frontend = method.settings.frontend
        source = method.system.embedder or frontend
        if not source.module and not source.pretrained:
            return None
        if self.ready_made:
            raise InputError("a network needs audio, not corpus.features")
        audio = frontend.sample_rate or self.lowest_rate, frontend.pause_ms
        if source.module:
            imported(source.module, method.settings.config_dir)
            return self._built(Imported, source.module, source.options or {}, *audio)
        if (source.pretrained or "").endswith(".pt2"):
            return self._built(
                Imported, "spkver.frontend.Exported", {"path": source.pretrained}, *audio
            )
        return self._built(Pretrained, source.pretrained, source.layer, *audio)

    def phrases(
        self, frontend: Frontend | FrontendSettings, names: Sequence[str], asked: Sequence[str] = ()
    ) -> Phrases:
        """Each with the prompt that was `asked`, or by default its own text."""
        if isinstance(frontend, FrontendSettings):
            frontend = self.frontend(frontend)
        sources = [self.task.corpus.utterances[name].source for name in names]
        for part in frontend.parts if isinstance(frontend, Derived) else ():
            self._features_of(part).features(sources, self.stamps)
        features = self._features_of(frontend).features(sources, self.stamps)
        return Phrases(features, list(map(self.task.prompt, names, asked or [""] * len(names))))

    def prefetch(
        self, wanted: Iterable[tuple[Mfcc, Sequence[str]]], meanwhile: Callable | None = None
    ) -> None:
        """Cache some utterances' features under each front-end, from one reading of the audio.

        A GPU may do the work of `meanwhile` then; on the CPU, the workers have every core.
        """
        sources, known = defaultdict[FeatureCache, list](list), self.task.corpus.utterances
        for frontend, names in wanted:
            sources[self._features_of(frontend)] += [known[name].source for name in names]
        fill(sources, self.stamps, None if self.device == CPU else meanwhile)

    def speech(self, frontend: Frontend, names: Sequence[str]) -> Speech:
        corpus = self.task.corpus
        speakers = [corpus.utterances[name].speaker for name in names]
        genders = [corpus.genders.get(speaker) for speaker in speakers]
        return Speech(self.phrases(frontend, names), self.task.lexicon, speakers, genders)

    def enrolment(
        self, frontend: Frontend | FrontendSettings, models: Models
    ) -> tuple[Phrases, Tensor]:
        """The phrases of some models, and each one's model by number."""
        owners = [index for index, names in enumerate(models.values()) for _ in names]
        phrases = self.phrases(frontend, utterances_of(models))
        return phrases, torch.tensor(owners, device=self.device)

    def tests(
        self, frontend: Frontend, models: Models, trials: list[Trial]
    ) -> tuple[Phrases, Trials]:
        """Each test phrase once, and the trials as indices."""
        tests = {key: i for i, key in enumerate(sorted({(t.utterance, t.prompt) for t in trials}))}
        number = {model: index for index, model in enumerate(models)}
        phrases = self.phrases(frontend, *zip(*tests, strict=True))
        columns = [number[t.model] for t in trials], [tests[t.utterance, t.prompt] for t in trials]
        return phrases, Trials(*torch.from_numpy(np.array(columns)).to(self.device))

    def acoustics(self, names: Sequence[str]) -> Tensor:
        """A row for each utterance, on the CPU, as `frontend.acoustics` gives it."""
        if self.ready_made:
            raise InputError("fusion.quality needs audio, not corpus.features")
        sources = [self.task.corpus.utterances[name].source for name in names]
        features = FeatureCache(self.cache, _acoustics, _acoustics).features(sources, self.stamps)
        return features.read().cpu()

    def _built[Module: nn.Module](self, kind: type[Module], *arguments: object) -> Module:
        key = repr((kind, arguments))
        if key not in self._modules:
            self._modules[key] = kind(*arguments).to(self.device)
        return self._modules[key]

    def _features_of(self, frontend: Frontend) -> FeatureCache:
        if self.ready_made and not isinstance(frontend, Derived):
            self._features[frontend] = self.ready_made
        if frontend not in self._features:
            maker, device = frontend, self.device
            if isinstance(frontend, Mfcc):  # mostly reading audio, which worker processes share out
                maker, device = Mfcc(frontend.settings, frontend.sample_rate), CPU
            of_cache = partial(FeatureCache, self.cache, (frontend, read_audio, extract))
            self._features[frontend] = (
                of_cache(partial(self._combined, maker, device), device)
                if isinstance(frontend, Derived)
                else of_cache(partial(self._extracted, maker, device), device, read_audio)
            )
        return self._features[frontend]

    def _extracted(
        self, frontend: Frontend, device: torch.device, recordings: Sequence[Recording]
    ) -> list[Tensor]:
        with self._turn_on(device):
            return extract(frontend, recordings, device, keep_on=CPU)

    @torch.no_grad()
    def _combined(
        self, frontend: Derived, device: torch.device, sources: Sequence[Source]
    ) -> list[Tensor]:
        """A derived front-end starts from its parts' cached features: an encoder runs once."""
        parts = [self._features[part].found(sources, self.stamps) for part in frontend.parts]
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


def _copies(space: Workspace) -> list[str]:
    return recoded_copies(space.task)


def _lowest_rate(space: Workspace) -> int:
    protocol, known = space.task.protocol, space.task.corpus.utterances
    names = [*protocol.background, *utterances_of(protocol.enroll)]
    return lowest_rate(known[name].source for name in names)


def _acoustics(sources: Sequence[Source]) -> list[Tensor]:
    return [acoustics(*read_audio(source)[1:])[None] for source in sources]
