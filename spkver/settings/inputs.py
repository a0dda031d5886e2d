"""Settings of what goes in: corpora, protocols and words."""

from dataclasses import dataclass

from spkver.settings.changes import one_of, within

LAYOUTS = (
    "kaldi",
    "manifest",
    "yoho",
    "timit",
    "audiomnist",
    "an4",
    "fsdd",
    "arabic_digits",
    "voxceleb",
)
PROTOCOLS = ("yoho", "yoho_tnorm", "biosec", "fold1", "fold2")


@dataclass(frozen=True)
class CorpusSettings:
    root: str | None = None  # a data directory, or a CSV manifest
    layout: str | None = None  # by default Kaldi's, or a manifest if the root is a file
    lexicon: str | None = None  # by default lexicon.txt in the root, or else the built-in one
    where: dict | None = None  # a manifest's rows to keep: {microphone: close}
    features: str | None = None  # a Kaldi or HTK script file of features to use instead of audio

    def __post_init__(self) -> None:
        one_of("layout", self.layout, LAYOUTS)


@dataclass(frozen=True)
class ProtocolSettings:
    dir: str | None = None  # the lists: background, cohort, enroll and trials
    name: str | None = None  # or a protocol to generate
    allow_overlap: bool = False  # let evaluation speech into training, which flatters the result
    namesakes: bool = False  # background.root's speakers are other people, even if named alike
    fixed_phrase: bool | None = None  # tests must say their model's phrase; by default, as labelled

    def __post_init__(self) -> None:
        one_of("protocol.name", self.name, PROTOCOLS)


@dataclass(frozen=True)
class EnrollmentSettings:
    utterances: int | None = None  # the first so many of each model's list; by default, all

    def __post_init__(self) -> None:
        within("enrollment.utterances", self.utterances, 1)


@dataclass(frozen=True)
class CohortSettings:
    size: int | None = None  # speakers, balanced by gender; by default, the whole cohort list
    models: int = 1  # for each speaker
    utterances: int | None = None  # for each model; by default, as many as a client has
    top: int | None = None  # normalise by only so many of the highest cohort scores
    hold_out: bool = False  # keep the cohort's speakers out of the background model

    def __post_init__(self) -> None:
        within("cohort.size", self.size, 2)
        within("cohort.models", self.models, 1)
        within("cohort.utterances", self.utterances, 1)
        within("cohort.top", self.top, 2)


@dataclass(frozen=True)
class LexiconSettings:
    language: str | None = None  # of numerals; by default, as the lexicon's numbers are
    digit_by_digit: bool = False  # read 26 as "two six"
    alternatives: bool = True  # or only each word's first pronunciation
    pause_in_numbers: bool = True  # allow silence inside "twenty six"

    def __post_init__(self) -> None:
        one_of("lexicon.language", self.language, ("en", "es"))
