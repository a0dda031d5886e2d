"""Fetch an open corpus from its public home."""

from collections.abc import Sequence
from pathlib import Path
from shlex import quote

from spkver.cli.arguments import Parser
from spkver.data.download import HOMES, download


def main(arguments: Sequence[str]) -> None:
    parser = Parser("download", __doc__)
    parser.add_argument("name", choices=HOMES, type=lambda name: name.lower().replace("-", "_"))
    parser.add_argument("--to", type=Path, help="a new folder; by default corpora/NAME")
    parser.add_argument("--url", help="a mirror of the corpus's tar archive")
    options = parser.parse_args(arguments)
    home, target = HOMES[options.name], options.to or Path("corpora", options.name)
    download(options.url or home.url, target)
    print(f"{options.name} ({home.credit}) is in {target}. Try:")
    print(f"spkver evaluate corpus={options.name} corpus.root={quote(str(target))} protocol=fold1")
