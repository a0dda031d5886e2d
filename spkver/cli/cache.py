"""Show the cache's size by stage, or prune it. Pruning also clears away what killed jobs left."""

import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from functools import partial
from math import inf

from spkver.cli.arguments import Parser
from spkver.errors import InputError
from spkver.pipeline.housekeeping import Entry, cache_folder, entries, prune

_SECONDS = {"h": 3600.0, "d": 86400.0, "w": 7 * 86400.0}
_BYTES = {"kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}


def main(arguments: Sequence[str]) -> None:
    parser = Parser("cache", __doc__)
    add = parser.add_argument
    add("action", nargs="?", choices=("show", "prune"), default="show")
    add("--dir", default="auto", help="as cache.dir; by default, the user's cache folder")
    add("--older-than", type=partial(_amount, _SECONDS), default=inf, help="unused for, say, 30d")
    add("--max-size", type=partial(_amount, _BYTES), default=inf, help="keep the newest, say, 20GB")
    add("--all", action="store_true", help="every entry")
    options = parser.parse_args(arguments)
    folder, size = cache_folder(options.dir), 0 if options.all else options.max_size
    if options.dir != "auto" and not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if options.action == "prune":
        print(_row("removed", prune(folder, options.older_than, size)))
    elif min(options.older_than, size) < inf:
        raise InputError("to remove entries, say: spkver cache prune ...")
    found = entries(folder)
    for stage in sorted({entry.stage for entry in found}):
        print(_row(stage, [entry for entry in found if entry.stage == stage]))
    print(f"{_row('total', found)}  in {folder}")


def _amount(units: dict[str, float], text: str) -> float:
    for unit, factor in units.items():
        if number := re.fullmatch(rf"(\d+\.?\d*) ?{unit}", text, re.IGNORECASE):
            return float(number[1]) * factor
    raise ArgumentTypeError(f"{text} is not a number followed by {', '.join(units)}")


def _row(name: str, found: list[Entry]) -> str:
    return f"{name:<12}{len(found):>7,} files{sum(entry.size for entry in found) / 1e6:>12,.1f} MB"
