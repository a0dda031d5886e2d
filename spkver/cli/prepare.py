"""Lay out your copy of a corpus as a data directory, with a folder for each of its protocols."""

from collections.abc import Sequence
from pathlib import Path

from spkver.cli.arguments import Parser
from spkver.data.download import new_folder
lazy from spkver.data.preparation import READERS


def main(arguments: Sequence[str]) -> None:
    parser = Parser("prepare", __doc__)
    parser.add_argument("name", choices=READERS, type=str.lower)
    parser.add_argument("source", type=Path, help="the corpus as it was published")
    parser.add_argument("--to", type=Path, help="a new folder; by default corpora/NAME")
    options = parser.parse_args(arguments)
    target = options.to or Path("corpora", options.name)
    with new_folder(target) as folder:
        READERS[options.name](options.source, folder)
    protocols = sorted(str(path.parent) for path in target.rglob("trials"))
    print(f"Give corpus.root={target}, and as protocol.dir one of:", *protocols, sep="\n")
