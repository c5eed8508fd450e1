"""Whether a site has about the same mix of classes as the training clips."""

import torch

_ALIKE, _UNLIKE = 0.2, 0.35


def class_shares(labels: torch.Tensor, classes: int) -> torch.Tensor:
    return labels.bincount(minlength=classes).double() / len(labels)


def trust_in_mix(shares: torch.Tensor, usual: torch.Tensor, clips: int) -> float:
    """One for a site whose classes have the `usual` shares, up to sampling, and zero for one that is far from them."""
    distance = float((shares - usual).square().sum())
    by_chance = float((usual * (1 - usual)).sum()) / clips
    gap = max(0.0, distance - by_chance) ** 0.5
    return min(1.0, max(0.0, (_UNLIKE - gap) / (_UNLIKE - _ALIKE)))
