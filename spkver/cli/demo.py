"""`spkver demo [OVERRIDE ...]`"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from spkver.cli import evaluate, overrides
from spkver.errors import UnreadError
from spkver.files import RUN_FILES
from spkver.settings import Settings
lazy from spkver.data.synthetic import synthesize_corpus


def main(arguments: Sequence[str]) -> None:
    job = partial(_job, overrides.typed(arguments))
    overrides.run("demo", job, arguments, out="runs/demo", outputs=RUN_FILES)


def _job(typed: overrides.Typed, settings: Settings) -> float:
    if settings.corpus != Settings.corpus or settings.protocol.dir or settings.protocol.name:
        raise UnreadError("the demo makes its own corpus and protocol; for yours: spkver evaluate")
    root = Path(settings.out, "synthetic-corpus")
    print(f"Making synthetic speech with eSpeak NG in {root}", flush=True)
    synthesize_corpus(root, seed=settings.seed, language=settings.lexicon.language or "en")
    where = {"corpus.root": root, "protocol.dir": root / "protocol"}
    eer = evaluate.job(typed, settings.updated(where))
    print("These figures are of synthetic speech, and say nothing of real voices.")
    return eer
