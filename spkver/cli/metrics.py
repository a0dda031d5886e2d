"""Measure any toolkit's scores against a key. The lines may be in any order."""

import json
from collections.abc import Sequence
from math import isfinite
from pathlib import Path
from typing import Any

from spkver.cli.arguments import Parser
from spkver.errors import InputError
lazy from spkver.evaluation.metrics import Cost
lazy from spkver.interchange.score_files import KINDS, read_key, read_scores
lazy from spkver.metrics import eer, measure


def main(arguments: Sequence[str]) -> None:
    parser = Parser("metrics", __doc__)
    add = parser.add_argument
    add("scores", type=Path, help="lines of: model test score")
    add("--key", type=Path, required=True, help="lines of: model test label; or of: 1 model test")
    add(
        "--cost",
        default="sre08",
        help="sre08 (default), sre10, sre16, sre18, sre21, voxceleb, voxsrc, sdsv, or"
        " PRIOR,MISS,FALSE_ACCEPT",
    )
    add("--det", type=Path, help="a .png, .pdf or .svg file for the DET curve")
    add("--json", action="store_true")
    options = parser.parse_args(arguments)

    key, scored = read_key(options.key), read_scores(options.scores)
    scores, targets = scored.at(key), key.values == 0
    if targets.all() or not targets.any():
        raise InputError(f"{options.key}: error rates need both target and nontarget trials")
    figures = measure(scores, targets, _cost(options.cost), options.det)
    figures |= {"cost": options.cost, "not_in_key": len(scored.values) - len(scores), "by_kind": {}}
    for place, kind in enumerate(KINDS[1:-1], 1):
        if (among := key.values == place).any():
            both = among | targets
            figures["by_kind"][kind] = {
                "trials": int(among.sum()),
                "eer": eer(scores[both], targets[both]),
            }
    if not isfinite(figures["cllr"]):  # an infinite score was wrong
        figures["cllr"] = None
    print(json.dumps(figures) if options.json else _described(figures))


def _cost(text: str) -> str | Cost:
    try:
        return Cost(*map(float, text.split(",")[:4]))
    except ValueError, TypeError:
        return text.lower()


def _described(figures: dict[str, Any]) -> str:
    cllr = "infinite" if figures["cllr"] is None else f"{figures['cllr']:.4f}"
    rows = {
        "EER": f"{figures['eer']:.3f}%",
        **{
            f"EER against {kind}": f"{found['eer']:.3f}%"
            for kind, found in figures["by_kind"].items()
        },
        "minDCF": "{min_dcf:.4f} ({cost})".format(**figures),
        "actual DCF": f"{figures['actual_dcf']:.4f}",
        "Cllr": f"{cllr} ({figures['min_cllr']:.4f} at best)",
        "trials": "{target:,} target, {nontarget:,} nontarget".format(**figures["trials"]),
        "not in the key": f"{figures['not_in_key']:,} scores" * bool(figures["not_in_key"]),
    }
    return "\n".join(f"{name:<16} {value}" for name, value in rows.items() if value)
