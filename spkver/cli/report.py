"""Turn the runs under a folder into tables and plots, or compare two runs."""

from collections.abc import Sequence
from pathlib import Path

from spkver.cli.arguments import Parser
lazy from spkver.studies.report import paired, report


def main(arguments: Sequence[str]) -> None:
    parser = Parser("report", __doc__)
    parser.add_argument("folder", metavar="DIR", type=Path, help="a sweep's `out`, or one run's")
    parser.add_argument("--pool", action="store_true", help="join runs that differ only in fold")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--out", type=Path, help="where to write; by default DIR/report")
    either.add_argument("--against", type=Path, help="another run, for a paired test of the EERs")
    options = parser.parse_args(arguments)

    if options.against:
        difference = paired(options.folder, options.against, options.pool)
        print(f"EER of {options.folder} less that of {options.against}:")
        print("{:+.2f} points (95% interval {:+.2f} to {:+.2f}), p = {:.3f}".format(*difference))
    else:
        out = options.out or options.folder / "report"
        print(f"{report(options.folder, out, options.pool)}\nWritten to {out}")
