"""What the `embedders` suite times, each in a process of its own: our embedders, and their plain forms."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import sceneviews
from benchmarks.inputs import OPENL3, RATE, SOUNDNET, clips, published
from benchmarks.measure import timed
from sceneviews.core.linalg import class_means, principal_directions
from sceneviews.embedders import clap, openl3, openl3_network, soundnet

WHISPER = "openai/whisper-tiny"
Facts = dict[str, Any]


class PlainOpenL3(nn.Module):
    """The network layer by layer in float32, in its fastest form: channels last, and on a CPU one window a call."""

    def __init__(self) -> None:
        super().__init__()
        self.front_end, self.layers = openl3_network.FrontEnd("mel256"), nn.Sequential()
        for number, arrays in enumerate(openl3.read_layers(OPENL3)):
            if number % 2:
                self.layers.append(layer := nn.Conv2d(*arrays[0].shape[2:], 3, padding=1))
                layer.weight.data, layer.bias.data = arrays[0].permute(3, 2, 0, 1).contiguous(), arrays[1]
                continue
            self.layers.append(norm := nn.BatchNorm2d(len(arrays[0]), 1e-3))
            norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var = arrays
            if number > 0:
                self.layers.append(nn.ReLU(inplace=True))
            if number in (4, 8, 12):
                self.layers.append(nn.MaxPool2d(2))
        self.layers.to(memory_format=torch.channels_last)

    def forward(self, clip: torch.Tensor) -> torch.Tensor:
        windows = functional.pad(clip, (RATE // 2, 0)).unfold(0, RATE, RATE // 10)
        batches = windows.split(1 if clip.is_cpu else 32)
        maps = torch.cat([self.layers(self.front_end(batch)[:, None]) for batch in batches])
        return functional.max_pool2d(maps, 8).permute(0, 2, 3, 1).flatten(1).mean(0)


def _plain_soundnet() -> Any:
    arrays = {name: torch.from_numpy(array) for name, array in np.load(SOUNDNET).items()}

    def embed(clip: torch.Tensor) -> torch.Tensor:
        maps = 256 * clip[None, None]
        for number in range(1, 6):
            kernel, bias, gamma, beta, mean, variance = (arrays[f"conv{number}/{name}"] for name in soundnet._ARRAYS)
            maps = functional.conv1d(maps, kernel[:, 0].permute(2, 1, 0), bias, 2, len(kernel) // 2)
            maps = functional.batch_norm(maps, mean, variance, gamma, beta).relu()
            maps = functional.max_pool1d(maps, 8) if number < 3 else maps
        return maps[0].mean(1)

    return embed


def _plain_whisper() -> Any:
    from torchaudio.functional import resample
    from transformers import WhisperFeatureExtractor, WhisperModel

    encoder, extractor = WhisperModel.from_pretrained(WHISPER).encoder, WhisperFeatureExtractor.from_pretrained(WHISPER)
    encoder.layers = encoder.layers[:2]  # The same depth as ours.
    return lambda clip: encoder(
        extractor(resample(clip, RATE, 16_000).numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    )


def _plain_clap() -> Any:
    from transformers import ClapAudioModelWithProjection, ClapFeatureExtractor

    model, extractor = (
        kind.from_pretrained(clap.REPOSITORY, revision=clap.REVISION)
        for kind in (ClapAudioModelWithProjection, ClapFeatureExtractor)
    )
    return lambda clip: model(**extractor(clip.numpy(), sampling_rate=RATE, return_tensors="pt")).audio_embeds


@torch.no_grad()
def plain(name: str, count: int, device: str) -> Facts:
    makers = {
        "openl3": lambda: PlainOpenL3().eval().to(device),
        "soundnet": _plain_soundnet,
        "hub": _plain_whisper,
        "clap": _plain_clap,
    }
    network, waveforms = makers[name](), torch.from_numpy(clips(count)).to(device)
    network(waveforms[0, : 4 * RATE])

    def work() -> None:
        for clip in waveforms:
            network(clip)
        if waveforms.is_cuda:
            torch.cuda.synchronize()

    return timed(work)[0]


def _embedder(name: str, **settings: Any) -> sceneviews.Embedder:
    kind, *source = {
        "openl3": [sceneviews.OpenL3, OPENL3],
        "soundnet": [sceneviews.SoundNet, SOUNDNET],
        "logmel": [sceneviews.LogMel],
        "hub": [sceneviews.Hub, WHISPER],
        "clap": [sceneviews.Clap],
    }[name]
    return kind(*source, **settings)


def _warmed_up(name: str, **settings: Any) -> sceneviews.Embedder:
    embedder = _embedder(name, **settings)
    embedder(clips(2)[:, :RATE], RATE)
    return embedder


def _error(found: torch.Tensor, expected: torch.Tensor) -> str:
    return f"{float(((found - expected).norm(dim=-1) / expected.norm(dim=-1)).mean()):.2g}"


@torch.no_grad()
def embed(name: str, count: int, device: str, settings: Facts) -> Facts:
    embedder, waveforms = _warmed_up(name, device=device, **settings), clips(count)
    facts, rows = timed(lambda: embedder(waveforms, RATE))
    if name == "openl3" and count == 2:
        facts["relative_error"] = _error(rows[0], PlainOpenL3().eval()(torch.from_numpy(waveforms[0])))
    return facts


def layers(name: str, count: int) -> Facts:
    embedder, waveforms = _warmed_up(name, device="cpu"), torch.from_numpy(clips(count))
    return timed(lambda: embedder.embed_layers(waveforms, RATE))[0]


def start(name: str) -> Facts:
    """What `predict` pays before its first result."""
    embedder, waveforms = _embedder(name, device="cpu"), clips(1)
    return timed(lambda: (embedder.fingerprint, embedder(waveforms, RATE)))[0]


def fast_preset(count: int) -> Facts:
    """How far the preset moves the embeddings, with and without its weighting, and the leading class-mean direction."""
    fast, waveforms = _warmed_up("openl3", device="cpu", hop=0.5, approximate=True), clips(count)
    facts, rows = timed(lambda: fast(waveforms, RATE))
    full, unweighted = (fast.clone(hop=hop, approximate=False)(waveforms, RATE) for hop in (0.1, 0.5))
    changes = {"relative_change": _error(rows, full), "without_weighting": _error(unweighted, full)}
    return facts | changes | {"direction_cosine": _sampled_direction_cosine()}


def _sampled_direction_cosine() -> float:
    """Between the leading class-mean direction of all the published rows, and that of 128 rows a class."""
    views, labels, *_ = published()
    rows, labels = torch.from_numpy(np.vstack(views)), torch.from_numpy(np.tile(labels, 6))
    sample = sceneviews.NuisanceViews(stems_per_class=128).to_separate(labels.numpy())
    first, second = (
        principal_directions(class_means(rows[some], labels[some]), 1)[0] for some in (sample, slice(None))
    )
    return round(float((first.T @ second).abs()), 3)
