"""Long clips for a network that hears a fixed span, cut so that the result changes smoothly with a clip's length."""

from collections.abc import Callable

import torch

Blocks = dict[str, torch.Tensor]
"""Named results, each (rows, width)."""

_SPARE = 0.01
"""The share of a window by which a clip may overrun its last whole window without needing another."""


def mean_over_windows(function: Callable[[torch.Tensor], Blocks], clips: torch.Tensor, size: int) -> Blocks:
    """Apply a function of (windows, size) to (clips, samples), and give each clip the mean of each block."""
    windows, weights = full_windows(clips, size)
    rows = windows.flatten(0, 1)
    blocks = one_by_one(function, rows) if torch.compiler.is_exporting() else function(rows)
    shape = (clips.shape[0], weights.shape[0])
    return {name: (block.unflatten(0, shape) * weights.unsqueeze(1)).sum(1) for name, block in blocks.items()}


def full_windows(clips: torch.Tensor, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """(clips, samples) to windows (clips, count, size), and their weights (count,), which add up to one.

    The windows follow one another, except that the last ends where the clip ends. It counts only for the part that
    the others have not heard. A clip that is shorter than a window is repeated to fill one.
    """
    length, spare = clips.shape[-1], round(_SPARE * size)
    count = torch.sym_max(1, (length - spare + size - 1) // size)
    starts = torch.arange(count, device=clips.device) * size
    unheard = (length - spare - starts).clamp(1, size - spare).float()
    starts = starts.clamp(max=torch.sym_max(length - size, 0))
    positions = starts.unsqueeze(1) + torch.arange(size, device=clips.device)
    repeated = clips.repeat(1, (size + length - 1) // length)
    windows = repeated.gather(1, positions.reshape(1, -1).expand(clips.shape[0], -1))
    return windows.unflatten(1, (count, size)), unheard / unheard.sum()


def one_by_one(function: Callable[[torch.Tensor], Blocks], rows: torch.Tensor) -> Blocks:
    """`function(rows)` as a loop inside an exported graph, so that its memory does not grow with the count of rows."""
    from torch._higher_order_ops.scan import scan

    def step(unused: torch.Tensor, row: torch.Tensor) -> tuple[torch.Tensor, Blocks]:
        return unused.clone(), {name: block[0].clone() for name, block in function(row.unsqueeze(0)).items()}

    results: Blocks = scan(step, torch.zeros(1), rows)[1]
    return results
