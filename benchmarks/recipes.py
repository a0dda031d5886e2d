"""The larger recipes on a small and a larger corpus of real speech, each from an empty cache."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import CORPORA, command, network_settings

_NETWORK = network_settings()
_EXAMPLE = Path(__file__).parents[1] / "examples/filter_bank"
RECIPES = {
    "fusion": ["system=fusion"],
    "best": ["system=best"],
    "hybrid": [
        "system=hybrid",
        f"embedding.module={_NETWORK['embedding.module']}",
        f"embedding.options={{weights:'{_NETWORK['embedding.options']['weights']}'}}",
    ],
    "passphrase": ["system=passphrase"],
    "tdnn": ["frontend.projection=tdnn"],
    "filter_bank": ["system=hmm_map", "frontend=filter_bank", "--config-dir", _EXAMPLE],
}


def timed(corpus: str, verb: list[str], overrides: list) -> str:
    """The command's seconds, and those inside `evaluate`, which the Python API would take."""
    with TemporaryDirectory() as out:
        where = f"corpus.root={CORPORA / corpus}", f"protocol.dir={CORPORA / corpus}/fold1"
        run = command("-m", "spkver", *verb, *where, f"out={out}", "cache.dir=null", *overrides)
        results = Path(out).rglob("results.json")
        inside = sum(json.loads(path.read_text())["seconds"]["total"] for path in results)
    return f"{inside:.1f} | {run.seconds:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[*RECIPES, "reproduce"])
    print("| Recipe | telephone: Python | command | an4: Python | command |")
    for name in parser.parse_args().only:
        if name == "reproduce":
            cells = ["|", timed("an4", ["reproduce", "all"], [])]
        else:
            cells = [timed(corpus, ["evaluate"], RECIPES[name]) for corpus in ("telephone", "an4")]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
