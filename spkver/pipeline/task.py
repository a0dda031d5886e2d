"""What an experiment is about: corpora, lexicon and protocol, read and checked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from random import Random

from spkver.cache import stamp
from spkver.data.augmentation import WithCopies
from spkver.data.corpus import Corpus
from spkver.data.designs import generate
from spkver.data.development import with_cohort
from spkver.data.fixed_phrases import with_fixed_phrases
from spkver.data.layouts import read_corpus
from spkver.data.protocol import LISTS, Protocol, Trial, read_background, read_cohort, utterances_of
from spkver.errors import InputError, listed
from spkver.language.dictionary import with_english
from spkver.language.lexicon import Lexicon, Prompt
from spkver.language.vocabulary import rivals
from spkver.serialization import digest
from spkver.settings import CorpusSettings, Settings
from spkver.systems.methods import Design

_KALDI_FILES = (
    "wav.scp",
    "text",
    "utt2spk",
    "segments",
    "spk2gender",
    "words.mlf",
    "utt2session",
    "utt2day",
)
_last: dict[str, "Task"] = {}


@dataclass(frozen=True)
class Task:
    corpus: Corpus  # with the background corpus, if that is another
    lexicon: Lexicon
    protocol: Protocol
    prompts: dict[str, Prompt]  # by text
    dictionary: Lexicon  # the lexicon before it was cut down to the prompts

    @classmethod
    def read(cls, settings: Settings, evaluating: bool = True) -> "Task":
        """Training needs no protocol, but keeps to one. A sweep's cells share one reading."""
        if not settings.corpus.root:
            raise InputError("give corpus.root=DIR and protocol.dir=DIR, or try: spkver demo")
        key = _state_of_files(settings, evaluating)
        if key is None or key not in _last:
            task = cls.read_afresh(settings, evaluating)
            _last.clear()
            _last[key or ""] = task
        return _last[key or ""]

    @classmethod
    def read_afresh(cls, settings: Settings, evaluating: bool = True) -> "Task":
        corpus, lexicon = corpus_and_lexicon(settings.corpus, settings)
        folder = settings.protocol.dir
        whole = settings.protocol.name or (folder and Path(folder, "trials").exists())
        protocol = (_protocol if evaluating or whole else _training_lists)(corpus, settings)
        protocol = with_fixed_phrases(protocol, corpus, settings.protocol.fixed_phrase)
        if settings.background.root:
            other, words = corpus_and_lexicon(settings.background, settings)
            other = other.prefixed("background:", settings.protocol.namesakes)
            if not settings.protocol.allow_overlap:
                _check_names(corpus.by_speaker(protocol.evaluated), other)
            corpus, lexicon = corpus | other, lexicon | words
            protocol = replace(protocol, background=list(other.transcribed.utterances))
        if not protocol.background:
            raise InputError("nothing to train on: give background.root, or a background list")
        protocol = with_cohort(
            protocol.enrolling_with(settings.enrollment.utterances), corpus, settings
        )
        if not settings.protocol.allow_overlap:
            protocol.check_disjoint(corpus)
        worded = _reads_text(settings, protocol.prompted, evaluating)
        task = cls.of(corpus, lexicon.configured(settings.lexicon), protocol, worded)
        return (
            task.with_wrong_text(settings.text.wrong, settings.seed)
            if settings.text.wrong
            else task
        )

    @classmethod
    def of(
        cls, corpus: Corpus, lexicon: Lexicon, protocol: Protocol, worded: bool = True
    ) -> "Task":
        """Unless it is `worded`, texts may be missing, or hold any words."""
        named = {t.prompt: f"a trial of {t.utterance}" for t in protocol.trials if t.prompt}
        unasked = [trial.utterance for trial in protocol.trials if not trial.prompt]
        spoken = [
            *protocol.background,
            *utterances_of(protocol.enroll),
            *utterances_of(protocol.cohort),
        ]
        named |= {corpus.utterances[name].text: name for name in (*spoken, *unasked)}
        if worded and "" in named:
            raise InputError(
                f"{named['']} has no text, which gmm_ubm, embedding and passphrase can do without"
            )
        named |= {corpus.utterances[name].text: name for name in protocol.tests}
        prompts = {text: lexicon.words(text) for text in named if not (worded and text)}
        prompts |= lexicon.prompts((name, text) for text, name in named.items() if worded and text)
        corpus = replace(corpus, utterances=WithCopies(corpus.utterances))
        return cls(corpus, lexicon.trimmed(prompts.values()), protocol, prompts, lexicon)

    def with_wrong_text(self, kind: str, seed: int) -> "Task":
        """With each trial again under another prompt: a `random` one, or `one_word` changed."""
        rng, wrong = Random(seed), {}
        for name in self.protocol.tests:
            said = self.prompt(name)
            words, asked = rivals(self.lexicon, said), list(said)
            if len({str(self.lexicon.pronunciations(word)) for word in words}) < 2:
                raise InputError("text.wrong needs a lexicon of two words or more")
            while self._sounds_like(asked, said):
                asked = list(said)
                for place in range(len(said)) if kind == "random" else [rng.randrange(len(said))]:
                    asked[place] = rng.choice(words)
            wrong[name] = " ".join(asked)
        trials = self.protocol.trials
        copies = [trial._replace(prompt=wrong[trial.utterance], said=None) for trial in trials]
        trials = list(dict.fromkeys([*trials, *copies]))
        return Task.of(self.corpus, self.lexicon, replace(self.protocol, trials=trials))

    def said(self, trial: Trial) -> bool:
        """Whether the trial's prompt is what its utterance says; for measuring only."""
        if trial.said is not None or not trial.prompt or not self.prompt(trial.utterance):
            return trial.said is not False
        return self._sounds_like(self.prompts[trial.prompt], self.prompt(trial.utterance))

    def _sounds_like(self, one: Sequence[str], other: Sequence[str]) -> bool:
        spell = self.lexicon.pronunciations
        pairs = zip(one, other, strict=False)
        return len(one) == len(other) and all(
            any(p in spell(b) for p in spell(a)) for a, b in pairs
        )

    @property
    def utterances(self) -> list[str]:
        return self.protocol.utterances

    @cached_property
    def fingerprint(self) -> str:
        """Of all but the audio itself."""
        used = [self.corpus.utterances[name] for name in self.utterances]
        return digest(
            repr((used, self.corpus.genders, self.corpus.sites, self.protocol)), self.lexicon
        )

    def prompt(self, name: str, asked: str = "") -> Prompt:
        """What was `asked` for, or by default what the utterance says."""
        return self.prompts[asked or self.corpus.utterances[name].text]

    def speaker_of(self, model: str) -> str:
        return self.corpus.utterances[self.protocol.enroll[model][0]].speaker or model

    def speakers_of(self, trials: list[Trial]) -> list[tuple[str, str]]:
        """Who is claimed and who speaks, for measuring only. An unknown speaker is a new one."""
        owners = {model: self.speaker_of(model) for model in self.protocol.enroll}
        real = {trial.utterance: owners[trial.model] for trial in trials if trial.target}
        known = self.corpus.utterances
        return [
            (
                owners[model],
                owners[model] if target else known[name].speaker or real.get(name, name),
            )
            for model, name, target, *_ in trials
        ]


def _reads_text(settings: Settings, prompted: bool, evaluating: bool) -> bool:
    settings, methods, *_ = Design.of(settings)
    text = settings.text
    checks = not text.learnt and (not evaluating or text.checked(prompted) or text.wrong)
    aligns = any(method.system.aligns or method.settings.frontend.labelled for method in methods)
    return bool(checks or aligns or settings.fusion.quality)


def _check_names(evaluated: Iterable[str], background: Corpus) -> None:
    if shared := sorted(background.by_speaker().keys() & evaluated):
        raise InputError(
            f"background.root holds evaluation speakers: {listed(shared, 3)};"
            " if those are other people, say protocol.namesakes=true"
        )


def corpus_and_lexicon(place: CorpusSettings, settings: Settings) -> tuple[Corpus, Lexicon]:
    corpus, path = read_corpus(place), _lexicon_file(place)
    if place.lexicon or path.exists():
        lexicon = Lexicon.read(path)
        return (
            corpus,
            lexicon | corpus.lexicon if place.layout == "timit" and corpus.lexicon else lexicon,
        )
    lexicon = corpus.lexicon or Lexicon.built_in(settings.lexicon.language or corpus.language)
    if not corpus.lexicon and lexicon.language == "en":
        lexicon = with_english(
            lexicon, (utterance.text for utterance in corpus.utterances.values())
        )
    return corpus, lexicon


def _lexicon_file(place: CorpusSettings) -> Path:
    root = Path(place.root or "")
    return Path(place.lexicon or (root.parent if root.is_file() else root) / "lexicon.txt")


def _protocol(corpus: Corpus, settings: Settings) -> Protocol:
    folder, name = settings.protocol.dir, settings.protocol.name
    if folder and name:
        raise InputError(f"give protocol.dir or protocol={name}, not both")
    if folder:
        return Protocol.read(Path(folder), corpus)
    if not name and settings.corpus.layout != "yoho":
        raise InputError("give protocol.dir=DIR, or generate one with protocol=fold1")
    return generate(name or "yoho", corpus.transcribed, settings.seed)


def _training_lists(corpus: Corpus, settings: Settings) -> Protocol:
    """With nothing to evaluate."""
    if not settings.protocol.dir:
        return Protocol(list(corpus.transcribed.utterances), {}, [])
    folder = Path(settings.protocol.dir)
    return Protocol(read_background(folder, corpus), {}, [], read_cohort(folder, corpus))


def _state_of_files(settings: Settings, evaluating: bool) -> str | None:
    """What changes if a reading would; None for a layout that only a walk of its tree can tell."""
    paths = [Path(settings.protocol.dir or "", name) for name in LISTS]
    for place in (settings.corpus, settings.background):
        if place.layout not in (None, "kaldi", "manifest"):
            return None
        root = Path(place.root or "")
        paths += [
            _lexicon_file(place),
            *([Path(place.features)] if place.features else []),
            *([root] if root.is_file() else (root / n for n in _KALDI_FILES)),
        ]
    groups = ("corpus", "background", "protocol", "enrollment", "cohort", "lexicon", "seed")
    stamps = [stamp(path.absolute()) for path in paths if path.exists()]
    return repr(
        (
            stamps,
            [getattr(settings, name) for name in groups],
            settings.text.wrong,
            evaluating,
            str(Path.cwd()),
            [_reads_text(settings, prompted, evaluating) for prompted in (False, True)],
        )
    )
