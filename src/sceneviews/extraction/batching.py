"""Pieces of decoded audio, and gathering them into batches while the device works on the batch before."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch

from sceneviews.core.errors import AudioError

Item = TypeVar("Item")
Need = tuple[str, str]
"""An embedder's name and a stream."""
_GPU_BATCH_SAMPLES = 1 << 25
_MAX_BATCH_PIECES = 128
_AHEAD = 2


@dataclass(frozen=True, eq=False)
class Job:
    source: Path | tuple[torch.Tensor, int] | AudioError
    """A file, or mono samples and their rate, or the reason why there are none."""
    needs: frozenset[Need]
    tag: Any = None
    seed: int = 0
    """Chooses the clip's simulated recorders."""


@dataclass(frozen=True, eq=False)
class Piece:
    job: Job
    samples: torch.Tensor | AudioError
    rate: int = 0
    last: bool = True


@dataclass(frozen=True)
class Stack:
    """Pieces of one length and rate that need the same vectors, with their samples as (pieces, samples)."""

    pieces: list[Piece]
    samples: torch.Tensor


@dataclass(frozen=True)
class Batch:
    pieces: list[Piece]
    """In order, with those that hold an error."""
    stacks: list[Stack]


def batches(pieces: Iterable[Piece], device: torch.device) -> Iterator[Batch]:
    """One piece a batch for a CPU, whose cores each take their own. Large batches in pinned memory for a GPU."""
    for group in _groups(pieces, 0 if device.type == "cpu" else _GPU_BATCH_SAMPLES):
        alike: dict[tuple[int, int, frozenset[Need]], dict[Piece, torch.Tensor]] = {}
        for piece in group:
            if isinstance(piece.samples, torch.Tensor):
                alike.setdefault((piece.rate, len(piece.samples), piece.job.needs), {})[piece] = piece.samples
        yield Batch(group, [Stack(list(same), _stacked(list(same.values()), device)) for same in alike.values()])


def _groups(pieces: Iterable[Piece], samples: int) -> Iterator[list[Piece]]:
    group, size = [], 0
    for piece in pieces:
        group.append(piece)
        if isinstance(piece.samples, torch.Tensor):
            size += len(piece.samples)
        if size >= samples or len(group) == _MAX_BATCH_PIECES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _stacked(rows: list[torch.Tensor], device: torch.device) -> torch.Tensor:
    if device.type != "cuda":
        return torch.stack(rows)
    with torch.cuda.device(device):  # Each thread has its own current GPU.
        return torch.stack(rows, out=torch.empty(len(rows), len(rows[0]), pin_memory=True))


def read_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Draw from an iterator in a thread of its own, a little ahead of the consumer. No item may be None."""
    pool = ThreadPoolExecutor(1)

    def draw() -> Item | None:
        return next(items, None)

    try:
        pending = deque(pool.submit(draw) for _ in range(_AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(draw))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
