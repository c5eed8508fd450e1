"""Choosing the device, and batches that fit in its memory."""

import os
from collections.abc import Callable
from pathlib import Path

import torch

from sceneviews.core.cores import cores
from sceneviews.core.errors import SceneviewsError

_NVIDIA_DEVICE = Path("/dev/nvidiactl")


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is this process's GPU where there is one."""
    kind, _, index = str(name).partition(":")
    if kind == "auto":
        kind = "cuda" if torch.cuda.is_available() else "cpu"
    if kind in ("cpu", "meta"):
        return torch.device(kind)
    if kind != "cuda" or not (index or "0").isdigit():
        raise SceneviewsError(f"device={name} is not known; use auto, cpu, cuda or cuda:N")
    if int(index or 0) >= torch.cuda.device_count():
        raise SceneviewsError(f"device={name}, but torch finds no such GPU; use device=cpu")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def describe_device(device: str | torch.device = "auto") -> str:
    """Name the device, and say why a GPU that is present is not used."""
    device = resolve_device(device)
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    name = "the CPU (1 core)" if cores() == 1 else f"the CPU ({cores()} cores)"
    reason = _why_no_gpu()
    return f"{name}. A GPU is present but not used: {reason}" if reason else name


def _why_no_gpu() -> str | None:
    if torch.cuda.is_available():
        return "device=cpu was chosen"
    if not _NVIDIA_DEVICE.exists():
        return None
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA; install a CUDA build of torch"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides it"
    try:
        torch.cuda.init()
    except RuntimeError as error:  # Such as a driver that is too old for this torch.
        return str(error).strip().splitlines()[0]
    return "torch cannot reach it"


def batch_size(device: torch.device, bytes_each: float, limit: int = 256) -> int:
    """How many items go in one call: one on a CPU, whose caches it fits, or what half of a GPU holds."""
    if device.type != "cuda":
        return 1
    memory = torch.cuda.get_device_properties(device).total_memory
    return max(1, min(limit, int(memory / 2 / bytes_each)))


def in_batches(function: Callable[[torch.Tensor], torch.Tensor], rows: torch.Tensor, size: int) -> torch.Tensor:
    """Apply a function to slices of `rows`, halving the slices whenever the device runs out of memory."""
    results, start = [], 0
    while start < len(rows):
        try:
            results.append(function(rows[start : start + size]))
            start += size
        except torch.OutOfMemoryError:
            if min(size, len(rows) - start) == 1:
                raise
            size = min(size, len(rows) - start) // 2
    return torch.cat(results)
