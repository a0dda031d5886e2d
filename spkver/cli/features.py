"""`spkver features kaldi|htk corpus.root=DIR out=DIR [OVERRIDE ...]`"""

from collections.abc import Sequence
from functools import partial

from spkver.cli import overrides
from spkver.errors import InputError
from spkver.settings import Settings
lazy from spkver.pipeline.export import export_features


def main(arguments: Sequence[str]) -> None:
    form, *rest = arguments or ["--help"]
    if form in ("-h", "--help"):
        print(f"usage: {__doc__.strip('`')}\n\nkaldi writes OUT/feats.ark and OUT/feats.scp;")
        print("htk writes a file for each utterance in OUT/htk, and OUT/htk.scp.")
        print("The corpus and frontend overrides are those of: spkver evaluate --help")
    elif form in ("kaldi", "htk"):
        job = partial(_job, form == "htk", overrides.typed(rest).given)
        overrides.run("features", job, rest, out="runs/features")
    else:
        raise InputError(f"name the format first, kaldi or htk, not '{form}'")


def _job(htk: bool, given: list[str], settings: Settings) -> None:
    print(f"The features are listed in {export_features(settings, htk, given)}")
