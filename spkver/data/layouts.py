"""Published corpora, in their own folder layouts, in upper or lower case."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from spkver.data.corpus import Corpus, Utterance, gender_of, natural
from spkver.data.kaldi import read_data_directory, read_script
from spkver.data.manifest import read_manifest
from spkver.data.source import Source
from spkver.errors import InputError, complain, listed
from spkver.language.english import DIGITS
from spkver.language.lexicon import Lexicon
from spkver.settings import CorpusSettings
from spkver.tables import read_lines, read_text

_AUDIO = r"\.(?:wav|flac|sph)"

# TIMIT's 61 labels as the 39 phones of CMUdict. A closure belongs to its stop.
_TIMIT_PAUSES = ("h#", "pau")
_TIMIT_FOLDING = {
    **{"ax": "ah", "ax-h": "ah", "axr": "er", "ix": "ih", "ux": "uw", "hv": "hh", "dx": "t"},
    **{"el": "l", "em": "m", "en": "n", "nx": "n", "eng": "ng", "q": "", "epi": ""},
    **{f"{stop}cl": stop for stop in "bdgptk"},
}

# Transliterations, with model-labelled phones.
_ARABIC = (
    *(("sifr", "SS I F R"), ("wahid", "W AA HH I D"), ("ithnan", "I TH N AA N")),
    *(("thalatha", "TH A L AA TH A"), ("arbaa", "Q A R B A AIN A"), ("khamsa", "X A M S A")),
    *(("sitta", "S I T A"), ("sabaa", "S A B AIN A"), ("thamaniya", "TH A M AA N I Y A")),
    ("tisaa", "T I S AIN A"),
)


def read_corpus(settings: CorpusSettings) -> Corpus:
    root = Path(settings.root or "").absolute()
    if not root.exists():
        raise InputError(f"{settings.root}: no such file or directory")
    layout = settings.layout or ("kaldi" if root.is_dir() else "manifest")
    if settings.where and layout != "manifest":
        raise InputError(f"{root}: only a manifest's rows can be chosen with `where`")
    features = Path(settings.features) if settings.features else None
    if layout == "kaldi":
        corpus = read_data_directory(root, features)
    else:
        corpus_of_audio = (
            read_manifest(root, settings.where) if layout == "manifest" else _READERS[layout](root)
        )
        corpus = _with_features(corpus_of_audio, features) if features else corpus_of_audio
    if not corpus.utterances:
        hint = f"; {corpus.gaps[0]}" if corpus.gaps else ""
        raise InputError(f"{root}: no utterances in the {layout} layout{hint}")
    return corpus


def _with_features(corpus: Corpus, script: Path) -> Corpus:
    """The utterances that the script lists, with their features in place of their audio."""
    entries = read_script(script)
    utterances, origins, gaps = {}, {}, []
    for name, utterance in corpus.utterances.items():
        if name in entries:
            source, line = entries[name]
            utterances[name] = utterance._replace(source=source)
            origins[name] = corpus.origin(name)._replace(audio=line.place)
        else:
            gaps.append(f"{corpus.origin(name).text}: {name} has no features")
    return replace(corpus, utterances=utterances, origins=origins, gaps=gaps)


def _found(root: Path, pattern: str) -> Iterator[tuple]:
    """Files whose path ends with the pattern, in natural order, with their lower-case groups."""
    folders = (
        (top.replace(os.sep, "/"), names) for top, _, names in os.walk(root, followlinks=True)
    )
    paths = (f"{top}/{name}" for top, names in folders for name in names)
    ending = re.compile(f"/{pattern}$")
    found = [(path, *match.groups()) for path in paths if (match := ending.search(path.lower()))]
    return iter(sorted(found, key=lambda match: natural(match[0])))


def _yoho(root: Path) -> Corpus:
    """An utterance's session starts with `enroll` or `verify`."""
    utterances, genders = {}, {}
    pattern = r"(enroll|verify)/([^/]+)/([^/]+)/(\d\d)_(\d\d)_(\d\d)" + _AUDIO
    for path, part, speaker, session, *pairs in _found(root, pattern):
        name = re.sub(r"\s", "_", "-".join([speaker, part, session, *pairs]))
        utterances[name] = Utterance(Source(path), " ".join(pairs), speaker, f"{part}/{session}")
    for (path,) in _found(root, r"speakers?\.(?:doc|txt)"):
        for line in Path(path).read_text("latin-1").splitlines():
            if found := re.match(r"\W*(\d+)\b.*?\b(m|f|male|female)\b", line.lower()):
                genders[found[1]] = found[2][0]
    unknown = sorted({utterance.speaker for utterance in utterances.values()} - genders.keys())
    gaps = [f"{root}: speaker.doc gives no gender for {listed(unknown, 3)}"] if unknown else []
    return Corpus(utterances, genders, Lexicon.built_in(), gaps=gaps)


def _timit(root: Path) -> Corpus:
    """The phone labels are the text: each stretch between pauses is a word of its own."""
    labels = {tuple(key): path for path, *key in _found(root, r"([mf]\w{4})/(s[aix]\d+)\.phn")}
    utterances, entries = {}, []
    for path, speaker, sentence in _found(root, rf"([mf]\w{{4}})/(s[aix]\d+)(?:\.wav)?{_AUDIO}"):
        if (speaker, sentence) not in labels:
            complain(InputError(f"{path}: no .phn file beside it"))
        elif f"{speaker}-{sentence}" not in utterances:
            stretches = _timit_stretches(Path(labels[speaker, sentence]))
            entries += [("_".join(stretch), " ".join(stretch).upper()) for stretch in stretches]
            text = " ".join("_".join(stretch) for stretch in stretches)
            utterances[f"{speaker}-{sentence}"] = Utterance(Source(path), text, speaker)
    genders = {utterance.speaker: utterance.speaker[0] for utterance in utterances.values()}
    return Corpus(utterances, genders, Lexicon.of(entries))


def _timit_stretches(path: Path) -> list[list[str]]:
    labels = []
    for line in read_lines(path):
        if len(line.fields) != 2:
            raise line.error("expected a start, an end and a phone")
        labels.append(line.fields[1].lower())
    stretches = []
    for paused, stretch in groupby(labels, lambda label: label in _TIMIT_PAUSES):
        folded = " ".join(_TIMIT_FOLDING.get(label, label) for label in stretch)
        phones = re.sub(r"\bt ch\b", "ch", re.sub(r"\bd jh\b", "jh", folded)).split()
        if phones and not paused:
            stretches.append([phone for phone, _ in groupby(phones)])
    return stretches


def _single_digits(takes: Iterator[tuple]) -> dict[str, Utterance]:
    """From each file's path, word, speaker and take: in the order of speakers and takes."""
    return {
        f"{speaker}-{word}-{int(take):02}": Utterance(Source(path), word, speaker)
        for path, word, speaker, take in sorted(
            takes, key=lambda take_entry: (take_entry[2], int(take_entry[3]))
        )
    }


def _fsdd(root: Path) -> Corpus:
    files = _found(root, r"(\d)_([a-z0-9]+)_(\d+)" + _AUDIO)
    takes = ((path, DIGITS[int(digit)], *rest) for path, digit, *rest in files)
    return Corpus(_single_digits(takes), lexicon=Lexicon.built_in())


def _audiomnist(root: Path) -> Corpus:
    """Its files are named as FSDD's are."""
    corpus = _fsdd(root)
    for (path,) in _found(root, r"audiomnist_meta\.txt"):
        try:
            for speaker, facts in json.loads(read_text(Path(path))).items():
                if gender := gender_of(facts.get("gender", "")):
                    corpus.genders[speaker] = gender
        except json.JSONDecodeError as error:
            raise InputError(f"{path}:{error.lineno}: {error.msg}") from None
    return corpus


def _arabic_digits(root: Path) -> Corpus:
    files = _found(root, rf"({'|'.join(DIGITS)})/(\d+)_no_(\d+){_AUDIO}")
    takes = (
        (path, _ARABIC[DIGITS.index(digit)][0], f"s{int(speaker):02}", take)
        for path, digit, speaker, take in files
    )
    return Corpus(_single_digits(takes), lexicon=Lexicon.of(_ARABIC))


def _an4(root: Path) -> Corpus:
    texts = {}
    for (path,) in _found(root, r"etc/an4_(?:train|test)\.transcription"):
        for line in read_text(Path(path)).lower().splitlines():
            if found := re.fullmatch(r"(?:<s>)?(.*?)(?:</s>)?\s*\((\S+)\)\s*", line):
                texts[found[2]] = found[1].strip()
    utterances = {
        f"{speaker}-{phrase}": Utterance(Source(path), texts[name], speaker)
        for path, name, phrase, speaker in _found(root, r"((\w+)-([mf]\w+)-b)" + _AUDIO)
        if name in texts
    }
    genders = {utterance.speaker: utterance.speaker[0] for utterance in utterances.values()}
    lexicons = (Lexicon.read(Path(path)) for (path,) in _found(root, r"etc/an4\.dic"))
    return Corpus(utterances, genders, next(lexicons, None))


def _voxceleb(root: Path) -> Corpus:
    """A folder for each speaker, and in it one for each session. A name is the path below those."""
    utterances = {}
    for (path,) in _found(root, r"[^/]+/[^/]+/[^/]+\.(?:wav|flac|m4a)"):
        speaker, session, file = path.split("/")[-3:]
        utterances[f"{speaker}/{session}/{file}"] = Utterance(Source(path), "", speaker, session)
    return Corpus(utterances)


_READERS: dict[str, Callable[[Path], Corpus]] = {
    "voxceleb": _voxceleb,
    "yoho": _yoho,
    "timit": _timit,
    "audiomnist": _audiomnist,
    "an4": _an4,
    "fsdd": _fsdd,
    "arabic_digits": _arabic_digits,
}
