"""Print random digits for a speaker to say, so that an old recording is of no use."""

import os
from collections.abc import Sequence
from pathlib import Path

from spkver.cli.everyday import model_parser
lazy from spkver.systems.verifier import Verifier


def main(arguments: Sequence[str]) -> None:
    parser = model_parser("prompt", __doc__)
    parser.add_argument("--store", type=Path, help="use this store's model")
    parser.add_argument("--length", type=int, default=6)
    options = parser.parse_args(arguments)
    verifier = Verifier(options.store or os.devnull, options.model, device=options.device)
    print(verifier.prompt(options.length))
