"""AST, CLAP and Whisper encoders from the Hugging Face hub or a folder, through transformers."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from torch import nn

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import digest, file_digest, read_json
from sceneviews.core.precision import Precision
from sceneviews.embedders.base import Embedder
from sceneviews.embedders.hub_encoders import ENCODERS, Network
from sceneviews.embedders.pretrained import unusable

_SETTINGS = ["config.json", "preprocessor_config.json", "processor_config.json", "*.index.json"]
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


class Hub(Embedder):
    """The mean over time of one layer. Layer 0 is the input to the first block, and negative layers count from the end.

    By default it is the last layer, except for Whisper, whose later layers are about words: there it is the middle.
    The layers are CLAP's four stages, or else three layers that are evenly spaced up to the chosen one.

    A clip longer than the model's window gets the mean of its `windows`. If they are `full`, the last overlaps the one
    before it. If they are `equal`, none overlap, but the embedding jumps at each length that needs one more.
    """

    name: str | Path = "MIT/ast-finetuned-audioset-10-10-0.4593"
    layer: int | None = None
    precision: Precision = "auto"
    windows: Literal["full", "equal"] = "full"

    source = "name"
    affordable_recorders = 1

    @cached_property
    def _files(self) -> list[Path]:
        """The weight files, then the settings files."""
        for pattern in _WEIGHTS:
            folder = self._folder(pattern)
            if weights := sorted(folder.glob(pattern)):
                return weights + [folder / name for name in _SETTINGS if (folder / name).exists()]
        raise SceneviewsError(f"{self.name} holds no model weights; set features.name to a hub model or its folder")

    def _folder(self, weights: str) -> Path:
        if (folder := Path(self.name).expanduser()).is_dir():
            return folder
        from huggingface_hub import snapshot_download

        try:
            return Path(snapshot_download(str(self.name), allow_patterns=[*_SETTINGS, weights]))
        except Exception as error:  # The hub's client raises many kinds.
            raise SceneviewsError(
                f"{self.name} is not a folder, and the Hugging Face hub did not supply it ({type(error).__name__}); "
                "check features.name, or set it to a downloaded copy"
            ) from None

    @cached_property
    def fingerprint(self) -> str:
        return digest([file_digest(path) for path in self._files])

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        if self.windows == "equal":  # Caches of release 0.1.0 hold these vectors, under a key without the setting.
            del identity["windows"]
        return identity

    def load(self) -> nn.Module:
        folder = self._files[0].parent
        with unusable(self.name):
            kind = read_json(folder / "config.json").get("model_type")
            if kind not in ENCODERS:
                raise ValueError(f"it is a {kind} model, and only AST, CLAP and Whisper are supported")
            encoder = ENCODERS[kind](folder, self.layer, self._dtype(self.precision))
            return Network(encoder, equal_windows=self.windows == "equal")
