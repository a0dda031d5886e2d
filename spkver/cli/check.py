"""List every problem in a corpus and its protocols. Exits 0 if there is none, and else 1."""

from collections.abc import Sequence
from pathlib import Path

from spkver.cli.arguments import Parser
from spkver.settings import Settings
from spkver.settings.inputs import LAYOUTS
lazy from spkver.pipeline.check import check, grouped


def main(arguments: Sequence[str]) -> int:
    parser = Parser("check", __doc__)
    parser.add_argument("root", metavar="DIR", help="a data directory, a manifest or a layout")
    parser.add_argument("--layout", choices=LAYOUTS, type=lambda name: name.replace("-", "_"))
    parser.add_argument("--lexicon", help="by default lexicon.txt, or else the built-in one")
    parser.add_argument("--language", help="of numerals and of the built-in lexicon: en or es")
    parser.add_argument("--features", metavar="SCP", help="ready-made features, instead of audio")
    parser.add_argument(
        "--protocol", type=Path, action="append", help="by default, every folder of lists in DIR"
    )
    parser.add_argument("--all", action="store_true", help="even problems that repeat")
    options = parser.parse_args(arguments)
    corpus = {key: getattr(options, key) for key in ("root", "layout", "lexicon", "features")}
    settings = Settings().updated({"corpus": corpus, "lexicon.language": options.language})

    problems, utterances, protocols = check(settings, options.protocol or ())
    counts = _counted(len(problems), "problem"), _counted(utterances, "utterance")
    lines = problems if options.all else grouped(problems)
    print(*lines, "{} in {} and {}".format(*counts, _counted(protocols, "protocol")), sep="\n")
    return int(bool(problems))


def _counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'s' * (count != 1)}"
