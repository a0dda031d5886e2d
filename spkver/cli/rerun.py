"""`spkver rerun RESULTS.json [KEY=VALUE ...]` evaluates again, with the settings of that run."""

from collections.abc import Sequence
from pathlib import Path

from spkver.cli import evaluate, overrides
from spkver.errors import InputError
from spkver.settings import Settings
from spkver.settings.changes import differences
lazy from spkver.studies.results import RESULTS, read_record


def main(arguments: Sequence[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help"):
        print(
            f"usage: {__doc__.replace('`', '')}\nIts files go to `rerun` beside it, or to out=DIR."
        )
        return
    path = Path(name, RESULTS) if Path(name).is_dir() else Path(name)
    config = read_record(path, "config")["config"]
    if not isinstance(config, dict):
        raise InputError(f"{path}: damaged, or not written by spkver")
    changes, recorded = overrides.plain(rest), Settings().updated(config)
    settings = recorded.updated({"out": path.parent / "rerun", **changes})
    # What the run itself let pass is let pass again.
    settled = [name for name in differences(recorded, Settings()) if name not in changes]
    evaluate.job(overrides.Typed([*changes], []), settings, settled)
