"""AST, CLAP and Whisper encoders from the Hugging Face hub or a folder, through transformers."""

import math
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import digest, file_digest, read_json
from sceneviews.core.precision import Precision
from sceneviews.embedders.base import EMBEDDING, Embedder
from sceneviews.embedders.front_ends import AstFrontEnd, WhisperFrontEnd
from sceneviews.embedders.htsat import Htsat, Weights
from sceneviews.embedders.pooling import pool_over_time
from sceneviews.embedders.pretrained import import_transformers, load_pretrained, unusable
from sceneviews.embedders.windows import Blocks, mean_over_windows

_SETTINGS = ["config.json", "preprocessor_config.json", "processor_config.json", "*.index.json"]
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_MIN_SECONDS = 0.2


class Hub(Embedder):
    """The mean over time of one layer. Layer 0 is the input to the first block, and negative layers count from the end.

    By default it is the last layer, except for Whisper, whose later layers are about words: there it is the middle.
    A clip longer than the model's window gets the mean of its windows. The layers are CLAP's four stages, or else three
    layers that are evenly spaced up to the chosen one.
    """

    name: str | Path = "MIT/ast-finetuned-audioset-10-10-0.4593"
    layer: int | None = None
    precision: Precision = "auto"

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
        # The cache may hold CLAP vectors of long clips that were cut into equal windows, which must not be reused.
        is_clap = issubclass(self._classes[0], _Clap)
        return super().identity() | ({"windows": "full"} if is_clap else {})

    @cached_property
    def _classes(self) -> tuple[Any, str, str]:
        folder = self._files[0].parent
        with unusable(self.name):
            kind = read_json(folder / "config.json").get("model_type")
            if kind not in _ENCODERS:
                raise ValueError(f"it is a {kind} model, and only AST, CLAP and Whisper are supported")
        return _ENCODERS[kind]

    def load(self) -> nn.Module:
        encoder, model_class, extractor_class = self._classes
        folder = self._files[0].parent
        with unusable(self.name):
            attention = "eager" if encoder is _Clap else "sdpa"
            # CLAP's batch norm needs float32, so it makes its own casts.
            dtype = self._dtype(self.precision)
            model = load_pretrained(model_class, folder, torch.float32 if encoder is _Clap else dtype, attention)
            settings = getattr(import_transformers(), extractor_class).from_pretrained(folder).to_dict()
            network: nn.Module = encoder(model, settings, self.layer, dtype)
            return network


class _Encoder(nn.Module):
    """A subclass says how a clip is cut into windows, and what each window gives."""

    def __init__(self, sample_rate: int, window: int, depth: int, layer: int | None) -> None:
        super().__init__()
        if layer is not None and not -depth - 1 <= layer <= depth:
            raise ValueError(f"features.layer must be from 0 to {depth}")
        self.sample_rate, self.window, self.depth = sample_rate, window, depth
        self.layer = depth if layer is None else layer % (depth + 1)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        return self._mean_of_windows(self._long_enough(clips), with_layers=False)[EMBEDDING]

    def layers(self, clips: torch.Tensor) -> Blocks:
        return self._mean_of_windows(self._long_enough(clips), with_layers=True)

    def _long_enough(self, clips: torch.Tensor) -> torch.Tensor:
        return functional.pad(clips, (0, torch.sym_max(0, round(_MIN_SECONDS * self.sample_rate) - clips.shape[-1])))

    def _mean_of_windows(self, clips: torch.Tensor, with_layers: bool) -> Blocks:
        raise NotImplementedError


class _Clap(_Encoder):
    def __init__(self, model: Any, settings: dict[str, Any], layer: int | None, dtype: torch.dtype) -> None:
        model = model.audio_model if hasattr(model, "text_model") else model
        htsat = Htsat(model.config.to_dict(), settings, Weights(model.audio_encoder.state_dict(), dtype=dtype))
        super().__init__(htsat.front_end.sample_rate, htsat.front_end.window, len(htsat.stages), layer)
        self.htsat = htsat

    def _mean_of_windows(self, clips: torch.Tensor, with_layers: bool) -> Blocks:
        return mean_over_windows(partial(self._blocks, with_layers=with_layers), clips, self.window)

    def _blocks(self, windows: torch.Tensor, with_layers: bool) -> Blocks:
        inputs, outputs = self.htsat(windows)
        if self.layer == self.depth:
            blocks = {EMBEDDING: self.htsat.summary(outputs[-1])}
        else:
            blocks = {EMBEDDING: inputs[self.layer].float().mean((1, 2))}
        if with_layers:
            blocks |= self.htsat.pooled_stages(outputs)
        return blocks


class _Sequence(_Encoder):
    """An encoder whose tokens can be told apart by time, so that it can take a window of any length without padding."""

    def _mean_of_windows(self, clips: torch.Tensor, with_layers: bool) -> Blocks:
        windows = clips.tensor_split(math.ceil(clips.shape[-1] / self.window), -1)
        each = [self._blocks(window, with_layers) for window in windows]
        return {name: torch.stack([blocks[name] for blocks in each]).mean(0) for name in each[0]}

    def _blocks(self, clips: torch.Tensor, with_layers: bool) -> Blocks:
        states = self._states(clips)
        blocks = {EMBEDDING: states[-1].float().mean((1, 2))}
        if with_layers:
            for number in sorted({math.ceil(self.layer * third / 3) for third in (1, 2, 3)}):
                blocks[f"layer{number}"] = pool_over_time(states[number].float().mean(1).mT)
        return blocks

    def _states(self, clips: torch.Tensor) -> list[torch.Tensor]:
        """Each layer from 0 to the chosen one, as (clips, frequency, time, channels)."""
        raise NotImplementedError


class _Ast(_Sequence):
    def __init__(self, model: Any, settings: dict[str, Any], layer: int | None, dtype: torch.dtype) -> None:
        front_end = AstFrontEnd(settings)
        window = front_end.frame + front_end.hop * (front_end.frames - 1)
        super().__init__(front_end.sample_rate, window, model.config.num_hidden_layers, layer)
        self.model, self.front_end, self.dtype = model, front_end, dtype

    def _states(self, clips: torch.Tensor) -> list[torch.Tensor]:
        config, outputs = self.model.config, self.model(self.front_end(clips).to(self.dtype), output_hidden_states=True)
        states = [*outputs.hidden_states[:-1], outputs.last_hidden_state][: self.layer + 1]
        bands = (config.num_mel_bins - config.patch_size) // config.frequency_stride + 1
        frames = 1 + (clips.shape[-1] - self.front_end.frame) // self.front_end.hop
        heard = max(1, (frames - config.patch_size) // config.time_stride + 1)
        # Two class tokens, then patches by (frequency, time). Those past `heard` cover padding.
        return [state[:, 2:].unflatten(1, (bands, -1))[:, :, :heard] for state in states]


class _Whisper(_Sequence):
    def __init__(self, model: Any, settings: dict[str, Any], layer: int | None, dtype: torch.dtype) -> None:
        front_end, depth = WhisperFrontEnd(settings), model.config.encoder_layers
        window = 2 * model.config.max_source_positions * front_end.hop
        super().__init__(front_end.sample_rate, window, depth, round(0.45 * depth) if layer is None else layer)
        self.model, self.front_end, self.dtype = model.encoder, front_end, dtype
        self.model.layers = self.model.layers[: self.layer]

    def _states(self, clips: torch.Tensor) -> list[torch.Tensor]:
        # The encoder's own forward insists on 30 s. Running its layers on the clip alone leaves out all padding.
        model, inputs = self.model, self.front_end(clips).to(self.dtype)
        steps = functional.gelu(model.conv2(functional.gelu(model.conv1(inputs)))).mT
        states = [steps + model.embed_positions.weight[: steps.shape[1]]]
        for block in model.layers:
            states.append(block(states[-1], None))
        if self.layer == self.depth:
            states[-1] = model.layer_norm(states[-1])
        return [state.unsqueeze(1) for state in states]


_ENCODERS: dict[str, tuple[Any, str, str]] = {
    "audio-spectrogram-transformer": (_Ast, "ASTModel", "ASTFeatureExtractor"),
    "clap": (_Clap, "ClapModel", "ClapFeatureExtractor"),
    "clap_audio_model": (_Clap, "ClapAudioModel", "ClapFeatureExtractor"),
    "whisper": (_Whisper, "WhisperModel", "WhisperFeatureExtractor"),
}
