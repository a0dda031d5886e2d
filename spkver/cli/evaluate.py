"""`spkver evaluate corpus.root=DIR protocol.dir=DIR [OVERRIDE ...]`"""

from collections.abc import Sequence
from functools import partial
from math import nan

from spkver.cli import overrides
from spkver.files import RUN_FILES
from spkver.settings import Settings
lazy from spkver.pipeline.evaluation import describe, evaluate


def main(arguments: Sequence[str]) -> None:
    overrides.run(
        "evaluate", partial(job, overrides.typed(arguments)), arguments, outputs=RUN_FILES
    )


def job(typed: overrides.Typed, settings: Settings, settled: Sequence[str] = ()) -> float:
    """Returns the EER, for a sweeper to minimise."""
    results = evaluate(settings, *typed, settled)
    print(describe(results))
    return results.get("eer", nan)
