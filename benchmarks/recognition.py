"""Digit strings by unseen speakers: recognition beside PocketSphinx, and the text check."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from pocketsphinx import Decoder

from benchmarks.harness import CORPORA
from spkver import Recognizer, Settings, train
from spkver.data.audio import read_audio
from spkver.evaluation.words import WordErrors
from spkver.language.vocabulary import digits
from spkver.pipeline.experiment import Experiment
from spkver.pipeline.task import Task
from spkver.pipeline.workspace import workspace
from spkver.studies.digit_strings import digit_strings, unseen_strings

FOLDS = ("fold1", "fold2")


def on(corpus: str, fold: str, scratch: Path) -> Settings:
    root = CORPORA / corpus
    protocol = {"dir": root / fold} if (root / fold).exists() else {"name": fold}
    where = {"corpus.root": root, "protocol": protocol, "cache.dir": scratch / "cache"}
    return Settings().updated({**where, "out": scratch})


def against_pocketsphinx(scratch: Path) -> None:
    """Each side has its model loaded, then reads the files and decodes them by a digit loop."""
    said, heard, seconds = [], {"spkver": [], "PocketSphinx": []}, Counter()
    for fold in FOLDS:
        task = Task.read(settings := on("an4", fold, scratch))
        names = unseen_strings(task)
        files = [task.corpus.utterances[name].source.path for name in names]
        said += [_merged(task.prompt(name)) for name in names]

        recognizer = Recognizer(train(settings.updated({"system": "hmm_map"})))
        recognizer.recognize(files[:1])
        start = perf_counter()
        heard["spkver"] += [_merged(own.text.split()) for own in recognizer.recognize(files)]
        seconds["spkver"] += perf_counter() - start

        decoder = Decoder(lm=None, loglevel="FATAL")
        words = " | ".join(digits(task.lexicon))
        decoder.add_jsgf_string("digits", f"#JSGF V1.0; grammar digits; public <s> = ({words})*;")
        decoder.activate_search("digits")
        start = perf_counter()
        for file in files:
            decoder.start_utt()
            decoder.process_raw(
                (read_audio(file).samples * 32768).astype(np.int16).tobytes(), full_utt=True
            )
            decoder.end_utt()
            heard["PocketSphinx"].append(
                _merged(decoder.hyp().hypstr.split() if decoder.hyp() else ())
            )
        seconds["PocketSphinx"] += perf_counter() - start
    for name, own in heard.items():
        errors = WordErrors.of(said, own)
        print(f"{name}: word error {errors.word_error:.2f}% in {seconds[name]:.2f} s; {errors}")


def _merged(words: tuple[str, ...] | list[str]) -> list[str]:
    """Zero and oh are one digit."""
    return [word.replace("oh", "zero") for word in words]


def text_check(corpus: str, scratch: Path) -> None:
    """The share of the right speaker's readings that pass, by what was asked for."""
    passed: dict[str, list[bool]] = {"right": [], "one_word": [], "random": []}
    for fold in FOLDS:
        settings = on(corpus, fold, scratch)
        strings = digit_strings(Task.read(settings), scratch / corpus / fold, 6, 100, seed=1)
        for kind, own in passed.items():
            task = strings if kind == "right" else strings.with_wrong_text(kind, seed=1)
            with workspace(settings, task) as space:
                trials = task.protocol.trials[-len(strings.protocol.trials) :]
                own += (Experiment(space, settings).said(trials)).tolist()
    shares = ", ".join(f"{kind} {100 * np.mean(own):.2f}%" for kind, own in passed.items())
    print(
        f"{corpus}: of {len(passed['right']):,} strings, the text check passes {shares}", flush=True
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        against_pocketsphinx(Path(folder))
        for name in ("arabic-digits", "an4", "fsdd"):
            text_check(name, Path(folder))
