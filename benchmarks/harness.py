"""What the benchmarks share: where the data is, and how work is timed."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

_FOLDER = Path(os.environ.get("CORPORA") or Path(__file__).resolve().parents[2] / "shared/corpora")


class _Corpora:
    """`CORPORA / "an4"`: in the folder that $CORPORA names, where it is downloaded if need be."""

    def __truediv__(self, path: str) -> Path:
        name = path.partition("/")[0]
        if not (_FOLDER / name).exists():
            command("-m", "spkver", "download", name, "--to", _FOLDER / name)
        return _FOLDER.absolute() / path


CORPORA = _Corpora()


class Run(NamedTuple):
    seconds: float
    gigabytes: float  # peak resident memory
    status: int


def command(*arguments: object, check: bool = True) -> Run:
    """Run Python in a process of its own."""
    start = perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status and check:
        raise SystemExit(f"failed: {arguments}")
    return Run(perf_counter() - start, usage.ru_maxrss / 2**20, os.waitstatus_to_exitcode(status))


def evaluate_command(corpus: Path, out: Path, *overrides: str) -> tuple[Run, dict[str, Any]]:
    """`spkver evaluate` on a folder with a `protocol`, with the cache in `out`."""
    where = (f"corpus.root={corpus}", f"protocol.dir={corpus}/protocol", f"out={out}")
    run = command("-m", "spkver", "evaluate", *where, f"cache.dir={out}/cache", *overrides)
    return run, json.loads((out / "results.json").read_text())


def peer_script(name: str, *arguments: object) -> None:
    command(Path(__file__).with_name("peers") / name, *arguments)


def fastest(work: Callable[[], Any], repeats: int = 3) -> float:
    """Seconds, at best."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def conditions(scratch: Path) -> dict[str, tuple[Path, Path]]:
    """Calls across days, then two corpora clean and mismatched: their audio, and their folds."""
    found = {"telephone": (CORPORA / "telephone",) * 2}
    for name in ("an4", "arabic-digits"):
        if not (copy := scratch / f"{name}-mismatched").exists():
            peer_script("make_mismatched.py", CORPORA / name, copy)
        found |= {name: (CORPORA / name,) * 2, f"{name} mismatched": (copy, CORPORA / name)}
    return found


def network_settings() -> dict[str, Any]:
    """The small x-vector that `hybrid` is measured with. $XVECTOR names its weights."""
    weights = os.environ.get("XVECTOR") or str(_FOLDER.parent / "peers/xvector.safetensors")
    module = "benchmarks.peers.xvector_baseline.XVector"
    return {"embedding.module": module, "embedding.options": {"weights": weights}}
