"""One system on one protocol, from audio files to scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from spkver.data.audio import read_audio, sample_rate
from spkver.data.corpus import Corpus
from spkver.data.protocol import Protocol
from spkver.devices import choose_device, wait_for
from spkver.errors import InputError
from spkver.frontend.extraction import Recording, extract
from spkver.frontend.mfcc import Mfcc
from spkver.language.lexicon import Lexicon
from spkver.language.networks import prompt_networks
from spkver.models.hmm import Hmm
from spkver.pipeline.cache import Cache, Entry, stamp
from spkver.recognition.phrases import Phrases
from spkver.settings import TRANSFORMS, Settings
from spkver.systems import hmm


class Experiment:
    """Reads and checks its inputs at once; `scores` does the work, and fills in the `report`."""

    def __init__(self, settings: Settings) -> None:
        if not settings.corpus.root or not settings.protocol.dir:
            raise InputError("give corpus.root=DIR and protocol.dir=DIR, or try: spkver demo")
        root = Path(settings.corpus.root)
        self.settings, self.device = settings, choose_device(settings.device)
        self.cache = Cache(Path(settings.cache.dir) if settings.cache.dir else None)
        self.corpus = Corpus.read(root)
        self.lexicon = Lexicon.read(Path(settings.corpus.lexicon or root / "lexicon.txt"))
        protocol = Protocol.read(Path(settings.protocol.dir), self.corpus)
        self.protocol = protocol = protocol.enrolling_with(settings.enrollment.utterances)
        if not settings.protocol.allow_overlap:
            protocol.check_disjoint(self.corpus)
        trained = [*protocol.background, *protocol.enrolled]
        texts = {name: self.corpus.texts[name] for name in [*trained, *protocol.tests]}
        self.networks = prompt_networks(texts, self.lexicon)
        rate = settings.frontend.sample_rate or min(
            sample_rate(self.corpus.audio[name]) for name in trained
        )
        self.frontend = Mfcc(settings.frontend, rate)
        self.seconds: dict[str, float] = defaultdict(float)
        self.report: dict[str, Any] = {"sample_rate": rate, "failed_alignments": {}}

    def scores(self) -> Tensor:
        """A score for each of the protocol's trials."""
        background = self._background()
        enrolled = self._enroll(background)
        tests = self._phrases(self.protocol.tests)
        trials = self.protocol.trials
        with self._stage("score"):
            speakers = self._places(list(self.protocol.enroll), [trial.model for trial in trials])
            phrases = self._places(self.protocol.tests, [trial.utterance for trial in trials])
            return hmm.score(background, enrolled, tests, speakers, phrases, self.settings).cpu()

    def _background(self) -> Hmm:
        settings, names = self.settings, self.protocol.background

        def train() -> Entry:
            phrases = self._phrases(names)
            with self._stage("train"):
                model, history = hmm.train(phrases, self.lexicon.pdf_count, settings)
            return {**model.state_dict(), "history": torch.tensor(history)}

        speech = [(stamp(self.corpus.audio[name]), self.networks[name]) for name in names]
        method = (settings.frontend, settings.model, settings.training, settings.seed)
        inputs = (speech, method, self.frontend.sample_rate, self.lexicon.pdf_count)
        entry = self.cache.fetch("background", inputs, train)
        _, log_likelihood, failed = entry.pop("history")[-1].tolist()
        model = Hmm(**entry).to(self.device)
        self.report["failed_alignments"]["background"] = int(failed)
        self.report["log_likelihood_per_frame"] = log_likelihood
        self.report["gaussians"] = int(model.sizes.sum())
        self.report["states"] = len(model.sizes)
        self.report["states_short_of_data"] = int((model.sizes < settings.model.gaussians).sum())
        return model

    def _enroll(self, background: Hmm) -> hmm.Speakers:
        lists = self.protocol.enroll
        phrases = self._phrases(self.protocol.enrolled)
        with self._stage("enroll"):
            own = self._places(self.protocol.enrolled, [u for own in lists.values() for u in own])
            owners = self._places(list(lists), [m for m, own in lists.items() for _ in own])
            enrolled = hmm.enroll(background, phrases.select(own), owners, self.settings)
        self.report["failed_alignments"]["enrollment"] = len(own) - int(enrolled.phrases.sum())
        self.report["transforms"] = dict(
            zip(TRANSFORMS, enrolled.transforms.sum(0).tolist(), strict=True)
        )
        return enrolled

    def _phrases(self, names: Sequence[str]) -> Phrases:
        with self._stage("features"):
            paths = (self.corpus.audio[name] for name in names)
            recordings = (Recording(str(path), *read_audio(path)) for path in paths)
            features = extract(self.frontend, recordings, self.device)
        return Phrases(features, [self.networks[name] for name in names])

    def _places(self, names: Sequence[str], wanted: Sequence[str]) -> Tensor:
        place = {name: index for index, name in enumerate(names)}
        return torch.tensor([place[name] for name in wanted], device=self.device)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        start = perf_counter()
        yield
        wait_for(self.device)
        self.seconds[name] += perf_counter() - start
