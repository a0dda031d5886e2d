"""Learn to fuse systems, or to calibrate one, on development scores; then apply that to others."""

from collections.abc import Sequence
from pathlib import Path

lazy import numpy as np

from spkver.cli.arguments import Parser
from spkver.files import replacing
lazy from spkver.interchange.score_files import read_key, read_scores
lazy from spkver.metrics import fit_fusion


def main(arguments: Sequence[str]) -> None:
    parser = Parser("fuse", __doc__)
    add = parser.add_argument
    add("development", nargs="+", type=Path, help="each system's scores on development trials")
    add("--key", type=Path, required=True, help="the labels of those trials")
    add("--apply", nargs="+", type=Path, required=True, help="their scores on other trials")
    add("--out", type=Path, required=True, help="for the log-likelihood ratios of those")
    options = parser.parse_args(arguments)
    if len(options.apply) != len(options.development):
        parser.error("give --apply one file for each system, in the same order")
    inputs = *options.development, *options.apply, options.key
    if options.out.exists() and any(map(options.out.samefile, inputs)):
        parser.error(f"--out {options.out} would overwrite an input")

    key = read_key(options.key)
    table = np.stack([read_scores(path).at(key) for path in options.development], 1)
    fused = fit_fusion(table, key.values == 0)
    first, *others = map(read_scores, options.apply)
    ratios = fused(np.stack([first.values, *(scores.at(first) for scores in others)], 1))
    with replacing(options.out) as partial, partial.open("w", encoding="utf-8") as file:
        lines = zip(first.names(), ratios.tolist(), strict=True)
        file.writelines(f"{model} {test} {ratio:.6f}\n" for (model, test), ratio in lines)
    print(f"{len(ratios):,} log-likelihood ratios are in {options.out}")
