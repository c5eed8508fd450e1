"""From a layer's activations over time to one vector."""

from typing import Any

import torch


def pool_over_time(maps: torch.Tensor) -> torch.Tensor:
    """(clips, channels, time) to float32 (clips, 4 * channels).

    The mean, the deviation, the maximum and the mean absolute change between neighbouring steps lie side by side.
    """
    maps = maps.float()
    mean = maps.mean(-1)
    deviation = (maps - mean.unsqueeze(-1)).square().mean(-1).sqrt()
    # The first step is compared with itself, so that a single step needs no case of its own.
    previous = torch.cat([maps[..., :1], maps[..., :-1]], -1)
    pairs: Any = torch.sym_max(maps.shape[-1] - 1, 1)
    change = (maps - previous).abs().sum(-1) / pairs
    return torch.cat([mean, deviation, maps.amax(-1), change], -1)
