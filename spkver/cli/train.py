"""`spkver train corpus.root=DIR [OVERRIDE ...]`"""

from collections.abc import Sequence

from spkver.cli import overrides
from spkver.settings import Settings


def main(arguments: Sequence[str]) -> None:
    overrides.run("train", _job, arguments, out="runs/model")


def _job(settings: Settings) -> None:
    from spkver.pipeline.packaging import train

    print(f"Written to {train(settings)}; give it to other verbs as --model")
