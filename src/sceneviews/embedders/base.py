"""What every embedder shares: resampling, long clips, the device and a lazily loaded network."""

import inspect
import threading
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch

from sceneviews.audio.waveforms import PIECE_SECONDS, as_waveforms, check_rate, pieces, resample
from sceneviews.core.component import Component
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.hardware import (
    Precision,
    batch_size,
    in_batches,
    map_on_cores,
    resolve_device,
    resolve_precision,
    true_float32,
)

EMBEDDING = "embedding"
_LOADING = threading.Lock()
_BYTES_PER_SECOND = 8e6


class Embedder(Component):
    """Call it with (clips, samples) and a sample rate to get (clips, dim), on the input's device."""

    _: KW_ONLY
    device: str = "auto"

    source: ClassVar[str | None] = None
    """The setting that says where the weights are. It is no part of the identity; their hash is."""

    reads_text: ClassVar[bool] = False
    """Whether it has `embed_texts`."""

    def __call__(self, waveforms: Any, sample_rate: int) -> torch.Tensor:
        return self.embed(as_waveforms(waveforms), check_rate(sample_rate))

    def embed(self, waveforms: torch.Tensor, rate: int) -> torch.Tensor:
        """The same, for samples that are already checked."""
        return self._apply(self.network(), waveforms, rate)

    def embed_layers(self, waveforms: torch.Tensor, rate: int) -> torch.Tensor:
        """(clips, samples) to (clips, total width): the blocks that `layout` names, side by side, from one pass."""
        return self._apply(lambda clips: torch.cat(list(self._blocks(clips).values()), -1), waveforms, rate)

    def embed_texts(self, texts: Sequence[str]) -> torch.Tensor:
        """One unit vector for each text, in the space of the ordinary embedding."""
        raise SceneviewsError(f"{type(self).__name__} cannot read text; use features=clap")

    def layout(self) -> dict[str, int]:
        """The name and width of each block of `embed_layers`, in order. The first is the ordinary embedding."""
        return dict(self._layout)

    @cached_property
    def _layout(self) -> dict[str, int]:
        silence = torch.zeros(1, self.network().sample_rate, device=resolve_device(self.device))
        with torch.no_grad():
            return {name: block.shape[-1] for name, block in self._blocks(silence).items()}

    def _blocks(self, clips: torch.Tensor) -> dict[str, torch.Tensor]:
        network = self.network()
        blocks: dict[str, torch.Tensor] = (
            network.layers(clips) if inspect.ismethod(getattr(network, "layers", None)) else {EMBEDDING: network(clips)}
        )
        return blocks

    def _apply(
        self, function: Callable[[torch.Tensor], torch.Tensor], waveforms: torch.Tensor, rate: int
    ) -> torch.Tensor:
        device, network = resolve_device(self.device), self.network()

        @torch.no_grad()
        def average(clips: torch.Tensor) -> torch.Tensor:
            means = [
                function(resample(piece.to(device), rate, network.sample_rate)) * (piece.shape[-1] / clips.shape[-1])
                for piece in pieces([clips], PIECE_SECONDS * rate)
            ]
            return torch.stack(means).sum(0)

        clips = waveforms.reshape(-1, waveforms.shape[-1])
        size = batch_size(device, _BYTES_PER_SECOND * min(clips.shape[-1] / rate, PIECE_SECONDS))
        with true_float32(device):
            rows = list(map_on_cores(lambda batch: in_batches(average, batch, size), clips.split(size), device))
        return torch.cat(rows).view(*waveforms.shape[:-1], -1).to(waveforms.device)

    def network(self) -> Any:
        """A module from (clips, samples) at its `sample_rate` to float32 (clips, dim)."""
        with _LOADING:
            return self._network

    @cached_property
    def _network(self) -> torch.nn.Module:
        return self.load().requires_grad_(False).eval().to(resolve_device(self.device))

    def load(self) -> torch.nn.Module:
        raise NotImplementedError

    @cached_property
    def fingerprint(self) -> str | None:
        """The hash of the weights."""
        return None

    def identity(self) -> dict[str, Any]:
        """Everything that changes the result."""
        settings = {key: value for key, value in self.get_params().items() if key not in ("device", self.source)}
        if "precision" in settings:
            settings["precision"] = str(self._dtype(settings["precision"]))
        return {"kind": type(self).__name__, "weights": self.fingerprint, **settings}

    def _dtype(self, precision: Precision) -> torch.dtype:
        return resolve_precision(precision, resolve_device(self.device))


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
