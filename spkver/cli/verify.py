"""Is this the named speaker, saying the text? Exits 0 to accept, 1 to reject and 2 on an error."""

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
from spkver.files import write_bytes
lazy from spkver.data.audio import read_audio
lazy from spkver.serving.explanation import evidence_picture


def main(arguments: Sequence[str]) -> int:
    parser = store_parser("verify", __doc__)
    parser.add_argument("name")
    parser.add_argument("file", type=Path)
    asked = parser.add_mutually_exclusive_group()
    asked.add_argument("--text", help="what the speaker was asked to say; none for a pass-phrase")
    asked.add_argument(
        "--prompted", action="store_true", help="use up the last of `spkver prompt NAME` instead"
    )
    add_threshold(parser)
    parser.add_argument(
        "--plot", type=Path, help="a PNG of the alignment and each phone's evidence"
    )
    options = parser.parse_args(arguments)
    if options.plot and options.plot.suffix.lower() != ".png":
        parser.error("--plot takes the name of a .png file")
    if options.plot and options.text is None:
        parser.error("--plot needs --text")
    verifier = verifier_of(options)
    claim = options.name, options.file, options.text
    with kernels_for([options.file]):
        decision = verifier.answer(*claim[:2]) if options.prompted else verifier.verify(*claim)
        evidence = options.plot and verifier.evidence(*claim)
    if options.plot:
        write_bytes(
            options.plot, evidence_picture(read_audio(options.file), evidence, described(decision))
        )
    print_json(decision._asdict()) if options.json else print(described(decision))
    return 0 if decision else 1
