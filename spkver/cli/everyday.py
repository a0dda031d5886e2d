"""What the everyday verbs share."""

import json
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from spkver.cli.arguments import Parser
lazy from spkver import kernels
lazy from spkver.systems.verifier import Decision, Verifier

_FEW, _SMALL_BYTES = 12, 2**23


def model_parser(verb: str, description: str | None) -> Parser:
    parser = Parser(verb, description)
    parser.add_argument(
        "--model", type=Path, help="a file from `spkver train`; by default, English"
    )
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    return parser


def add_reading(parser: Parser) -> None:
    parser.add_argument("--digit-by-digit", action="store_true", help='read 26 as "two six"')


def store_parser(verb: str, description: str | None) -> Parser:
    parser = model_parser(verb, description)
    parser.add_argument("--store", type=Path, required=True, help="the folder of enrolled speakers")
    add_reading(parser)
    return parser


def add_trial(parser: Parser) -> None:
    parser.add_argument("file", type=Path)
    parser.add_argument("--text", required=True, help="what the speaker was asked to say")
    parser.add_argument(
        "--false-accepts",
        type=float,
        default=1.0,
        metavar="PERCENT",
        help="the share of impostors to let pass; by default 1",
    )
    parser.add_argument("--json", action="store_true")


def verifier_of(options: Namespace) -> Verifier:
    rate = getattr(options, "false_accepts", 1.0)
    return Verifier(options.store, options.model, rate, options.digit_by_digit, options.device)


def kernels_for(files: Sequence[Path], speakers: int = 1) -> AbstractContextManager:
    """A few short recordings are done long before Numba could compile its kernels."""
    size = sum(file.stat().st_size for file in files if file.is_file())
    small = len(files) * speakers <= _FEW and size <= _SMALL_BYTES
    return kernels.uncompiled() if small else nullcontext()


def described(decision: Decision) -> str:
    lines = [f"{'ACCEPT' if decision else 'REJECT'} {decision.name}: {decision.reason}"]
    if decision.llr is not None:
        lines.append(
            f"log-likelihood ratio {decision.llr:+.2f} (threshold {decision.threshold:+.2f})"
        )
        verdict = "passed" if decision.text_ok else "failed"
        lines.append(
            f"text check {verdict} (other words fit better by {decision.text_shortfall:.0f} nats)"
        )
    return "\n".join(lines)


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, allow_nan=False))
