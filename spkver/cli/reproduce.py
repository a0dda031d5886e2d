"""`spkver reproduce NAME corpus.root=DIR [OVERRIDE ...]`"""

from collections.abc import Sequence
from functools import partial

from spkver.cli import overrides
from spkver.errors import InputError
from spkver.settings import Settings
from spkver.settings.changes import differences
from spkver.studies.thesis import TABLES

_NAMES = (*TABLES, "all", "opw_table1", "opw_table2")


def main(arguments: Sequence[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help"):
        print(f"usage: {__doc__.strip('`')}\n\nNAME is one of: {', '.join(_NAMES)}")
        print("The overrides are those of: spkver evaluate --help")
    elif name in _NAMES:
        overrides.run("reproduce", partial(_job, name), rest, out="runs/reproduce")
    else:
        raise InputError(f"no table '{name}'; choose from {', '.join(_NAMES)}")


def _job(name: str, settings: Settings) -> None:
    from spkver.studies.opw import reproduce_opw
    from spkver.studies.reproduction import reproduce, tables_for

    changes = differences(settings, Settings())
    for own in tables_for(changes) if name == "all" else [name]:
        print((reproduce if own in TABLES else reproduce_opw)(own, changes), flush=True)
    print(f"Written to {settings.out}")
