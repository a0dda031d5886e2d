"""Set a store's threshold from labelled recordings that were not used to enrol."""

from collections.abc import Sequence
from pathlib import Path

from spkver.cli.everyday import print_json, store_parser
lazy from spkver.serving.verifier import Verifier


def main(arguments: Sequence[str]) -> None:
    parser = store_parser("calibrate", __doc__)
    parser.add_argument(
        "corpus", type=Path, help="a CSV file of path, speaker and text, or a data directory"
    )
    parser.add_argument(
        "--false-accepts",
        type=float,
        default=1.0,
        metavar="PERCENT",
        help="the share of impostors to let pass; by default 1",
    )
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    verifier = Verifier(
        options.store,
        options.model,
        digit_by_digit=options.digit_by_digit,
        device=options.device,
        threshold=0.0,  # so that an earlier calibration need not be readable
        trust_code=options.trust_code,
    )
    found = verifier.calibrate(options.corpus, options.false_accepts)
    rates = {"impostors": found.impostors, "users": found.users}
    if options.json:
        print_json(found._asdict() | {kind: rate._asdict() for kind, rate in rates.items()})
        return
    print(f"From {found.speakers} speakers, the threshold is now {found.threshold:+.2f}.")
    for kind, (trials, percent, low, high) in rates.items():
        interval = f"95% interval {low:.1f} to {high:.1f}"
        print(f"{kind}: {percent:.1f}% of {trials:,} trials pass ({interval})")
