"""AST, CLAP and Whisper encoders from the Hugging Face hub or a folder, through transformers."""

import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import digest, file_digest, read_json
from sceneviews.core.hardware import Precision
from sceneviews.embedders.base import Embedder

_SETTINGS = ["config.json", "preprocessor_config.json", "processor_config.json", "*.index.json"]
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_MIN_SECONDS = 0.2


class Hub(Embedder):
    """The mean over time of one layer. Layer 0 is the input to the first block, and negative layers count from the end.

    By default it is the last layer, except for Whisper, whose later layers are about words: there it is the middle.
    A clip longer than the model's window is cut into equal windows, and all of them count.
    """

    name: str | Path = "MIT/ast-finetuned-audioset-10-10-0.4593"
    layer: int | None = None
    precision: Precision = "auto"

    source = "name"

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
        _import_transformers()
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

    def load(self) -> nn.Module:
        transformers, folder = _import_transformers(), self._files[0].parent
        try:
            kind = read_json(folder / "config.json").get("model_type")
            if kind not in _ENCODERS:
                raise ValueError(f"it is a {kind} model, and only AST, CLAP and Whisper are supported")
            encoder, model_class, extractor_class = _ENCODERS[kind]
            # Named classes and plain attention, so that nothing in the folder can choose code to run.
            model, report = getattr(transformers, model_class).from_pretrained(
                folder,
                dtype=self._dtype(self.precision),
                attn_implementation="eager" if "clap" in kind else "sdpa",
                output_loading_info=True,
            )
            if report["missing_keys"]:
                raise ValueError(f"its weights lack {sorted(report['missing_keys'])[0]}")
            return encoder(model, getattr(transformers, extractor_class).from_pretrained(folder), self.layer)
        except Exception as error:  # So does transformers.
            raise SceneviewsError(f"{self.name} cannot be used: {str(error).strip().splitlines()[0]}") from None


def _import_transformers() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if os.isatty(2) else "1")
    try:
        import transformers
    except ImportError:
        raise SceneviewsError("features=hub needs transformers: pip install '.[hub]' in the project's folder") from None
    transformers.logging.set_verbosity_error()
    return transformers


class _Encoder(nn.Module):
    window: int

    def __init__(self, model: Any, extractor: Any, layer: int | None, depth: int) -> None:
        super().__init__()
        self.model, self.extractor, self.depth, self.sample_rate = model, extractor, depth, extractor.sampling_rate
        if layer is not None and not -depth - 1 <= layer <= depth:
            raise ValueError(f"features.layer must be from 0 to {depth}")
        self.layer = depth if layer is None else layer % (depth + 1)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        clips = functional.pad(clips, (0, max(0, round(_MIN_SECONDS * self.sample_rate) - clips.shape[-1])))
        windows = clips.tensor_split(math.ceil(clips.shape[-1] / self.window), -1)
        return torch.stack([self.embed(window) for window in windows]).mean(0)

    def inputs(self, clips: torch.Tensor, **options: Any) -> torch.Tensor:
        found = self.extractor(
            list(clips.cpu().numpy()), sampling_rate=self.sample_rate, return_tensors="pt", **options
        )
        features: torch.Tensor = found[self.extractor.model_input_names[0]]
        return features.to(clips.device, self.model.dtype)

    def embed(self, clips: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError


class _Ast(_Encoder):
    def __init__(self, model: Any, extractor: Any, layer: int | None) -> None:
        super().__init__(model, extractor, layer, model.config.num_hidden_layers)
        self.window = 400 + 160 * (extractor.max_length - 1)

    def embed(self, clips: torch.Tensor) -> torch.Tensor:
        config, outputs = self.model.config, self.model(self.inputs(clips), output_hidden_states=True)
        hidden: torch.Tensor = (
            outputs.last_hidden_state if self.layer == self.depth else outputs.hidden_states[self.layer]
        )
        bands = (config.num_mel_bins - config.patch_size) // config.frequency_stride + 1
        frames = 1 + (clips.shape[-1] - 400) // 160
        heard = max(1, (frames - config.patch_size) // config.time_stride + 1)
        # Two class tokens, then patches by (frequency, time). Those past `heard` cover padding.
        return hidden[:, 2:].unflatten(1, (bands, -1))[:, :, :heard].float().mean((1, 2))


class _Clap(_Encoder):
    def __init__(self, model: Any, extractor: Any, layer: int | None) -> None:
        model = model.audio_model if hasattr(model, "text_model") else model
        super().__init__(model, extractor, layer, len(model.config.depths))
        self.window = extractor.nb_max_samples

    def embed(self, clips: torch.Tensor) -> torch.Tensor:
        # Its patches cannot be told apart by time, so a short clip is repeated to fill the window, with no padding.
        inputs = self.inputs(
            clips, padding="repeat", truncation="fusion" if self.model.config.enable_fusion else "rand_trunc"
        )
        outputs = self.model(
            inputs, is_longer=clips.new_zeros((len(clips), 1), dtype=torch.bool), output_hidden_states=True
        )
        hidden: torch.Tensor = (
            outputs.last_hidden_state if self.layer == self.depth else outputs.hidden_states[self.layer]
        )
        return hidden.float().mean((2, 3))


class _Whisper(_Encoder):
    def __init__(self, model: Any, extractor: Any, layer: int | None) -> None:
        depth = model.config.encoder_layers
        super().__init__(model.encoder, extractor, round(0.45 * depth) if layer is None else layer, depth)
        self.model.layers = self.model.layers[: self.layer]
        self.window = 2 * model.config.max_source_positions * extractor.hop_length

    def embed(self, clips: torch.Tensor) -> torch.Tensor:
        # The encoder's own forward insists on 30 s. Running its layers on the clip alone leaves out all padding.
        model, inputs = self.model, self.inputs(clips, padding="longest")
        hidden: torch.Tensor = functional.gelu(model.conv2(functional.gelu(model.conv1(inputs)))).mT
        hidden = hidden + model.embed_positions.weight[: hidden.shape[1]]
        for block in model.layers:
            hidden = block(hidden, None)
        if self.layer == self.depth:
            hidden = model.layer_norm(hidden)
        return hidden.float().mean(1)


_ENCODERS: dict[str, tuple[Any, str, str]] = {
    "audio-spectrogram-transformer": (_Ast, "ASTModel", "ASTFeatureExtractor"),
    "clap": (_Clap, "ClapModel", "ClapFeatureExtractor"),
    "clap_audio_model": (_Clap, "ClapAudioModel", "ClapFeatureExtractor"),
    "whisper": (_Whisper, "WhisperModel", "WhisperFeatureExtractor"),
}
