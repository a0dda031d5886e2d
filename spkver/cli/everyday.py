"""What the everyday verbs share."""

import json
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from spkver.cli.arguments import Parser
lazy from spkver import kernels
lazy from spkver.serving.verifier import Decision, Verifier

_FEW = 12  # recordings, or speakers


def model_parser(verb: str, description: str | None) -> Parser:
    parser = Parser(verb, description)
    parser.add_argument(
        "--model", type=Path, help="a file from `spkver train`; by default, English"
    )
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument(
        "--trust-code", action="store_true", help="let the model import the classes that it names"
    )
    return parser


def add_reading(parser: Parser) -> None:
    parser.add_argument("--digit-by-digit", action="store_true", help='read 26 as "two six"')


def store_parser(verb: str, description: str | None) -> Parser:
    parser = model_parser(verb, description)
    parser.add_argument("--store", type=Path, required=True, help="the folder of enrolled speakers")
    add_reading(parser)
    return parser


def add_threshold(parser: Parser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--false-accepts",
        type=float,
        metavar="PERCENT",
        help="the share of impostors to let pass; by default 1, or as last calibrated",
    )
    choice.add_argument("--threshold", type=float, metavar="LLR", help="or the threshold itself")
    parser.add_argument("--json", action="store_true")


def verifier_of(options: Namespace) -> Verifier:
    return Verifier(
        options.store,
        options.model,
        getattr(options, "false_accepts", None),
        options.digit_by_digit,
        options.device,
        threshold=getattr(options, "threshold", None),
        trust_code=options.trust_code,
    )


def kernels_for(files: Sequence[Path], speakers: int = 1) -> AbstractContextManager:
    """A few short recordings are done long before Numba could compile its kernels."""
    return kernels.uncompiled() if len(files) * speakers <= _FEW else nullcontext()


def described(decision: Decision) -> str:
    lines = [f"{'ACCEPT' if decision else 'REJECT'} {decision.name}: {decision.reason}"]
    if decision.llr is not None:
        lines.append(
            f"log-likelihood ratio {decision.llr:+.2f} (threshold {decision.threshold:+.2f})"
        )
        verdict = "passed" if decision.text_ok else "failed"
        check = (
            "pass-phrase check {} (it differs by {:.0f}% of what is allowed)"
            if decision.passphrase
            else "text check {} (other words fit better by {:.0f} nats)"
        )
        lines.append(check.format(verdict, decision.text_shortfall))
    return "\n".join(lines)


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, allow_nan=False))
