"""Cases that start from audio, and their peers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import sceneviews
from benchmarks.inputs import OPENL3, RATE, SOUNDNET, clips
from benchmarks.measure import call, timed
from sceneviews.embedders import openl3, openl3_network, soundnet
from sceneviews.evaluation.similarity import si_snr

WHISPER = "openai/whisper-tiny"
Facts = dict[str, Any]


def _magnitudes(count: int) -> torch.Tensor:
    return torch.stft(
        torch.from_numpy(clips(count)), 1024, 256, window=torch.hann_window(1024), return_complex=True
    ).abs()


def _error(found: torch.Tensor, expected: torch.Tensor) -> str:
    return f"{float(((found - expected).norm(dim=-1) / expected.norm(dim=-1)).mean()):.2g}"


def pyrpca(count: int, tolerance: float) -> Facts:
    from pyrpca import rpca_pcp_ialm

    matrices = _magnitudes(count).double().numpy()
    return timed(
        lambda: [rpca_pcp_ialm(one, max(one.shape) ** -0.5, tol=tolerance, verbose=False) for one in matrices]
    )[0]


def separate(count: int, checked: int = 0, device: str = "cpu", solver: str = "auto") -> Facts:
    """The STFT and resynthesis are in the time, although they are not in the peer's."""
    waveforms = torch.from_numpy(clips(count)).to(device)
    sceneviews.separate(waveforms[:2, :RATE], solver=solver)
    facts, stems = timed(lambda: torch.stack(sceneviews.separate(waveforms, solver=solver)).cpu())
    if checked:
        exact = sceneviews.separate(waveforms[:checked].cpu(), solver="svd", precision="float64", tolerance=1e-7)
        facts["worst_dB_from_the_exact_stems"] = round(si_snr(stems[:, :checked], torch.stack(exact)).min(), 1)
    return facts


def products_work() -> Facts:
    """The arithmetic of the GPU's solver on a 10 s clip, which can be counted on a CPU."""
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        sceneviews.separate(clips(1), solver="products")
    return {"GFLOP": round(counter.get_total_flops() / 1e9)}


def scenes() -> Iterator[str]:
    """The suite of RPCA on ten clips of many scenes, beside pyrpca on the same clips, and on fewer clips."""
    default, equal = (call("sound.pyrpca", 10, tolerance).each(10) for tolerance in (1e-7, 1e-4))
    yield default.row("pyrpca at its default tolerance, each of 10 clips")
    yield equal.row("pyrpca at tolerance 1e-4, each of 10 clips")
    ours = call("sound.separate", 10, 10).each(10)
    yield ours.row("each of 10 clips", equal, against_its_default=f"{default.seconds / ours.seconds:.1f}x")
    for count in (1, 2, 3, 5):
        yield call("sound.separate", count).each(count).row(f"each of {count} clips")
    yield call("sound.products_work").row("the products solver on a CPU, with start-up")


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
            self.layers.extend([nn.ReLU(inplace=True)] * bool(number) + [nn.MaxPool2d(2)] * (number in (4, 8, 12)))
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


@torch.no_grad()
def plain(name: str, count: int, device: str = "cpu") -> Facts:
    makers = {"openl3": lambda: PlainOpenL3().eval().to(device), "soundnet": _plain_soundnet, "hub": _plain_whisper}
    embed, waveforms = makers[name](), torch.from_numpy(clips(count)).to(device)
    embed(waveforms[0, : 4 * RATE])

    def work() -> None:
        for clip in waveforms:
            embed(clip)
        if waveforms.is_cuda:
            torch.cuda.synchronize()

    return timed(work)[0]


def embed(name: str, count: int, settings: Facts, device: str = "cpu") -> Facts:
    kind, *source = {
        "openl3": ["OpenL3", OPENL3],
        "soundnet": ["SoundNet", SOUNDNET],
        "logmel": ["LogMel"],
        "hub": ["Hub", WHISPER],
    }[name]
    embedder, waveforms = getattr(sceneviews, kind)(*source, device=device, **settings), clips(count)
    embedder(waveforms[:2, : 2 * RATE], RATE)
    facts, rows = timed(lambda: embedder(waveforms, RATE))
    if name == "openl3" and count <= 2:
        with torch.no_grad():
            facts["relative_error"] = _error(rows[0], PlainOpenL3().eval()(torch.from_numpy(waveforms[0])))
    return facts


def fast_preset_changes() -> Facts:
    """Of the embeddings by the hop, and of the leading class-mean direction by sampling 128 clips a class."""
    from benchmarks.inputs import published
    from sceneviews.core.linalg import class_means, principal_directions

    wide_hop, usual = (sceneviews.OpenL3(OPENL3, hop=hop)(clips(6), RATE) for hop in (0.5, 0.1))
    views, labels, *_ = published()
    rows, labels = torch.from_numpy(np.vstack(views)), torch.from_numpy(np.tile(labels, 6))
    sample = sceneviews.NuisanceViews(stems_per_class=128).to_separate(labels.numpy())
    first, second = (
        principal_directions(class_means(rows[some], labels[some]), 1)[0] for some in (sample, slice(None))
    )
    return {"relative_change": _error(wide_hop, usual), "direction_cosine": round(float((first.T @ second).abs()), 3)}
