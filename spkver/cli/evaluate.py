"""`spkver evaluate corpus.root=DIR protocol.dir=DIR [OVERRIDE ...]`"""

from collections.abc import Sequence

from spkver.cli import overrides
from spkver.settings import Settings


def main(arguments: Sequence[str]) -> None:
    overrides.run("evaluate", job, arguments)


def job(settings: Settings) -> float:
    """Returns the EER, for a sweeper to minimise."""
    from spkver.pipeline.evaluation import describe, evaluate  # late, to keep --help quick

    results = evaluate(settings)
    print(describe(results))
    return results["eer"]
