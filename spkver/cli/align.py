"""Print when each word of a known text was said."""

from collections.abc import Sequence
from pathlib import Path

from spkver.cli.everyday import add_reading, kernels_for, model_parser
from spkver.cli.transcripts import add_outputs, write_outputs
lazy from spkver.serving.recognizer import Recognizer


def main(arguments: Sequence[str]) -> None:
    parser = model_parser("align", __doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--text", required=True)
    add_reading(parser)
    add_outputs(parser)
    options = parser.parse_args(arguments)
    recognizer = Recognizer(options.model, options.device, trust_code=options.trust_code)
    with kernels_for([options.file]):
        transcript = recognizer.align(
            options.file, options.text, digit_by_digit=options.digit_by_digit
        )
    write_outputs(options, [options.file], [transcript])
    for label, start, end, phones in transcript.words:
        print(f"{start:6.2f} {end:6.2f}  {label:<12} {' '.join(phone.label for phone in phones)}")
