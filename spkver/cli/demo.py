"""`spkver demo [OVERRIDE ...]`"""

from collections.abc import Sequence
from pathlib import Path

from spkver.cli import evaluate, overrides
from spkver.settings import Settings


def main(arguments: Sequence[str]) -> None:
    overrides.run("demo", _job, arguments, out="runs/demo")


def _job(settings: Settings) -> float:
    from spkver.data.synthetic import synthesize_corpus

    root = Path(settings.out, "synthetic-corpus")
    print(f"Making synthetic speech with eSpeak NG in {root}", flush=True)
    synthesize_corpus(root, seed=settings.seed, language=settings.lexicon.language or "en")
    eer = evaluate.job(settings.updated({"corpus.root": root, "protocol.dir": root / "protocol"}))
    print("These figures are of synthetic speech, and say nothing of real voices.")
    return eer
