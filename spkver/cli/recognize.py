"""Print what each recording says."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from spkver.cli.everyday import kernels_for, model_parser
from spkver.cli.transcripts import add_outputs, write_outputs
from spkver.settings.methods import DecodingSettings
lazy from spkver.serving.recognizer import Recognizer

_HELP = {
    "grammar": "digits, digits:N, pairs, words:A,B,... or phones",
    "language_weight": "scales the grammar's probabilities",
    "insertion_penalty": "nats for each word",
    "opw": "the observation probability weight, which scales the emissions",
    "beam": "nats",
}


def main(arguments: Sequence[str]) -> None:
    parser = model_parser("recognize", __doc__)
    parser.add_argument("files", nargs="+", type=Path)
    for name, default in asdict(DecodingSettings()).items():
        flag, explained = "--" + name.replace("_", "-"), f"{_HELP[name]}; by default {default}"
        parser.add_argument(flag, type=type(default), default=default, help=explained)
    parser.add_argument(
        "--second-opinion",
        type=float,
        action="append",
        default=[],
        metavar="OPW",
        help="also decode at this weight, and say if the words agree",
    )
    add_outputs(parser)
    options = parser.parse_intermixed_args(arguments)
    decoding = {name: getattr(options, name) for name in _HELP}
    recognizer = Recognizer(options.model, options.device, trust_code=options.trust_code)
    with kernels_for(options.files):
        transcripts = recognizer.recognize(
            options.files, opinions=options.second_opinion, **decoding
        )
    write_outputs(options, options.files, transcripts)
    for file, transcript in zip(options.files, transcripts, strict=True):
        verdict = ["agreed" if transcript.agreed else "disputed"] * bool(options.second_opinion)
        print(file, transcript.text, *verdict, sep="\t")
