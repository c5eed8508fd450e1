"""OpenL3 (Cramer et al., 2019) in torch, from the released Keras weight files."""

import gzip
import io
import math
import warnings
import zlib
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import nn
from torch.nn import functional

from sceneviews.core.cache import default_folder
from sceneviews.core.download import fetch
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import file_digest
from sceneviews.core.hardware import Precision, batch_size, in_batches, map_on_cores
from sceneviews.embedders.base import Embedder, existing_weights, fold_batch_norm

URL = "https://github.com/marl/openl3/raw/models"
BLOBS = {
    "linear_env": "7837407f033f3564c7e8d53fc4a4241fe160478b",
    "linear_music": "4e2e61beb17865481c8b8791c72eac8307e2753a",
    "mel128_env": "8c3dfee140f7776373841e5938a3e76c54f28942",
    "mel128_music": "73ff29de441865318c4b3a3f98c40763c4773e7c",
    "mel256_env": "34dbd7a91cdd2de6a3d6d036ac0a24d27d78e3cc",
    "mel256_music": "15e483646fa3d4091a463f0affbb706e6bbbb098",
}
RATE = 48_000
_CHANNELS = (1, 64, 64, 128, 128, 256, 256, 512, 512)
_FRAME_HOP, _MEL_FRAMES = 242, 199
_EPSILON = 1e-3
_BYTES_PER_WINDOW = 40e6
_MAX_FILE_BYTES = 256 << 20


class OpenL3(Embedder):
    """The mean embedding of 1 s windows, `hop` seconds apart. Without `weights`, the released file is downloaded."""

    weights: str | Path | None = None
    input_repr: Literal["mel256", "mel128", "linear"] = "mel256"
    content: Literal["music", "env"] = "music"
    size: Literal[6144, 512] = 6144
    hop: Annotated[float, Field(ge=0.01)] = 0.1
    precision: Precision = "auto"

    source = "weights"

    @cached_property
    def _file(self) -> Path:
        variant = f"{self.input_repr}_{self.content}"
        name = f"openl3_audio_{variant}-v0_4_0.h5.gz"
        remedy = f"Get {URL}/{name} and set features.weights to it."
        if self.weights is None:
            try:
                return fetch(f"{URL}/{name}", default_folder() / "weights" / name, f"git:{BLOBS[variant]}")
            except SceneviewsError as error:
                raise SceneviewsError(f"{error}. {remedy}") from None
        given = Path(self.weights).expanduser()
        # Every released file fits every input, so the wrong one would give wrong embeddings in silence.
        for other in BLOBS.keys() - {variant}:
            if given.name.startswith(f"openl3_audio_{other}"):
                input_repr, content = other.split("_")
                raise SceneviewsError(f"{given.name} needs features.input_repr={input_repr} features.content={content}")
        return existing_weights(given / name if given.is_dir() else given, remedy)

    @cached_property
    def fingerprint(self) -> str:
        return file_digest(self._file)

    def load(self) -> nn.Module:
        return Network(read_layers(self._file), self.input_repr, self.size, self.hop, self._dtype(self.precision))


def read_layers(path: Path) -> list[list[torch.Tensor]]:
    """The arrays of each layer that has any, in order: a batch norm, then convolutions and batch norms in turn."""
    import h5py

    expected: list[list[tuple[int, ...]]] = [[(1,)] * 4]
    for inputs, outputs in pairwise(_CHANNELS):
        expected += [[(3, 3, inputs, outputs), (outputs,)], [(outputs,)] * 4]
    try:
        with path.open("rb") if h5py.is_hdf5(path) else gzip.open(path) as stream:
            content = io.BytesIO(stream.read(_MAX_FILE_BYTES))
        with h5py.File(content) as file:
            groups = [file[name] for name in file.attrs["layer_names"]]
            layers = [arrays for group in groups if (arrays := [group[name] for name in group.attrs["weight_names"]])]
            if [[array.shape for array in layer] for layer in layers] != expected[:-1]:
                raise ValueError("its layers have other shapes")
            return [[torch.tensor(array[()], dtype=torch.float32) for array in layer] for layer in layers]
    except (OSError, EOFError, KeyError, ValueError, zlib.error) as error:
        raise SceneviewsError(f"{path} is not an OpenL3 audio weight file of version 0.4.0 ({error})") from None


class FrontEnd(nn.Module):
    """Windows (n, 48000) to decibel images (n, frequency, time)."""

    def __init__(self, input_repr: str) -> None:
        from torchaudio.transforms import MelScale, Spectrogram

        super().__init__()
        linear = input_repr == "linear"
        n_fft = 512 if linear else 2048
        self.padding = 0 if linear else (_MEL_FRAMES - 1) * _FRAME_HOP + n_fft - RATE
        self.spectrum = Spectrogram(n_fft, hop_length=_FRAME_HOP, power=None, center=False)
        with warnings.catch_warnings(action="ignore"):  # The narrowest of 256 bands are empty, in the original too.
            self.bands = (
                nn.Identity()
                if linear
                else MelScale(int(input_repr[3:]), RATE, n_stft=n_fft // 2 + 1, norm="slaney", mel_scale="slaney")
            )

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        spectra = self.spectrum(functional.pad(windows, (0, self.padding)))
        decibels: torch.Tensor = 10 * self.bands(torch.hypot(spectra.real, spectra.imag)).clamp_min(1e-10).log10()
        return (decibels - decibels.amax((-2, -1), keepdim=True)).clamp_min(-80)


class Network(nn.Module):
    sample_rate = RATE

    def __init__(
        self, layers: list[list[torch.Tensor]], input_repr: str, size: int, hop: float, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.front_end = FrontEnd(input_repr)
        self.size, self.hop, self.dtype = size, round(hop * RATE), dtype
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
        return self.windows(clips).mean(1)

    def windows(self, clips: torch.Tensor) -> torch.Tensor:
        """(clips, samples) to (clips, windows, size)."""
        centred = clips.shape[-1] + RATE // 2
        length = RATE + math.ceil(max(centred - RATE, 0) / self.hop) * self.hop
        windows = functional.pad(clips, (RATE // 2, length - centred)).unfold(-1, RATE, self.hop)
        count = windows.shape[1]
        size = batch_size(clips.device, _BYTES_PER_WINDOW)

        def embed(numbers: torch.Tensor) -> torch.Tensor:
            return in_batches(lambda part: self._embed(windows[part // count, part % count]), numbers, size)

        numbers = torch.arange(len(clips) * count, device=clips.device)
        return torch.cat(list(map_on_cores(embed, numbers.split(size), clips.device))).view(len(clips), count, -1)

    def _embed(self, windows: torch.Tensor) -> torch.Tensor:
        images = self.front_end(windows) * self.scale + self.shift
        maps = images.to(self.dtype).unsqueeze(-1).permute(0, 3, 1, 2)  # (n, channel, frequency, time), channels last
        for index, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            maps = functional.conv2d(maps, kernel, bias, padding=1)
            if index in (1, 3, 5):  # Pooling before the ReLU is the same and a quarter of the work.
                maps = functional.max_pool2d(maps, 2)
            if index < 7:
                maps = maps.relu_()
        cell = (maps.shape[2] // 4, maps.shape[3] // 3) if self.size == 6144 else maps.shape[2:]
        return functional.max_pool2d(maps, cell).permute(0, 2, 3, 1).flatten(1).float()
