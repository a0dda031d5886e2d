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
    download(options.name, target, options.url)
    print(f"{options.name} ({home.credit}) is in {target}. Try:")
    root, fold = quote(str(target)), quote(str(target / "fold1"))
    print(f"spkver evaluate corpus.root={root} protocol.dir={fold}")
