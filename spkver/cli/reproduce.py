"""`spkver reproduce NAME corpus.root=DIR [OVERRIDE ...]`"""

from collections.abc import Sequence
from functools import partial

from spkver.cli import overrides
from spkver.cli.composition import key_of
from spkver.errors import InputError
from spkver.settings import Settings
from spkver.settings.changes import differences, value_of
from spkver.settings.presets import preset
from spkver.studies.thesis import TABLES
lazy from spkver.studies.opw import reproduce_opw
lazy from spkver.studies.reproduction import reproduce_tables, tables_for

_NAMES = (*TABLES, "all", "opw_table1", "opw_table2")


def main(arguments: Sequence[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help"):
        print(f"usage: {__doc__.strip('`')}\n\nNAME is one of: {', '.join(_NAMES)}")
        print("The overrides are those of: spkver evaluate --help")
    elif name in _NAMES:
        experiment = "thesis" if name in (*TABLES, "all") else "opw"
        job = partial(_job, name, experiment, overrides.typed(rest).given)
        chosen = any(key_of(argument) == "experiment" for argument in rest)
        rest += [] if chosen else [f"experiment={experiment}"]
        overrides.run("reproduce", job, rest, out="runs/reproduce")
    else:
        raise InputError(f"no table '{name}'; choose from {', '.join(_NAMES)}")


def _job(name: str, experiment: str, given: list[str], settings: Settings) -> None:
    changes = differences(settings, Settings().updated(preset("experiment", experiment)))
    changes |= {key: value_of(settings, key) for key in given}
    if experiment == "opw":
        print(reproduce_opw(name, changes))
    else:
        for page in reproduce_tables(tables_for(changes) if name == "all" else [name], changes):
            print(page, flush=True)
    print(f"Written to {settings.out}")
