"""OpenL3's network: a clip's windows, their spectrograms, and eight convolutions."""

import logging
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sceneviews.core.cores import map_on_cores
from sceneviews.core.hardware import batch_size, in_batches
from sceneviews.core.precision import float32_precision
from sceneviews.embedders.base import EMBEDDING
from sceneviews.embedders.pooling import pool_over_time
from sceneviews.embedders.weights import fold_batch_norm
from sceneviews.embedders.windows import one_by_one

RATE = 48_000
CHANNELS = (1, 64, 64, 128, 128, 256, 256, 512, 512)
_FRAME_HOP, _MEL_FRAMES = 242, 199
_EPSILON = 1e-3
_BYTES_PER_WINDOW = 40e6
_FUSED_TOLERANCE = 0.02
"""A few times the rounding of bfloat16."""
_USUAL_HOP = RATE // 10
_POOLED = {2: 4, 4: 2, 6: 1}
"""The convolutions that pooling follows, and how many frequency bands each keeps apart as a layer."""

_log = logging.getLogger(__name__)


class FrontEnd(nn.Module):
    """Windows (n, 48000) to decibel images (n, frequency, time)."""

    def __init__(self, input_repr: str) -> None:
        from torchaudio.transforms import MelScale

        super().__init__()
        linear = input_repr == "linear"
        n_fft = 512 if linear else 2048
        self.padding = 0 if linear else (_MEL_FRAMES - 1) * _FRAME_HOP + n_fft - RATE
        self.taper = nn.Buffer(torch.hann_window(n_fft))
        with warnings.catch_warnings(action="ignore"):  # The narrowest of 256 bands are empty, in the original too.
            self.bands = (
                nn.Identity()
                if linear
                else MelScale(int(input_repr[3:]), RATE, n_stft=n_fft // 2 + 1, norm="slaney", mel_scale="slaney")
            )

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        padded = functional.pad(windows, (0, self.padding))
        spectra = torch.stft(padded, len(self.taper), _FRAME_HOP, window=self.taper, center=False, return_complex=True)
        if torch.compiler.is_exporting():  # ONNX has no hypot.
            magnitudes = (spectra.real.square() + spectra.imag.square()).sqrt()
        else:
            magnitudes = torch.hypot(spectra.real, spectra.imag)
        decibels: torch.Tensor = 10 * self.bands(magnitudes).clamp_min(1e-10).log10()
        return (decibels - decibels.amax((-2, -1), keepdim=True)).clamp_min(-80)


@dataclass(frozen=True)
class Spacing:
    """Where a clip's windows start, counted in samples from half a window before the clip."""

    hop: int
    approximate: bool = False

    def __call__(self, length: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The starts, and each window's share of the mean unless the shares are equal."""
        hop = min(self.hop, _USUAL_HOP) if self.approximate else self.hop
        count: Any = 1 + (torch.sym_max(length - RATE // 2, 0) + hop - 1) // hop
        if hop == self.hop:
            return torch.arange(count, device=device) * hop, None
        # The first windows are partly zeros and unlike the rest, so each is computed. The rest fall into equal runs of
        # about `self.hop`, and the window in the middle of a run stands for all of it.
        first: Any = torch.sym_min(count, RATE // 2 // hop)
        rest = count - first
        runs: Any = torch.sym_max(1, (rest * hop + self.hop // 2) // self.hop)
        numbers = torch.arange(first + torch.sym_min(runs, rest), device=device)
        middles = first + (2 * (numbers - first) + 1) * rest // (2 * runs)
        weights = torch.where(numbers < first, runs, rest).float()
        return torch.where(numbers < first, numbers, middles) * hop, weights / weights.sum()


class Network(nn.Module):
    sample_rate = RATE

    def __init__(
        self,
        layers: list[list[torch.Tensor]],
        input_repr: str,
        size: int,
        spacing: Spacing,
        dtype: torch.dtype,
        fused: bool,
    ) -> None:
        super().__init__()
        self.front_end = FrontEnd(input_repr)
        self.size, self.spacing, self.dtype, self.fused = size, spacing, dtype, fused
        self.checked: set[int] = set()
        # The input's batch norm stays apart: folding it in would change the zero padding.
        scale, shift = fold_batch_norm(torch.ones(1), torch.zeros(1), layers[0], _EPSILON)
        self.scale, self.shift = scale.item(), shift.item()
        self.kernels, self.biases = nn.ParameterList(), nn.ParameterList()
        for index in range(1, len(layers), 2):
            kernel, bias = layers[index][0].permute(3, 2, 0, 1), layers[index][1]
            if index + 1 < len(layers):
                kernel, bias = fold_batch_norm(kernel, bias, layers[index + 1], _EPSILON)
            self.kernels.append(kernel.to(dtype, memory_format=torch.channels_last))
            self.biases.append(bias.to(dtype))

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        return _mean(*self._each_window(self._embedding, clips))

    def layers(self, clips: torch.Tensor) -> dict[str, torch.Tensor]:
        rows, weights = self._each_window(self._embedding_and_layers, clips)
        widths = {f"conv{number}": CHANNELS[number] * bands for number, bands in _POOLED.items()}
        embeddings, *layers = rows.split([self.size, *widths.values()], -1)
        pooled = {name: pool_over_time(layer.mT) for name, layer in zip(widths, layers, strict=True)}
        return {EMBEDDING: _mean(embeddings, weights), **pooled}

    def _each_window(
        self, function: Callable[[torch.Tensor], torch.Tensor], clips: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """(clips, samples) to (clips, windows, width), and the windows' weights. The cores share out the windows."""
        starts, weights = self.spacing(clips.shape[-1], clips.device)
        # One more zero at the end stands for all the padding that the last window may need.
        padded = functional.pad(clips, (RATE // 2, 1))
        samples, length = padded.flatten(), padded.shape[1]
        origins = torch.arange(clips.shape[0], device=clips.device).unsqueeze(1) * length
        places = torch.stack(torch.broadcast_tensors(origins, starts), -1).flatten(0, 1)  # (windows, 2)

        @float32_precision()
        def compute(some: torch.Tensor) -> torch.Tensor:
            within_clip = (some[:, 1:] + torch.arange(RATE, device=some.device)).clamp(max=length - 1)
            return function(samples[some[:, :1] + within_clip])

        if torch.compiler.is_exporting():
            rows = one_by_one(lambda some: {"rows": compute(some)}, places)["rows"]
        else:
            size = batch_size(clips.device, _BYTES_PER_WINDOW)
            batches = map_on_cores(lambda some: in_batches(compute, some, size), places.split(size), clips.device)
            rows = torch.cat(list(batches))
        return rows.unflatten(0, (clips.shape[0], starts.shape[0])), weights

    def _embedding(self, windows: torch.Tensor) -> torch.Tensor:
        *_, last = self._blocks(windows)
        return self._flatten(last)

    def _embedding_and_layers(self, windows: torch.Tensor) -> torch.Tensor:
        *blocks, last = self._blocks(windows)
        layers = [
            maps.mean(3, dtype=torch.float32).unflatten(2, (bands, -1)).mean(3).flatten(1)
            for maps, bands in zip(blocks, _POOLED.values(), strict=True)
        ]
        return torch.cat([self._flatten(last), *layers], 1)

    def _flatten(self, maps: torch.Tensor) -> torch.Tensor:
        cell = (maps.shape[2] // 4, maps.shape[3] // 3) if self.size == 6144 else maps.shape[2:]
        return functional.max_pool2d(maps, cell).permute(0, 2, 3, 1).flatten(1).float()

    def _blocks(self, windows: torch.Tensor) -> Iterator[torch.Tensor]:
        """The maps after each pooling and after the last convolution: (n, channel, frequency, time), channels last."""
        images = self.front_end(windows) * self.scale + self.shift
        maps = images.to(self.dtype).unsqueeze(-1).permute(0, 3, 1, 2)
        for number in range(1, len(self.kernels)):
            maps = self._convolve(maps, number)
            if number in _POOLED:
                yield maps
        yield functional.conv2d(maps, self.kernels[-1], self.biases[-1], padding=1)

    def _convolve(self, maps: torch.Tensor, number: int) -> torch.Tensor:
        """A convolution with its ReLU and any pooling. The fused form must first match the plain one on one window."""
        layer = self.kernels[number - 1], self.biases[number - 1], number in _POOLED
        if self.fused:
            try:
                found = _fused_convolution(maps, *layer)
                if number not in self.checked:
                    _require_close(found[:1], _plain_convolution(maps[:1], *layer))
                    self.checked.add(number)
                return found
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                self.fused = False
                _log.warning("OpenL3 uses plain convolutions, since cuDNN could not fuse them here: %s", error)
        return _plain_convolution(maps, *layer)


def _plain_convolution(maps: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor, pool: bool) -> torch.Tensor:
    maps = functional.conv2d(maps, kernel, bias, padding=1)
    # Pooling before the ReLU is the same and a quarter of the work.
    return (functional.max_pool2d(maps, 2) if pool else maps).relu_()


def _fused_convolution(maps: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor, pool: bool) -> torch.Tensor:
    active = torch.cudnn_convolution_relu(maps, kernel, bias, (1, 1), (1, 1), (1, 1), 1)
    return _pool_without_indices(active) if pool else active


def _require_close(found: torch.Tensor, expected: torch.Tensor) -> None:
    if not (found - expected).float().norm() <= _FUSED_TOLERANCE * expected.float().norm():
        raise RuntimeError("its result differs from the plain one")


def _pool_without_indices(maps: torch.Tensor) -> torch.Tensor:
    """`max_pool2d` also writes where each maximum was, in four times the bytes of the bfloat16 maxima."""
    height, width = maps.shape[2] // 2, maps.shape[3] // 2
    whole = maps.permute(0, 2, 3, 1)[:, : 2 * height, : 2 * width]
    return whole.unflatten(2, (width, 2)).unflatten(1, (height, 2)).amax((2, 4)).permute(0, 3, 1, 2)


def _mean(rows: torch.Tensor, weights: torch.Tensor | None) -> torch.Tensor:
    return rows.mean(1) if weights is None else (rows * weights.unsqueeze(1)).sum(1)
