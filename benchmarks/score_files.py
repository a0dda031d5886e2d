"""`spkver metrics` and its Python API on random scores, beside scikit-learn's ROC curve."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import roc_curve

from benchmarks.harness import command, fastest
from spkver.metrics import eer, measure


def time_metrics(trials: int, folder: Path) -> None:
    """The names are as long as VoxCeleb's, and the key is in another order."""
    rng = np.random.default_rng(trials)
    labels = rng.random(trials) < 0.1
    scores = rng.normal(size=trials) + 3 * labels
    pairs = [
        f"id{i // 5000:05}/0123456789a/00001.wav id{i % 5000:05}/0123456789b/00002.wav"
        for i in range(trials)
    ]
    with (folder / "scores").open("w") as file:
        file.writelines(map("{} {:.6f}\n".format, pairs, scores))
    with (folder / "key").open("w") as file:
        order, names = rng.permutation(trials).tolist(), np.where(labels, "target", "nontarget")
        file.writelines(f"{pairs[i]} {names[i]}\n" for i in order)
    calls = (
        partial(eer, scores, labels),
        partial(measure, scores, labels),
        partial(roc_curve, labels, scores),
    )
    run = command("-m", "spkver", "metrics", folder / "scores", "--key", folder / "key")
    print(
        f"| {trials:,} |",
        *(f"{1e3 * fastest(call):.1f} ms |" for call in calls),
        f"{run.seconds:.1f} s |",
    )


if __name__ == "__main__":
    print("| Trials | eer | measure | roc_curve | the command |")
    with TemporaryDirectory() as scratch:
        for count in (1000, 5_000_000):
            time_metrics(count, Path(scratch))
