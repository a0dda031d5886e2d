"""Lists of trials: labelled or not, of models or of pairs of recordings."""

from collections.abc import Container
from functools import cache
from pathlib import Path
from typing import NamedTuple

from spkver.data.corpus import Corpus
from spkver.errors import InputError, complain
from spkver.tables import Line, read_records

_LABELS = {
    **{"target": (True, None), "nontarget": (False, None), "?": (None, None)},
    **{"tc": (True, True), "tw": (True, False), "ic": (False, True), "iw": (False, False)},
}
_NAMES = {
    meaning: label.upper() if len(label) == 2 else label for label, meaning in _LABELS.items()
}
_EXPECTED = "expected a model, an utterance and 'target' or 'nontarget'; or TC, TW, IC or IW"


class Trial(NamedTuple):
    model: str
    utterance: str
    target: bool | None  # whether the model's own speaker speaks, if that is known
    prompt: str = ""  # what was asked for, if that may differ from the utterance's text
    said: bool | None = None  # whether that is said, if the label tells

    @property
    def label(self) -> str:
        return _NAMES[self.target, self.said]


def read_trials(
    path: Path, models: Container[str] | None, corpus: Corpus
) -> tuple[list[Trial], dict[str, str]]:
    """Also how it spells any utterance that it names by its path. With no `models`, each is one."""
    trials: dict[Trial, int] = {}  # with their lines
    labels: dict[tuple[str, ...], str] = {}
    spellings: dict[str, str] = {}
    by_path = cache(lambda: _by_path(corpus))

    def found_as(name: str) -> str:
        if name in corpus.utterances:
            return name
        if found := by_path().get(name.replace("\\", "/").removeprefix("./"), ""):
            spellings[found] = name
        return found

    def utterance(line: Line, name: str) -> str:
        if not (found := found_as(name)):
            complain(line.error(f"the corpus lacks the audio of {name}"))
        return found

    for line in read_records(path):
        model, name, label, *words = _fields(line, paired=models is None)
        if models is None and not trials and model and not found_as(model):
            complain(
                InputError(f"{path.with_name('enroll')}: missing, and {model} is no utterance")
            )
            return [], {}
        target, said = _LABELS.get(label.lower(), (None, None))
        if label.lower() not in _LABELS:
            complain(line.error(_EXPECTED))
        elif trials and (target is None) != (next(iter(trials)).target is None):
            complain(line.error(f"{_EXPECTED}; label every trial, or none"))
        elif models is not None and model not in models:
            complain(line.error(f"the model {model} is not enrolled"))
        elif labels.setdefault((model, name, *words), label.lower()) != label.lower():
            complain(line.error("an earlier line gives this trial the other label"))
        elif (model := utterance(line, model) if models is None else model) and (
            found := utterance(line, name)
        ):
            trial = Trial(model, found, target, " ".join(words), said)
            if (first := trials.setdefault(trial, line.number)) != line.number:
                complain(line.error(f"this trial is repeated from line {first}"))
    kinds = {trial.target and trial.said is not False for trial in trials}
    if kinds != {None} and len(kinds) < 2:
        complain(InputError(f"{path}: error rates need both target and nontarget trials"))
    return list(trials), spellings


def _fields(line: Line, paired: bool) -> list[str]:
    """The model, the test, the label and any words of a prompt."""
    first, *rest = line.key, *line.fields
    if paired and len(rest) == 2 and first in ("0", "1") and rest[1].lower() not in _LABELS:
        return [*rest, "target" if first == "1" else "nontarget"]  # VoxCeleb's form
    return [first, *rest, *["?"] * (len(rest) == 1)] if rest else [""] * 3


def _by_path(corpus: Corpus) -> dict[str, str]:
    """Each utterance by the endings of its path; empty for an ending that several have."""
    names: dict[str, str] = {}
    for name, utterance in corpus.utterances.items():
        parts = utterance.source.path.split("/")
        for ending in ("/".join(parts[first:]) for first in range(len(parts))):
            names[ending] = "" if ending in names else name
    return names
