"""Every problem in a corpus and its protocols, found before anything is trained."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from tqdm.auto import tqdm

from spkver.data.audio import read_audio
from spkver.data.corpus import Corpus
from spkver.data.fixed_phrases import with_fixed_phrases
from spkver.data.layouts import read_corpus
from spkver.data.protocol import LISTS, Protocol, read_background
from spkver.errors import InputError, collecting
from spkver.interchange.scripts import read_features
from spkver.language.lexicon import Lexicon
from spkver.pipeline.task import corpus_and_lexicon
from spkver.settings import Settings
from spkver.tables import read_lines


class Findings(NamedTuple):
    problems: list[str]  # one line each, with file and line where there is one
    utterances: int
    protocols: int


def check(settings: Settings, protocols: Sequence[Path] = ()) -> Findings:
    """The corpus, with these protocols, or `protocol.dir`, or else all that lie in its folder."""
    root = Path(settings.corpus.root or "")
    folders = [*protocols, *map(Path, filter(None, [settings.protocol.dir]))]
    for path in (root, *folders):
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
    folders = folders or _protocols_in(root if root.is_dir() else root.parent)

    corpus, lexicon = None, None
    with collecting() as problems:
        corpus = read_corpus(settings.corpus)  # worth having even if the lexicon is unreadable
        lexicon = corpus_and_lexicon(settings.corpus, settings)[1].configured(settings.lexicon)
    if corpus is not None:
        problems += [*corpus.gaps, *_recordings(corpus)]
        for name, utterance in corpus.utterances.items():
            problems += _wording(corpus.origin(name).text, name, utterance.text, lexicon)
        for folder in folders:
            with collecting() as found:
                found += _protocol(folder, corpus, lexicon)
            problems += found
    size = len(corpus.utterances) if corpus else 0
    return Findings(list(dict.fromkeys(problems)), size, len(folders))


def grouped(problems: Sequence[str], shown: int = 3) -> list[str]:
    """With only the first few of those that differ just in line, names and numbers."""
    groups = defaultdict(list)
    for problem in problems:
        place, _, cause = problem.partition(": ")
        file, words = re.sub(r":\d+$", "", place), re.findall(r"[^\s:]+", cause)
        kind = [word for word in words[1:] if not re.search(r"[\d/'_.-]", word)][:4]
        groups[file, *kind].append(problem)
    lines = []
    for (file, *_), alike in groups.items():
        more = len(alike) - shown
        lines += [*alike[:shown], f"{file}: and {more:,} more like these"] if more > 1 else alike
    return lines


def _protocols_in(root: Path) -> list[Path]:
    folders = [root, *sorted(path for path in root.iterdir() if path.is_dir())]
    return [folder for folder in folders if any((folder / name).is_file() for name in LISTS)]


def _recordings(corpus: Corpus) -> Iterator[str]:
    """Decodes everything: only so does a truncated file show, or a copy under another name."""
    firsts: dict[bytes, str] = {}
    formats = {}
    for name, utterance in tqdm(corpus.utterances.items(), "checking", disable=None, leave=False):
        where = corpus.origin(name).audio
        try:
            if utterance.source.offset is None:
                _, values, rate = read_audio(utterance.source)
                formats[name] = f"{rate} Hz audio"
            elif (values := read_features(utterance.source)).size:
                formats[name] = f"features of {values.shape[1]} dimensions"
        except InputError as error:
            yield f"{where}: {str(error).removeprefix(f'{where}: ')}"
            continue
        if not values.any():
            yield f"{where}: {name} is silent"
        elif (first := firsts.setdefault(blake2b(values.tobytes()).digest(), name)) != name:
            yield f"{where}: {name} is the same recording as {first}"
    for usual, _ in Counter(formats.values()).most_common(1):
        for name, found in formats.items():
            if found != usual:
                yield f"{corpus.origin(name).audio}: {name} has {found}, but most have {usual}"


def _wording(where: str, name: str, text: str, lexicon: Lexicon | None) -> list[str]:
    with collecting() as problems:
        if lexicon and text:
            lexicon.prompts([(name, text)])
    return [f"{where}: {problem}" for problem in problems]


def _protocol(folder: Path, corpus: Corpus, lexicon: Lexicon | None) -> Iterator[str]:
    if (folder / "background").exists() and not any((folder / n).exists() for n in LISTS[2:]):
        read_background(folder, corpus)  # a list to train on, and no more
        return
    protocol = with_fixed_phrases(Protocol.read(folder, corpus), corpus, False)

    @cache
    def lines(file: str) -> dict[tuple[str, str], list[str]]:
        """Where a list names each pair of a model and an utterance."""
        places: dict[tuple[str, str], list[str]] = defaultdict(lambda: [str(folder / file)])
        for line in read_lines(folder / file):
            for name in [line.key] if file == "background" else line.fields:
                model = "" if file == "background" else line.key
                places.setdefault((model, name), []).append(line.place)
        return places

    for file, model, name, cause, culprit in protocol.leaks(corpus):
        yield f"{lines(file)[model, name][0]}: {cause}: {culprit}"
    for file, models in (("enroll", protocol.enroll), ("cohort", protocol.cohort)):
        for model, names in models.items():
            if len(speakers := corpus.by_speaker(names)) > 1:
                yield f"{lines(file)[model, names[0]][0]}: {model} mixes {' and '.join(speakers)}"
    owners = {model: corpus.by_speaker(names) for model, names in protocol.enroll.items()}
    seen: Counter = Counter()
    for model, name, target, prompt, _ in protocol.trials:
        where = lines("trials")[model, name][: seen[model, name] + 1][-1]
        seen[model, name] += 1
        speaker = corpus.utterances[name].speaker
        if (
            target is not None
            and speaker
            and owners[model]
            and target != (speaker in owners[model])
        ):
            enrolled = " and ".join(owners[model])
            yield f"{where}: wrong label; {speaker} speaks, and {model} is a model of {enrolled}"
        if prompt:
            yield from _wording(where, "this trial", prompt, lexicon)
