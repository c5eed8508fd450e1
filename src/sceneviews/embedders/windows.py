"""Long clips for a network that hears a fixed span, cut so that the result changes smoothly with a clip's length."""

import torch

_SPARE = 0.01
"""The share of a window by which a clip may overrun its last whole window without needing another."""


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


def weighted_mean(rows: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """One row for each window of each clip, (clips * count, width), to (clips, width)."""
    return (rows.unflatten(0, (-1, weights.shape[0])) * weights.unsqueeze(1)).sum(1)
