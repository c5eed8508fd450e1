"""OpenL3 (Cramer et al., 2019) in torch, from the released Keras weight files."""

import gzip
import io
import zlib
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import nn

from sceneviews.core.cache import default_folder
from sceneviews.core.download import fetch
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import file_digest
from sceneviews.core.hardware import resolve_device
from sceneviews.core.precision import Precision
from sceneviews.embedders.base import Embedder
from sceneviews.embedders.openl3_network import CHANNELS, RATE, Network, Spacing
from sceneviews.embedders.weights import existing_weights

URL = "https://github.com/marl/openl3/raw/models"
BLOBS = {
    "linear_env": "7837407f033f3564c7e8d53fc4a4241fe160478b",
    "linear_music": "4e2e61beb17865481c8b8791c72eac8307e2753a",
    "mel128_env": "8c3dfee140f7776373841e5938a3e76c54f28942",
    "mel128_music": "73ff29de441865318c4b3a3f98c40763c4773e7c",
    "mel256_env": "34dbd7a91cdd2de6a3d6d036ac0a24d27d78e3cc",
    "mel256_music": "15e483646fa3d4091a463f0affbb706e6bbbb098",
}
_MAX_FILE_BYTES = 256 << 20


class OpenL3(Embedder):
    """The mean embedding of 1 s windows, `hop` seconds apart. Without `weights`, the released file is downloaded.

    With `approximate`, a longer `hop` estimates the embedding of the usual 0.1 s hop, and comes much closer to it.
    `fused` lets cuDNN do each convolution, bias and ReLU in one pass on a GPU.

    The layers are conv2, conv4 and conv6, averaged within each window and then pooled over the windows.
    """

    weights: str | Path | None = None
    input_repr: Literal["mel256", "mel128", "linear"] = "mel256"
    content: Literal["music", "env"] = "music"
    size: Literal[6144, 512] = 6144
    hop: Annotated[float, Field(ge=0.01)] = 0.1
    precision: Precision = "auto"
    approximate: bool = False
    fused: bool = True

    source = "weights"
    affordable_recorders = 1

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
        return Network(
            read_layers(self._file),
            self.input_repr,
            self.size,
            Spacing(round(self.hop * RATE), self.approximate),
            self._dtype(self.precision),
            fused=self.fused and resolve_device(self.device).type == "cuda",
        )

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        del identity["fused"]
        if not self.approximate:
            del identity["approximate"]
        return identity


def read_layers(path: Path) -> list[list[torch.Tensor]]:
    """The arrays of each layer that has any, in order: a batch norm, then convolutions and batch norms in turn."""
    import h5py

    expected: list[list[tuple[int, ...]]] = [[(1,)] * 4]
    for inputs, outputs in pairwise(CHANNELS):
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
