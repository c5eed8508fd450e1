"""SoundNet's conv5 features, as the second paper computes them."""

import zipfile
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import file_digest
from sceneviews.embedders.base import EMBEDDING, Embedder
from sceneviews.embedders.pickled_arrays import read_pickled
from sceneviews.embedders.pooling import pool_over_time
from sceneviews.embedders.weights import existing_weights, fold_batch_norm

_REMEDY = "Set features.weights to SoundNet's sound8.npy, as linked from github.com/eborboihuc/SoundNet-tensorflow."
_SHAPES = ((64, 1, 1, 16), (32, 1, 16, 32), (16, 1, 32, 64), (8, 1, 64, 128), (4, 1, 128, 256))
_ARRAYS = ("weights", "biases", "gamma", "beta", "mean", "var")
_MIN_SAMPLES = 2_048


class SoundNet(Embedder):
    """The mean over time of conv5, on audio at 48 kHz. `weights` is `sound8.npy`, or an `.npz` of its arrays.

    The layers are conv2 to conv5.
    """

    weights: str | Path | None = None

    source = "weights"
    affordable_recorders = 8

    @cached_property
    def _file(self) -> Path:
        if self.weights is None:
            raise SceneviewsError(f"SoundNet needs its weights. {_REMEDY}")
        return existing_weights(self.weights, _REMEDY)

    @cached_property
    def fingerprint(self) -> str:
        return file_digest(self._file)

    def load(self) -> nn.Module:
        try:
            arrays = _read_arrays(self._file)
            layers = [
                [torch.tensor(arrays[f"conv{number}/{name}"], dtype=torch.float32) for name in _ARRAYS]
                for number in range(1, 6)
            ]
            if tuple(layer[0].shape for layer in layers) != _SHAPES:
                raise ValueError("its layers have other shapes")
            return Network(layers)
        except Exception as error:  # A malformed pickle can raise nearly anything.
            raise SceneviewsError(f"{self._file} is not a SoundNet weight file ({error}). {_REMEDY}") from None


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    if zipfile.is_zipfile(path):
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    layers = read_pickled(path)
    return {f"conv{n}/{name}": layers[f"conv{n}"][name].array() for n in range(1, 6) for name in _ARRAYS}


class Network(nn.Module):
    sample_rate = 48_000  # Not SoundNet's nominal 22.05 kHz: this is what reproduces the paper's features.

    def __init__(self, layers: list[list[torch.Tensor]]) -> None:
        super().__init__()
        self.kernels, self.biases = nn.ParameterList(), nn.ParameterList()
        for kernel, bias, *norm in layers:
            kernel, bias = fold_batch_norm(kernel.permute(3, 2, 1, 0), bias, norm, 1e-5)
            if not self.kernels:
                kernel, bias = _polyphase(kernel), bias.repeat(8)
            self.kernels.append(kernel.contiguous(memory_format=torch.channels_last))
            self.biases.append(bias)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        return self._activations(clips)["conv5"].mean(-1)

    def layers(self, clips: torch.Tensor) -> dict[str, torch.Tensor]:
        activations = self._activations(clips)
        pooled = {name: pool_over_time(maps) for name, maps in activations.items()}
        return {EMBEDDING: activations["conv5"].mean(-1), **pooled}

    def _activations(self, clips: torch.Tensor) -> dict[str, torch.Tensor]:
        """The outputs of conv2 to conv5, each (clips, channels, time)."""
        samples: Any = torch.sym_max(clips.shape[-1], _MIN_SAMPLES)
        steps = (samples // 2 + 1) // 8  # After conv1's stride of 2 and its pooling by 8.
        clips = functional.pad(256 * clips, (32, 16 * (steps + 4) - 32 - clips.shape[-1]))
        # As images one row high, since only 2-D convolution and pooling have fast channels-last kernels.
        maps = functional.conv2d(_as_image(clips), self.kernels[0], self.biases[0])
        maps = functional.max_pool2d(_as_image(maps.permute(0, 2, 3, 1).flatten(1)), (1, 8)).relu_()
        activations = {}
        for index in range(1, 5):
            kernel = self.kernels[index]
            maps = functional.conv2d(maps, kernel, self.biases[index], (1, 2), (0, kernel.shape[-1] // 2))
            if index == 1:
                maps = functional.max_pool2d(maps, (1, 8))
            maps = maps.relu_()
            activations[f"conv{index + 1}"] = maps[:, :, 0]
        return activations


def _as_image(rows: torch.Tensor) -> torch.Tensor:
    """(clips, 16 * steps) to (clips, 16, 1, steps), channels last."""
    return rows.unflatten(1, (1, -1, 16)).permute(0, 3, 1, 2)


def _polyphase(kernel: torch.Tensor) -> torch.Tensor:
    """Restate conv1, which is slow on one channel, as 16 samples in and 8 steps of its 16 channels out."""
    shifted = torch.stack([functional.pad(kernel[:, 0, 0], (2 * step, 16 - 2 * step)) for step in range(8)])
    return shifted.view(8 * 16, 1, 5, 16).permute(0, 3, 1, 2)
