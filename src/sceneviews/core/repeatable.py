"""Keeping a user's own networks repeatable: seeded when they are made, and without dropout once they are fitted."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generator for the CPU, and afterwards put it back as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def end_training(value: Any) -> None:
    """Put every module in `value`, which may be a list or a dictionary at any depth, in evaluation mode."""
    if isinstance(value, torch.nn.Module):
        value.eval()
    elif isinstance(value, dict):
        end_training(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            end_training(item)
