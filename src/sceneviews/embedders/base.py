"""What every embedder shares: resampling, long clips, the device and a lazily loaded network."""

import inspect
import threading
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch

from sceneviews.audio.arrays import as_clips
from sceneviews.audio.waveforms import PIECE_SECONDS, check_rate, pieces, resample
from sceneviews.core.component import Component
from sceneviews.core.cores import map_on_cores
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.hardware import batch_size, in_batches, resolve_device
from sceneviews.core.precision import Precision, float32_precision, resolve_precision
from sceneviews.core.repeatable import seeded
from sceneviews.core.sources import class_digests

if TYPE_CHECKING:
    from sklearn.utils import Tags

EMBEDDING = "embedding"
_LOADING = threading.RLock()
_BYTES_PER_SECOND = 8e6
"""A generous guess at the GPU memory that a second of audio takes on its way through a network."""


class Embedder(Component):
    """Call it with (clips, samples) and a sample rate to get (clips, dim), on the input's device.

    It is also a scikit-learn transformer. `transform` takes arrays at the rate that the `sample_rate` setting states.

    To bring your own, subclass it and write one method, `load`. Annotated attributes become its settings:

        class Loudness(sceneviews.Embedder):
            bands: int = 8

            def load(self) -> torch.nn.Module:
                return LoudnessNetwork(self.bands)

    Resampling, batches, long clips, the device and the cache are then done for you. If the weights come from a file,
    name that setting in `source` and give the file's hash as `fingerprint`, so that the cache notices new weights.
    """

    _: KW_ONLY
    device: str = "auto"
    sample_rate: int | None = None

    source: ClassVar[str | None] = None
    """The setting that says where the weights are. It is no part of the identity; their hash is."""

    affordable_recorders: ClassVar[int] = 3
    """How many simulated recorders the default recipe plays each training clip through. Each costs one more pass."""

    resolution: ClassVar[float] = 0.0
    """A feature whose deviation over the training clips is at most this holds only rounding errors, and is ignored."""

    reads_text: ClassVar[bool] = False
    """Whether it has `embed_texts`."""

    def __call__(self, waveforms: Any, sample_rate: int) -> torch.Tensor:
        return self.embed(as_clips(waveforms), check_rate(sample_rate))

    def fit(self, clips: Any = None, labels: Any = None) -> Self:
        """An embedder learns nothing from the clips."""
        return self

    def transform(self, clips: Any) -> np.ndarray:
        """(clips, samples), or a list of clips of any lengths, to (clips, dim)."""
        if self.sample_rate is None:
            raise SceneviewsError(
                f"to transform arrays, state their rate, as in {type(self).__name__}(sample_rate=16_000)"
            )
        if isinstance(clips, list | tuple) or getattr(clips, "dtype", None) == np.dtype(object):
            if len(clips) == 0:
                raise SceneviewsError("there are no clips to transform")
            embed_one = partial(self._embed_one, rate=self.sample_rate)
            rows = torch.stack(list(map_on_cores(embed_one, clips, resolve_device(self.device))))
        else:
            rows = self(clips, self.sample_rate)
        return rows.reshape(-1, rows.shape[-1]).cpu().numpy()

    def _embed_one(self, clip: Any, rate: int) -> torch.Tensor:
        row = self(clip, rate)
        if row.ndim != 1:
            raise SceneviewsError(
                f"each clip in a list must be (samples,) or (samples, channels), not {np.shape(clip)}"
            )
        return row

    def fit_transform(self, clips: Any, labels: Any = None) -> np.ndarray:
        return self.transform(clips)

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags, tags.requires_fit = TransformerTags(preserves_dtype=["float32"]), False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __setattr__(self, name: str, value: Any) -> None:
        """A new setting drops the network, the fingerprint and all else that was worked out from the old one."""
        super().__setattr__(name, value)
        if name in self.__dataclass_fields__:
            for cached in self._cached_names():
                del vars(self)[cached]

    def __getstate__(self) -> dict[str, Any]:
        """scikit-learn's workers and joblib's files get the settings, and load the network themselves."""
        cached = self._cached_names()
        return {name: value for name, value in vars(self).items() if name not in cached}

    def _cached_names(self) -> list[str]:
        return [name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)]

    def embed(self, waveforms: torch.Tensor, rate: int) -> torch.Tensor:
        """Like a call, for samples that are already checked."""
        return self._apply(self.network(), waveforms, rate)

    def embed_layers(self, waveforms: torch.Tensor, rate: int) -> torch.Tensor:
        """(clips, samples) to (clips, total width): the blocks that `layout` names, side by side, from one pass."""
        return self._apply(lambda clips: torch.cat(list(self.blocks(clips).values()), -1), waveforms, rate)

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
            return {name: block.shape[-1] for name, block in self.blocks(silence).items()}

    def blocks(self, clips: torch.Tensor) -> dict[str, torch.Tensor]:
        """The network's layers by name, for clips at its own rate and on its device."""
        network = self.network()
        # Many modules keep their submodules under the same name.
        if not inspect.ismethod(getattr(network, "layers", None)):
            return {EMBEDDING: network(clips)}
        blocks: dict[str, torch.Tensor] = network.layers(clips)
        if next(iter(blocks), None) != EMBEDDING:
            raise SceneviewsError(f"the first of {type(self).__name__}'s layers must be named {EMBEDDING!r}")
        return blocks

    def _apply(
        self, function: Callable[[torch.Tensor], torch.Tensor], waveforms: torch.Tensor, rate: int
    ) -> torch.Tensor:
        device, network = resolve_device(self.device), self.network()

        @torch.no_grad()
        @float32_precision()
        def average(clips: torch.Tensor) -> torch.Tensor:
            means = [
                function(resample(piece.to(device), rate, network.sample_rate)).float()
                * (piece.shape[-1] / clips.shape[-1])
                for piece in pieces([clips], PIECE_SECONDS * rate)
            ]
            return torch.stack(means).sum(0)

        clips = waveforms.reshape(-1, waveforms.shape[-1])
        size = batch_size(device, _BYTES_PER_SECOND * min(clips.shape[-1] / rate, PIECE_SECONDS))
        rows = list(map_on_cores(lambda batch: in_batches(average, batch, size), clips.split(size), device))
        return torch.cat(rows).view(*waveforms.shape[:-1], -1).to(waveforms.device)

    def network(self) -> Any:
        """What `load` made, on the device and ready for inference."""
        with _LOADING:
            return self._network

    @cached_property
    def _network(self) -> torch.nn.Module:
        _keep_freed_memory()
        with seeded(0):  # Random weights must be the same in training, in the cache and at prediction.
            network = self.load()
        if not isinstance(network, torch.nn.Module) or not hasattr(network, "sample_rate"):
            raise SceneviewsError(f"{type(self).__name__}.load must return a torch module that has a `sample_rate`")
        return network.requires_grad_(False).eval().to(resolve_device(self.device))

    def load(self) -> torch.nn.Module:
        """Build the network: a module from (clips, samples) at its `sample_rate` attribute to (clips, dim).

        It may also have a method `layers(clips)` that gives named blocks, (clips, width) each, with "embedding" first.
        """
        raise SceneviewsError(f"{type(self).__name__} needs a `load` method that returns its network")

    @cached_property
    def fingerprint(self) -> str | None:
        """The hash of the weights."""
        return None

    def identity(self) -> dict[str, Any]:
        """Everything that changes the result."""
        settings: dict[str, Any] = {
            key: str(value) if isinstance(value, Path) else value
            for key, value in self.get_params().items()
            if key not in ("device", "sample_rate", self.source)
        }
        if "precision" in settings:
            settings["precision"] = str(self._dtype(settings["precision"]))
        if sources := class_digests(type(self)):
            settings["source files"] = sources
        return {"kind": type(self).__name__, "weights": self.fingerprint, **settings}

    def _dtype(self, precision: Precision) -> torch.dtype:
        return resolve_precision(precision, resolve_device(self.device))


def _keep_freed_memory() -> None:
    """Stop glibc from handing a clip's activations back to the system, only to fault them in again for the next clip.

    It keeps up to twice the size of the largest block that it has freed, for blocks of up to 32 MB (see mallopt(3)).
    """
    torch.empty(31 << 20, dtype=torch.uint8)
