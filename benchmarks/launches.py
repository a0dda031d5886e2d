"""With no GPU: how many operations each stage would launch on one, and how often it would wait."""

from collections import Counter
from collections.abc import Callable
from math import inf
from typing import Any
from unittest.mock import Mock, patch

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import planted
from spkver import kernels
from spkver.batching import batch_size
from spkver.settings import Settings

_GPU_BUDGET = 2**28
_WAITS = ("_local_scalar_dense", "nonzero", "_unique2", "bincount", "repeat_interleave", "equal")


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter = Counter()

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.counts["torch operations"] += not func.is_view
        self.counts["waits"] += func.overloadpacket.__name__ in _WAITS
        return func(*args, **(kwargs or {}))


def counted(work: Callable[[], Any]) -> tuple[Any, Counter]:
    """A wait is an operation whose result, or its size, the host must learn."""
    listed = Mock(wraps=Tensor.tolist)
    with (
        patch.object(kernels, "backend", wraps=kernels.backend) as chosen,
        patch.object(Tensor, "tolist", lambda own: listed(own)),
        batch_size(_GPU_BUDGET),
        _Counting() as mode,
    ):
        result = work()
    return result, mode.counts + Counter({"kernels": chosen.call_count, "waits": listed.call_count})


def by_stage(work: planted.Workload, gaussians: int) -> dict[str, Counter]:
    """MLLR, and each trial on its own unpruned path."""
    settings = Settings().updated({"model.gaussians": gaussians, "scoring.beam": inf})
    system, training = counted(lambda: work.trained(settings).system)
    speakers, enrolment = counted(lambda: system.enroll(work.enrolment, work.owners))
    aligned, aligning = counted(lambda: system.precompute(work.tests))
    _, scoring = counted(lambda: system.score(speakers.models, work.tests, aligned, work.trials))
    return {"train": training, "enroll": enrolment, "align": aligning, "score": scoring}


if __name__ == "__main__":
    for stage, counts in by_stage(planted.yoho_shaped("cpu"), 5).items():
        print(f"{stage:<8}", ", ".join(f"{count:,} {name}" for name, count in counts.items()))
