"""Running cells side by side, in processes that each have their own share of the machine."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from typing import Any

lazy import torch

from spkver.cli.cells import Runner, fail
from spkver.cli.composition import Changes
from spkver.processes import end_with_parent

Share = dict[str, str]
"""The environment that keeps a worker to its GPU and its number of cores."""


def share_machine(most: int, use_gpus: bool) -> list[Share]:
    """Up to `most` shares: no more than there are GPUs or, with none, cores."""
    cores, gpus = torch.get_num_threads(), torch.cuda.device_count() * use_gpus
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = (visible.split(",") if visible else list(map(str, range(gpus))))[:gpus]
    count = min(most, gpus or cores)
    threads = [str(max(1, (cores + index) // count)) for index in range(count)]
    return [
        {
            "CUDA_VISIBLE_DEVICES": name,
            "OMP_NUM_THREADS": share_of_cores,
            "MKL_NUM_THREADS": share_of_cores,
        }
        for name, share_of_cores in zip(names or [""] * count, threads, strict=False)
    ]


def run_side_by_side(
    runner: Runner,
    cells: list[Changes],
    shares: list[Share],
    started: Callable[[int], None],
    ended: Callable[[int, Any], None],
) -> None:
    """Tells of each cell by its number. A worker that dies loses its cell, and is replaced."""
    workers, idle = list(map(_worker, shares)), list(range(len(shares)))
    waiting = deque(range(len(cells)))
    running: dict[Future, tuple[int, int]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                cell, place = waiting.popleft(), idle.pop()
                started(cell)
                running[workers[place].submit(runner.run, cells[cell])] = cell, place
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                cell, place = running.pop(done)
                idle.append(place)
                try:
                    ended(cell, done.result())
                except BrokenProcessPool, SystemExit:
                    ended(cell, fail(cells[cell], "its worker was killed"))
                    workers[place].shutdown()
                    workers[place] = _worker(shares[place])
    finally:
        for worker in workers:
            worker.shutdown(wait=not running)


def _worker(share: Share) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"), _settle, (share,))


def _settle(share: Share) -> None:
    """Runs before the worker imports torch, which reads the environment once."""
    os.environ.update(share)
    end_with_parent()
