"""`spkver train corpus.root=DIR [OVERRIDE ...]`"""

from collections.abc import Sequence
from functools import partial

from spkver.cli import overrides
from spkver.settings import Settings
lazy from spkver.pipeline.packaging import train


def main(arguments: Sequence[str]) -> None:
    overrides.run("train", partial(_job, overrides.typed(arguments)), arguments, out="runs/model")


def _job(typed: overrides.Typed, settings: Settings) -> None:
    print(f"Written to {train(settings, *typed)}; give it to other verbs as --model")
