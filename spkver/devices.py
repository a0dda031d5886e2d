"""Choosing where to compute."""

import torch

from spkver.errors import InputError


def choose_device(name: str) -> torch.device:
    """`auto` is the first CUDA device if there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdecimal()):
        raise InputError(f"device={name}: choose from auto, cpu, cuda and cuda:N")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"device={name}: torch sees {torch.cuda.device_count()} CUDA devices")
    return torch.device(name)


def wait_for(device: torch.device) -> None:
    """Let queued work finish, so that it can be timed."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
