"""List the speakers of a store, or delete one."""

from collections.abc import Sequence
from pathlib import Path

from spkver.cli.arguments import Parser
from spkver.errors import InputError
lazy from spkver.serving.store import Store


def main(arguments: Sequence[str]) -> None:
    parser = Parser("speakers", __doc__)
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--delete", metavar="NAME")
    options = parser.parse_args(arguments)
    if not options.store.is_dir():
        raise InputError(f"{options.store}: no such store")
    store = Store(options.store)
    if options.delete is not None:
        store.delete(options.delete)
    else:
        print("".join(f"{name}\n" for name in store.names()), end="")
