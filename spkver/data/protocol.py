"""A protocol: which utterances train, which enrol, and which claims are tried."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from spkver.data.corpus import Corpus
from spkver.errors import InputError, listed
from spkver.tables import Line, read_lines, read_table


class Trial(NamedTuple):
    model: str
    utterance: str
    target: bool


@dataclass(frozen=True)
class Protocol:
    background: list[str]
    enroll: dict[str, list[str]]
    trials: list[Trial]

    @classmethod
    def read(cls, folder: Path, corpus: Corpus) -> "Protocol":
        """The lists `background`, `enroll` and `trials`, checked against the corpus."""
        background = read_table(folder / "background")
        for line in background.values():
            if line.rest:
                raise line.error("expected one utterance")
            _check_known(line, [line.key], corpus)
        if not background:
            raise InputError(f"{folder / 'background'}: no utterances")
        enroll = _read_models(folder / "enroll", corpus)
        return cls(list(background), enroll, _read_trials(folder / "trials", enroll, corpus))

    @property
    def enrolled(self) -> list[str]:
        """The enrolment utterances, each once."""
        return list(dict.fromkeys(name for own in self.enroll.values() for name in own))

    @property
    def tests(self) -> list[str]:
        """The test utterances, each once."""
        return sorted({trial.utterance for trial in self.trials})

    def enrolling_with(self, count: int | None) -> "Protocol":
        """Keep each model's first `count` utterances."""
        for model, own in self.enroll.items():
            if count and len(own) < count:
                raise InputError(f"enrollment.utterances={count}, but {model} has only {len(own)}")
        return replace(self, enroll={model: own[:count] for model, own in self.enroll.items()})

    def check_disjoint(self, corpus: Corpus) -> None:
        """Refuse lists that would train on what they evaluate."""
        trained = {corpus.speakers[name] for name in self.background if name in corpus.speakers}
        clients = {corpus.speakers[name] for name in self.enrolled if name in corpus.speakers}
        overlaps = {
            "the background list holds evaluation utterances": set(self.background)
            & {*self.enrolled, *self.tests},
            "the background list holds enrolled speakers": trained & clients,
            "models are tested on their own enrolment utterances": {
                name for model, name, _ in self.trials if name in self.enroll[model]
            },
        }
        for what, names in overlaps.items():
            if names:
                raise InputError(
                    f"{what}: {listed(sorted(names), 3)}; protocol.allow_overlap=true permits it"
                )


def _check_known(line: Line, utterances: list[str], corpus: Corpus) -> None:
    for name in utterances:
        if name not in corpus.audio or name not in corpus.texts:
            missing = "audio" if name not in corpus.audio else "text"
            raise line.error(f"the corpus has no {missing} for {name}")


def _read_models(path: Path, corpus: Corpus) -> dict[str, list[str]]:
    lines = read_table(path)
    for line in lines.values():
        if not line.fields:
            raise line.error("expected a model and its utterances, separated by spaces")
        _check_known(line, line.fields, corpus)
    return {model: line.fields for model, line in lines.items()}


def _read_trials(path: Path, enroll: dict[str, list[str]], corpus: Corpus) -> list[Trial]:
    trials = []
    labels: dict[tuple[str, str], bool] = {}
    for line in read_lines(path):
        fields = line.fields
        if len(fields) != 2 or fields[1].lower() not in ("target", "nontarget"):
            raise line.error("expected a model, an utterance and 'target' or 'nontarget'")
        if line.key not in enroll:
            raise line.error(f"the model {line.key} is not enrolled")
        _check_known(line, fields[:1], corpus)
        trial = Trial(line.key, fields[0], fields[1].lower() == "target")
        if labels.setdefault(trial[:2], trial.target) != trial.target:
            raise line.error("an earlier line gives this trial the other label")
        trials.append(trial)
    if len(set(labels.values())) < 2:
        raise InputError(f"{path}: error rates need both target and nontarget trials")
    return trials
