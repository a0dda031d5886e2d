"""Enrol a speaker from six phrases of known text, or from three takes of a pass-phrase."""

from collections.abc import Sequence
from pathlib import Path

from spkver.cli.everyday import kernels_for, store_parser, verifier_of


def main(arguments: Sequence[str]) -> None:
    parser = store_parser("enroll", __doc__)
    parser.add_argument("name")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument(
        "--text", action="append", help="once, or once for each file; none for a pass-phrase"
    )
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--add", action="store_true", help="add to an enrolled speaker")
    existing.add_argument("--overwrite", action="store_true", help="replace an enrolled speaker")
    parser.add_argument("--trust-text", action="store_true", help="even if other words are heard")
    parser.add_argument("--force", action="store_true", help="--add even if the voice differs")
    options = parser.parse_intermixed_args(arguments)
    with kernels_for(options.files):
        count = verifier_of(options).enroll(
            options.name,
            options.files,
            options.text,
            add=options.add,
            overwrite=options.overwrite,
            trust_text=options.trust_text,
            force=options.force,
        )
    print(
        f"{options.name} is enrolled in {options.store} from {count} recording{'s' * (count > 1)}"
    )
