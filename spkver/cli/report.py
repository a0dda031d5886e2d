"""Turn the runs under a folder into tables and plots, or compare two runs."""

from collections.abc import Sequence
from pathlib import Path

from spkver.cli.arguments import Parser
from spkver.studies.labels import METRICS
lazy from spkver.studies.report import paired, report


def main(arguments: Sequence[str]) -> None:
    parser = Parser("report", __doc__)
    parser.add_argument("folder", metavar="DIR", type=Path, help="a sweep's `out`, or one run's")
    parser.add_argument("--pool", action="store_true", help="join runs that differ only in fold")
    parser.add_argument("--metric", choices=METRICS, help="by default eer")
    parser.add_argument("--x", metavar="SETTING", help="across; by default the first that is swept")
    parser.add_argument("--by", metavar="SETTING", help="a line and a row for each of its values")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--out", type=Path, help="where to write; by default DIR/report")
    either.add_argument("--against", type=Path, help="another run, for a paired test of the EERs")
    options = parser.parse_args(arguments)

    if options.against and (options.metric or options.x or options.by):
        parser.error("--against compares EERs, and takes no --metric, --x or --by")
    if options.against:
        difference = paired(options.folder, options.against, options.pool)
        print(f"EER of {options.folder} less that of {options.against}:")
        print("{:+.2f} points (95% interval {:+.2f} to {:+.2f}), p = {:.3f}".format(*difference))
    else:
        out = options.out or options.folder / "report"
        chosen = {"metric": options.metric or "eer", "x": options.x, "by": options.by}
        print(f"{report(options.folder, out, options.pool, **chosen)}\nWritten to {out}")
