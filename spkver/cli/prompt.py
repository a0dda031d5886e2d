"""Print random digits for a speaker to say, so that an old recording is of no use."""

import os
from collections.abc import Sequence
from pathlib import Path

from spkver.cli.everyday import model_parser
lazy from spkver.serving.verifier import Verifier


def main(arguments: Sequence[str]) -> None:
    parser = model_parser("prompt", __doc__)
    parser.add_argument("name", nargs="?", help="keep the prompt for `verify NAME --prompted`")
    parser.add_argument("--store", type=Path, help="use this store's model")
    parser.add_argument("--length", type=int, default=6)
    parser.add_argument("--seconds", type=float, help="for which it is kept; by default 120")
    options = parser.parse_args(arguments)
    if options.name is not None and not options.store:
        parser.error("a speaker's prompt needs --store")
    if options.seconds is not None and options.name is None:
        parser.error("--seconds needs a speaker's name")
    store = options.store or os.devnull
    verifier = Verifier(store, options.model, device=options.device, trust_code=options.trust_code)
    if options.name is None:
        print(verifier.prompt(options.length))
    else:
        lasting = {} if options.seconds is None else {"seconds": options.seconds}
        print(verifier.challenge(options.name, options.length, **lasting))
