"""Choosing where to compute."""

import torch

from spkver.errors import InputError

CPU = torch.device("cpu")

ACCELERATORS = ["cuda"]
"""The kinds of device beside the CPU. One must have float64, which Apple's `mps` lacks."""


def choose_device(name: str) -> torch.device:
    """`auto` is the current CUDA device if there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return CPU
    kind, _, index = name.partition(":")
    if kind not in ACCELERATORS or not (index or "0").isdecimal():
        raise InputError(f"device={name}: choose from auto, cpu, cuda and cuda:N")
    runtime = torch.get_device_module(kind)
    if int(index or 0) >= runtime.device_count():
        raise InputError(f"device={name}: torch sees {runtime.device_count()} CUDA devices")
    return torch.device(kind, int(index) if index else runtime.current_device())


def devices_from(first: torch.device, count: int) -> list[torch.device]:
    """So many GPUs in a row. The CPU is one device, whose cores the kernels already share."""
    if first.type != "cuda":
        return [first]
    start = first.index or 0
    if start + count > torch.cuda.device_count():
        raise InputError(f"devices={count}: torch sees {torch.cuda.device_count()} GPUs")
    return [torch.device("cuda", start + index) for index in range(count)]


def wait_for(device: torch.device) -> None:
    """Let queued work finish, so that it can be timed."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
