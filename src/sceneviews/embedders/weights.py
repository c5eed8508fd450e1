"""Finding weights and preparing them for inference."""

from pathlib import Path

import torch

from sceneviews.core.errors import SceneviewsError


def existing_weights(path: str | Path, remedy: str) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        raise SceneviewsError(f"there is no weight file at {file}. {remedy}")
    return file


def fold_batch_norm(
    kernel: torch.Tensor, bias: torch.Tensor, norm: list[torch.Tensor], epsilon: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """Merge a batch norm (gamma, beta, mean, variance) into the convolution before it."""
    gamma, beta, mean, variance = norm
    scale = gamma / (variance + epsilon).sqrt()
    return kernel * scale.view(-1, *[1] * (kernel.ndim - 1)), (bias - mean) * scale + beta
