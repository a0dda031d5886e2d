"""A protocol: which utterances train, which enrol, and which claims are tried."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from spkver.data.corpus import Corpus
from spkver.data.recordings import Recordings, originals
from spkver.data.trial_lists import Trial, read_trials
from spkver.errors import InputError, ShortOfDataError, complain, listed
from spkver.files import write_text
from spkver.tables import Line, read_table

LISTS = ("background", "cohort", "enroll", "trials")

Models = dict[str, list[str]]
"""Each model's enrolment utterances."""


class Leak(NamedTuple):
    file: str  # the list that names the model and the utterance
    model: str
    utterance: str
    cause: str
    culprit: str  # the utterance, or its speaker


@dataclass(frozen=True)
class Protocol:
    background: list[str]
    enroll: Models
    trials: list[Trial]
    cohort: Models = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)  # where `trials` names one by its path

    @classmethod
    def read(cls, folder: Path, corpus: Corpus) -> "Protocol":
        """The list `trials`, and the others where they are. With no `enroll`, trials are pairs."""
        enroll = _read_models(folder / "enroll", corpus) if (folder / "enroll").exists() else None
        cohort, (trials, spellings) = (
            read_cohort(folder, corpus),
            read_trials(folder / "trials", enroll, corpus),
        )
        enroll = {trial.model: [trial.model] for trial in trials} if enroll is None else enroll
        return cls(read_background(folder, corpus), enroll, trials, cohort, spellings)

    def write(self, folder: Path) -> None:
        lists = {
            "background": self.background,
            "enroll": [" ".join([model, *names]) for model, names in self.enroll.items()],
            "cohort": [" ".join([model, *names]) for model, names in self.cohort.items()],
            "trials": [
                f"{t.model} {t.utterance} {t.label} {t.prompt}".strip() for t in self.trials
            ],
        }
        for name, lines in lists.items():
            write_text(folder / name, "".join(f"{line}\n" for line in lines))

    @cached_property
    def tests(self) -> list[str]:
        """The test utterances, each once."""
        return sorted({trial.utterance for trial in self.trials})

    @property
    def evaluated(self) -> list[str]:
        return [*utterances_of(self.enroll), *self.tests]

    @cached_property
    def utterances(self) -> list[str]:
        """All that it uses, each once."""
        enrolled = utterances_of(self.enroll) + utterances_of(self.cohort)
        return list(dict.fromkeys([*self.background, *enrolled, *self.tests]))

    @cached_property
    def prompted(self) -> bool:
        return any(trial.prompt for trial in self.trials)

    @property
    def blind(self) -> bool:
        """Whether the trials have no labels."""
        return bool(self.trials) and self.trials[0].target is None

    def enrolling_with(self, count: int | None) -> "Protocol":
        """Keep each client model's first `count` utterances."""
        for model, names in self.enroll.items():
            if count and len(names) < count:
                cause = f"enrollment.utterances={count}, but {model} has only {len(names)}"
                raise ShortOfDataError(cause)
        return replace(self, enroll={model: names[:count] for model, names in self.enroll.items()})

    def leaks(self, corpus: Corpus) -> Iterator[Leak]:
        """Where the lists would train or normalise on what they evaluate."""
        if not self.trials:
            return
        known = corpus.utterances
        files = originals(known[name].source.path for name in self.utterances)

        def recordings(names: list[str]) -> Recordings:
            return Recordings((known[name].source for name in names), files)

        enrolled = {model: recordings(names) for model, names in self.enroll.items()}
        for model, name, *_ in self.trials:
            if known[name].source in enrolled[model]:
                cause = "models are tested on their own enrolment utterances"
                yield Leak("trials", model, name, cause, name)
        evaluated = recordings(self.evaluated)
        for file, models in (("background", {"": self.background}), ("cohort", self.cohort)):
            holds, speakers = f"the {file} list holds evaluation", corpus.by_speaker(self.evaluated)
            for model, name in ((model, name) for model, names in models.items() for name in names):
                if known[name].source in evaluated:
                    yield Leak(file, model, name, f"{holds} utterances", name)
                if speakers.pop(known[name].speaker, None):  # each speaker once
                    yield Leak(file, model, name, f"{holds} speakers", known[name].speaker)

    def check_disjoint(self, corpus: Corpus) -> None:
        """Refuse lists that leak, or that may: a speaker who is not named could be anyone."""
        culprits = defaultdict(set)
        for leak in self.leaks(corpus):
            culprits[leak.cause].add(leak.culprit)
        claimed = {trial.utterance for trial in self.trials if trial.target is not False}
        for name in self.utterances if self.trials else ():
            if not corpus.utterances[name].speaker and name not in claimed:
                culprits["utt2spk lacks speakers, so a leak cannot be ruled out"].add(name)
        for cause, found in culprits.items():
            complain(leak_error(cause, found))


def leak_error(cause: str, culprits: Iterable[str]) -> InputError:
    names = listed(sorted(culprits), 3)
    return InputError(f"{cause}: {names}; protocol.allow_overlap=true permits it")


def utterances_of(models: Models) -> list[str]:
    """Model by model."""
    return [name for names in models.values() for name in names]


def read_background(folder: Path, corpus: Corpus) -> list[str]:
    lines = read_table(folder / "background") if (folder / "background").exists() else {}
    for line in lines.values():
        if line.rest:
            complain(line.error("expected one utterance"))
    return [name for name, line in lines.items() if _known(line, [name], corpus)]


def read_cohort(folder: Path, corpus: Corpus) -> Models:
    return _read_models(folder / "cohort", corpus) if (folder / "cohort").exists() else {}


def _known(line: Line, utterances: list[str], corpus: Corpus) -> list[str]:
    for name in utterances:
        if name not in corpus.utterances:
            complain(line.error(f"the corpus lacks the audio of {name}"))
    return [name for name in utterances if name in corpus.utterances]


def _read_models(path: Path, corpus: Corpus) -> Models:
    models = {}
    for model, line in read_table(path).items():
        if not line.fields:
            complain(line.error("expected a model and its utterances, separated by spaces"))
        if len(set(line.fields)) < len(line.fields):
            complain(line.error("an utterance is listed twice"))
        models[model] = _known(line, line.fields, corpus)
    return models
