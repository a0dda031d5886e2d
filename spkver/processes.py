"""Sharing work among the cores."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing import current_process, parent_process

_WATCH = "spkver_parent_watch"
_HARMLESS = (_WATCH, "tqdm_monitor")  # threads that never hold a lock that a worker needs
_inherited: list[Callable[[int], int]] = []  # in a forked worker, its work


def one_core_each(
    work: Callable[[int], int], jobs: int, fork: bool, meanwhile: Callable[[], object] | None = None
) -> Iterator[int]:
    """`work` on each job's number. On small steps, workers that act alone beat torch's threads.

    Forked workers also share no interpreter lock, but `work` must then keep to the CPU and leave
    its effects in files. Where a fork is not safe, the workers are threads.
    Only beside forked workers does this process call `meanwhile`.
    """
    import torch  # late, as sweeps' workers import this before they have their share of cores

    cores = torch.get_num_threads()
    workers = min(cores, jobs)
    executor: Executor
    if fork and workers > 1 and _may_fork():
        context = multiprocessing.get_context("fork")  # as a global, its state would be in keys
        executor = ProcessPoolExecutor(workers, context, _settle, (work,))
        work = _inherited_work
    else:
        executor = ThreadPoolExecutor(workers, "", torch.set_num_threads, (1,))
    try:
        with warnings.catch_warnings():  # Python also counts the threads that `_may_fork` allows
            warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
            results = executor.map(work, range(jobs))
        if meanwhile and isinstance(executor, ProcessPoolExecutor):
            meanwhile()
        yield from results
    except BrokenProcessPool:
        raise ChildProcessError("a worker was killed, perhaps for want of memory") from None
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch and the kernels to the calling thread.

    One recording gains nothing from more, while OpenMP's threads hang after a fork, and spin
    against those of a server's other workers.
    """
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _may_fork() -> bool:
    """Not while another Python thread could hold a lock, as in a notebook or a server.

    The native threads of OpenMP and CUDA do no harm, because a worker uses neither.
    """
    running = [thread for thread in threading.enumerate() if thread.name not in _HARMLESS]
    return sys.platform == "linux" and len(running) == 1 and not current_process().daemon


def end_with_parent() -> None:
    """Make this worker exit as soon as its parent does, however that ends."""

    def watch() -> None:
        parent = parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, name=_WATCH, daemon=True).start()


def _settle(work: Callable[[int], int]) -> None:
    import torch

    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent alone reports it
    _inherited.append(work)
    end_with_parent()


def _inherited_work(job: int) -> int:
    return _inherited[-1](job)
