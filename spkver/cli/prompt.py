"""Print random digits for a speaker to say, so that an old recording is of no use."""

import os
from collections.abc import Sequence
from pathlib import Path

from spkver.cli.everyday import model_parser


def main(arguments: Sequence[str]) -> None:
    parser = model_parser("prompt", __doc__)
    parser.add_argument("--store", type=Path, help="use this store's model")
    parser.add_argument("--length", type=int, default=6)
    options = parser.parse_args(arguments)
    from spkver.systems.verifier import Verifier

    print(Verifier(options.store or os.devnull, options.model).prompt(options.length))
