"""Using the machine well: the device, one job per core, and batches that fit in memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain, islice
from typing import Literal, TypeVar

import torch
from threadpoolctl import threadpool_limits

from sceneviews.core.errors import SceneviewsError

Item = TypeVar("Item")
Result = TypeVar("Result")
Precision = Literal["auto", "bfloat16", "float32"]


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


def resolve_precision(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where the hardware multiplies it natively; emulation is slower than float32."""
    if precision != "auto":
        native = precision == "bfloat16"
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def layer_precision(precision: Precision, device: torch.device, weights: int) -> torch.dtype:
    """For training a layer. Only from a million weights do its products outweigh the casts to bfloat16."""
    return resolve_precision(precision, device) if weights >= 1_000_000 else torch.float32


def true_float32(device: torch.device) -> AbstractContextManager[None]:
    """By default cuDNN rounds float32 to ten bits, and that noise would fill the empty bands of upsampled audio."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if device.type == "cuda" else nullcontext()


def cores() -> int:
    """The cores that this process may use."""
    return min(torch.get_num_threads(), os.cpu_count() or 1)


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    initializer: Callable[[], None] | None = None,
) -> Iterator[Result]:
    """Map in threads, keeping the order and reading only a little ahead of the consumer."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=initializer)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            while pending and (len(pending) > 2 * workers or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_on_cores(function: Callable[[Item], Result], items: Iterable[Item], device: torch.device) -> Iterator[Result]:
    """Give each core an item of its own, which beats sharing each item among the cores.

    A lone item gets all the cores, and a GPU takes the items in turn.
    """
    items = iter(items)
    head = list(islice(items, 2))
    workers = cores()
    if device.type != "cpu" or len(head) < 2 or workers == 1:
        yield from map(function, chain(head, items))
        return
    with _one_thread_each():
        yield from ordered_map(function, chain(head, items), workers, lambda: torch.set_num_threads(1))


@contextmanager
def _one_thread_each() -> Iterator[None]:
    threads = torch.get_num_threads()
    try:
        with threadpool_limits(1, "blas"):
            torch.set_num_threads(1)
            yield
    finally:
        torch.set_num_threads(threads)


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
