"""Which enrolled speaker is this? Exits 0 if one is accepted, 1 if none is and 2 on an error."""

from collections.abc import Sequence
from pathlib import Path

from spkver.cli.everyday import (
    add_threshold,
    described,
    kernels_for,
    print_json,
    store_parser,
    verifier_of,
)

_SHOWN = 5


def main(arguments: Sequence[str]) -> int:
    parser = store_parser("identify", __doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--text", help="what the speaker was asked to say; none for pass-phrases")
    add_threshold(parser)
    options = parser.parse_args(arguments)
    verifier = verifier_of(options)
    with kernels_for([options.file], len(verifier.speakers())):
        best, *others = decisions = verifier.identify(options.file, options.text)
    if options.json:
        print_json([decision._asdict() for decision in decisions])
    else:
        print(described(best))
        for other in [other for other in others if other.llr is not None][:_SHOWN]:
            print(f"then {other.name}: {other.llr:+.2f}")
        for other in others if best.llr is not None else ():
            if other.llr is None:
                print(f"not tried: {other.name}: {other.reason}")
    return 0 if best else 1
