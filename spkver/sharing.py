"""Sharing work among the GPUs of one machine, with a thread for each."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from copy import copy, deepcopy
from dataclasses import is_dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from spkver.cache import active_cache, caching

_devices: ContextVar[Sequence[torch.device]] = ContextVar("devices", default=())


@contextmanager
def sharing(devices: Sequence[torch.device]) -> Iterator[None]:
    """In this block, `shared_out` uses these devices. Arguments and results lie on the first."""
    token = _devices.set(devices)
    try:
        yield
    finally:
        _devices.reset(token)


def shares(count: int) -> list[slice]:
    """So many items in nearly equal parts, one for each device that can have any."""
    parts = max(1, min(len(_devices.get()), count))
    return [slice(part * count // parts, (part + 1) * count // parts) for part in range(parts)]


def shared_out[Result](work: Callable[..., Result], jobs: Sequence[tuple]) -> list[Result]:
    """`work` on each job's arguments, all at once and each on its own device."""
    if len(jobs) == 1:
        return [work(*jobs[0])]
    devices, gradients = _devices.get(), torch.is_grad_enabled()

    def run(job: tuple, device: torch.device) -> Result:
        if cache := copy(active_cache()):
            cache.device = device
        with caching(cache), sharing(()), torch.set_grad_enabled(gradients):
            return moved(work(*moved(job, devices[0], device)), device, devices[0])

    with ThreadPoolExecutor(len(jobs)) as threads:
        pairs = zip(jobs, devices, strict=False)
        started = [threads.submit(copy_context().run, partial(run, *pair)) for pair in pairs]
    return [future.result() for future in started]


def moved(value: Any, old: torch.device, new: torch.device) -> Any:
    """A copy, through containers and dataclasses, in which what lay on one device is on another."""
    if old == new:
        return value
    if isinstance(value, torch.device):
        return new if value == old else value
    if isinstance(value, Tensor):
        return value.to(new) if value.device == old else value
    if isinstance(value, nn.Module):
        buffers = {id(buffer): buffer.to(new) for buffer in value.buffers()}
        return deepcopy(value, buffers).to(new)
    if type(value) is dict:
        return {key: moved(item, old, new) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(moved(item, old, new) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        attributes, value = moved(vars(value), old, new), copy(value)
        value.__dict__.update(attributes)
    return value
