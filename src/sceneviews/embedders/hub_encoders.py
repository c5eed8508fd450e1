"""The networks behind `Hub`: what AST, CLAP and Whisper make of one window, and the mean over a clip's windows."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

import torch
from torch import nn
from torch.nn import functional

from sceneviews.audio.waveforms import pad_to
from sceneviews.core.errors import SceneviewsError
from sceneviews.embedders.base import EMBEDDING
from sceneviews.embedders.front_ends import AstFrontEnd, WhisperFrontEnd
from sceneviews.embedders.htsat import Htsat, Weights
from sceneviews.embedders.pooling import pool_over_time
from sceneviews.embedders.pretrained import front_end_settings, load_pretrained
from sceneviews.embedders.windows import Blocks, mean_over_windows

_MIN_SECONDS = 0.2


class Encoder(nn.Module):
    """Call it with (windows, samples) and `with_layers` to get the embedding, and the other layers if asked."""

    needs_whole_windows: ClassVar[bool] = False

    def __init__(self, sample_rate: int, window: int, depth: int, layer: int | None) -> None:
        super().__init__()
        if layer is not None and not -depth - 1 <= layer <= depth:
            raise ValueError(f"features.layer must be from 0 to {depth}")
        self.sample_rate, self.window, self.depth = sample_rate, window, depth
        self.layer = depth if layer is None else layer % (depth + 1)


class Network(nn.Module):
    def __init__(self, encoder: Encoder, equal_windows: bool) -> None:
        super().__init__()
        self.encoder, self.sample_rate, self.equal_windows = encoder, encoder.sample_rate, equal_windows

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        return self._blocks(clips, with_layers=False)[EMBEDDING]

    def layers(self, clips: torch.Tensor) -> Blocks:
        return self._blocks(clips, with_layers=True)

    def _blocks(self, clips: torch.Tensor, with_layers: bool) -> Blocks:
        if torch.compiler.is_exporting() and (self.equal_windows or not self.encoder.needs_whole_windows):
            raise SceneviewsError("of the hub's models, only CLAP with windows=full works for any length in one graph")
        clips = pad_to(clips, round(_MIN_SECONDS * self.sample_rate))
        if not self.equal_windows:
            return self._mean_over_full_windows(clips, with_layers)
        parts = clips.tensor_split(math.ceil(clips.shape[-1] / self.encoder.window), -1)
        each = [self._mean_over_full_windows(part, with_layers) for part in parts]
        return {name: torch.stack([blocks[name] for blocks in each]).mean(0) for name in each[0]}

    def _mean_over_full_windows(self, clips: torch.Tensor, with_layers: bool) -> Blocks:
        encode = partial(self.encoder, with_layers=with_layers)
        if self.encoder.needs_whole_windows or clips.shape[-1] > self.encoder.window:
            return mean_over_windows(encode, clips, self.encoder.window)
        return encode(clips)


class _Clap(Encoder):
    needs_whole_windows = True

    def __init__(self, model_class: str, folder: Path, layer: int | None, dtype: torch.dtype) -> None:
        model = load_pretrained(model_class, folder, torch.float32, "eager")  # Its batch norm stays in float32.
        audio = model.audio_model if hasattr(model, "text_model") else model
        weights = Weights(audio.audio_encoder.state_dict(), dtype=dtype)
        htsat = Htsat(audio.config.to_dict(), front_end_settings("ClapFeatureExtractor", folder), weights)
        super().__init__(htsat.front_end.sample_rate, htsat.front_end.window, len(htsat.stages), layer)
        self.htsat = htsat

    def forward(self, windows: torch.Tensor, with_layers: bool) -> Blocks:
        inputs, outputs = self.htsat(windows)
        if self.layer == self.depth:
            blocks = {EMBEDDING: self.htsat.summary(outputs[-1])}
        else:
            blocks = {EMBEDDING: inputs[self.layer].float().mean((1, 2))}
        if with_layers:
            blocks |= self.htsat.pooled_stages(outputs)
        return blocks


class _Sequence(Encoder):
    """An encoder whose tokens can be told apart by time, so that it can take a short window without padding."""

    def forward(self, clips: torch.Tensor, with_layers: bool) -> Blocks:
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
    def __init__(self, folder: Path, layer: int | None, dtype: torch.dtype) -> None:
        model = load_pretrained("ASTModel", folder, dtype, "sdpa")
        front_end = AstFrontEnd(front_end_settings("ASTFeatureExtractor", folder))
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
    def __init__(self, folder: Path, layer: int | None, dtype: torch.dtype) -> None:
        model = load_pretrained("WhisperModel", folder, dtype, "sdpa")
        front_end = WhisperFrontEnd(front_end_settings("WhisperFeatureExtractor", folder))
        depth = model.config.encoder_layers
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


ENCODERS: dict[str, Callable[[Path, int | None, torch.dtype], Encoder]] = {
    "audio-spectrogram-transformer": _Ast,
    "clap": partial(_Clap, "ClapModel"),
    "clap_audio_model": partial(_Clap, "ClapAudioModel"),
    "whisper": _Whisper,
}
"""By the `model_type` in a folder's config.json."""
