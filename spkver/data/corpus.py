"""A corpus: who said what, in which file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from spkver.data.source import Source
from spkver.language.lexicon import Lexicon

_GENDERS = {
    **dict.fromkeys(("m", "male", "man", "h", "hombre", "masculino"), "m"),
    **dict.fromkeys(("f", "female", "woman", "mujer", "femenino"), "f"),
}


class Utterance(NamedTuple):
    source: Source
    text: str  # empty if unknown
    speaker: str  # empty if unknown
    session: str = ""


class Origin(NamedTuple):
    """The files and lines that list an utterance."""

    audio: str
    text: str


@dataclass(frozen=True)
class Corpus:
    utterances: dict[str, Utterance]
    genders: dict[str, str] = field(default_factory=dict)  # m or f, by speaker, where known
    lexicon: Lexicon | None = None  # if the layout brings its own
    language: str = "en"
    origins: dict[str, Origin] = field(default_factory=dict, compare=False)
    gaps: list[str] = field(default_factory=list, compare=False)  # what its lists leave unpaired
    sites: dict[str, str] = field(default_factory=dict)  # by speaker: who was recorded alike

    def origin(self, name: str) -> Origin:
        """In a layout without lists, the recording itself."""
        path = self.utterances[name].source.path
        return self.origins.get(name, Origin(path, path))

    @property
    def transcribed(self) -> "Corpus":
        """Without the utterances that lack a text, unless all do."""
        kept = {name: utterance for name, utterance in self.utterances.items() if utterance.text}
        return replace(self, utterances=kept or self.utterances)

    def by_speaker(self, names: Iterable[str] | None = None) -> dict[str, list[str]]:
        """The utterances of each known speaker, in the order given."""
        groups = defaultdict(list)
        for name in self.utterances if names is None else names:
            if speaker := self.utterances[name].speaker:
                groups[speaker].append(name)
        return dict(groups)

    def prefixed(self, prefix: str, speakers_too: bool) -> "Corpus":
        """With other names for its utterances, to stand beside another corpus."""
        mark = prefix * speakers_too
        utterances = {
            prefix + name: utterance._replace(
                speaker=utterance.speaker and mark + utterance.speaker
            )
            for name, utterance in self.utterances.items()
        }
        genders = {mark + speaker: gender for speaker, gender in self.genders.items()}
        sites = {mark + speaker: site for speaker, site in self.sites.items()}
        return Corpus(utterances, genders, self.lexicon, self.language, sites=sites)

    def __or__(self, other: "Corpus") -> "Corpus":
        genders, sites = self.genders | other.genders, self.sites | other.sites
        return Corpus(self.utterances | other.utterances, genders, sites=sites)


def gender_of(word: str) -> str | None:
    return _GENDERS.get(word.strip().lower())


def natural(name: str) -> list:
    """A sort key that puts session 2 before session 10."""
    return [
        int(piece) if i % 2 else piece.lower() for i, piece in enumerate(re.split(r"(\d+)", name))
    ]
