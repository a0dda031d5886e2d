"""Sharing work among the cores."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import current_process, get_context, parent_process
from threading import Thread

_inherited: list[Callable[[int], int]] = []  # in a forked worker, its work


def one_core_each(work: Callable[[int], int], jobs: int, fork: bool) -> Iterator[int]:
    """`work` on each job's number. On small steps, workers that act alone beat torch's threads.

    Forked workers also share no interpreter lock, but `work` must then leave its effects in files.
    """
    import torch  # late, as sweeps' workers import this before they have their share of cores

    cores, pool = torch.get_num_threads(), None
    workers = min(cores, jobs)
    if fork and workers > 1 and sys.platform == "linux" and not current_process().daemon:
        pool = ProcessPoolExecutor(workers, get_context("fork"), _settle, (work,))
    executor: Executor = pool or ThreadPoolExecutor(workers, "", torch.set_num_threads, (1,))
    try:
        yield from executor.map(_inherited_work if pool else work, range(jobs))
    except BrokenProcessPool:
        raise ChildProcessError("a worker was killed, perhaps for want of memory") from None
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def end_with_parent() -> None:
    """Make this worker exit as soon as its parent does, however that ends."""

    def watch() -> None:
        parent = parent_process()
        assert parent
        parent.join()
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def _settle(work: Callable[[int], int]) -> None:
    import torch

    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent alone reports it
    _inherited.append(work)
    end_with_parent()


def _inherited_work(job: int) -> int:
    return _inherited[-1](job)
