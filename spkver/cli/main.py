"""Hands the command line to a verb, and turns bad input into one line."""

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

import spkver
from spkver.errors import InputError

VERBS = {
    "enroll": "enrol a speaker from recordings",
    "verify": "accept or reject a recording as a speaker saying a text",
    "identify": "find which enrolled speaker is speaking",
    "calibrate": "set a store's threshold from your own labelled recordings",
    "speakers": "list or delete enrolled speakers",
    "prompt": "print random digits to say",
    "recognize": "print what recordings say",
    "align": "print when each word of a text was said",
    "train": "make a model for these verbs from your own corpus",
    "demo": "run the whole job on synthetic speech",
    "evaluate": "train, enrol and score a protocol; -m sweeps",
    "rerun": "evaluate again, with the settings in a results.json",
    "reproduce": "run a table of the thesis, beside its published figures",
    "report": "turn finished runs into tables and plots",
    "metrics": "measure any toolkit's scores against a key",
    "fuse": "fuse or calibrate such scores",
    "cache": "show or prune the cache",
    "check": "list every problem in a corpus and its protocol",
    "features": "write a corpus's features as Kaldi or HTK files",
    "download": "fetch an open corpus",
    "prepare": "lay out RSR2015, RedDots or SdSV as a data directory with protocols",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 2 for bad input."""
    verb, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if verb in ("-h", "--help", "--version"):
        print(f"spkver {spkver.__version__}" if verb == "--version" else _usage())
        return 0
    try:
        if verb not in VERBS:
            raise InputError(f"no verb '{verb}'; choose from {', '.join(VERBS)}")
        return import_module(f"spkver.cli.{verb}").main(rest) or 0
    except (InputError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}" if named else error  # type: ignore[union-attr]
        print(f"spkver: {cause}", file=sys.stderr)
        return 2
    except Exception:  # Python's own status would be 1, which `verify` gives to a rejection
        traceback.print_exc()
        return 2
    except KeyboardInterrupt:
        return 130


def command() -> int:
    """`main` as a program. Collecting garbage and faulting in small pages would cost it seconds."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch asks Linux for huge pages
    gc.set_threshold(200_000, 20, 100)
    statuses: list[int] = []
    atexit.register(_exit_at_once, statuses)  # registered first, so it runs last
    statuses.append(main())
    return statuses[0]


def _exit_at_once(statuses: list[int]) -> None:
    """Once a verb has returned, skip taking torch's modules apart, which takes a second or more."""
    for status in statuses:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def _usage() -> str:
    verbs = "\n".join(f"  {verb:<10} {purpose}" for verb, purpose in VERBS.items())
    return f"usage: spkver VERB [--help] ...\n\n{spkver.__doc__}\n\n{verbs}"
