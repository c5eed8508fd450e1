"""transformers' feature extractors in torch: batched, and on the device of the audio."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.nn import functional


class MelPower(nn.Module):
    """(clips, samples) to (clips, band, time), in centred Hann frames. `scale` is `htk` or `slaney`."""

    def __init__(self, rate: int, n_fft: int, hop: int, bands: int, limits: tuple[float, float], scale: str) -> None:
        from torchaudio.functional import melscale_fbanks

        super().__init__()
        self.hop = hop
        self.window = nn.Buffer(torch.hann_window(n_fft))
        with warnings.catch_warnings(action="ignore"):  # Bands that are empty here are empty in the original too.
            filters = melscale_fbanks(n_fft // 2 + 1, *limits, bands, rate, scale if scale == "slaney" else None, scale)
        highest_heard = int(filters.any(1).nonzero().max())
        self.filters = nn.Buffer(filters[: highest_heard + 1])

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        spectra = torch.stft(clips, len(self.window), self.hop, window=self.window, return_complex=True).mT
        real, imaginary = torch.view_as_real(spectra)[:, :, : len(self.filters)].unbind(-1)
        return ((real.square() + imaginary.square()) @ self.filters).mT


class ClapFrontEnd(nn.Module):
    """Full windows (n, samples) to decibels (n, band, time)."""

    def __init__(self, settings: Mapping[str, Any], fused: bool) -> None:
        super().__init__()
        self.sample_rate: int = settings["sampling_rate"]
        self.window: int = settings["max_length_s"] * self.sample_rate
        self.power = MelPower(
            self.sample_rate,
            settings["fft_window_size"],
            settings["hop_length"],
            settings["feature_size"],
            (settings["frequency_min"], settings["frequency_max"]),
            "htk" if fused else "slaney",
        )

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        decibels: torch.Tensor = 10 * self.power(windows).clamp_min(1e-10).log10()
        return decibels


class WhisperFrontEnd(nn.Module):
    """(clips, samples) to scaled levels (clips, band, time), without padding to 30 s."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.sample_rate: int = settings["sampling_rate"]
        self.hop: int = settings["hop_length"]
        self.power = MelPower(
            self.sample_rate, settings["n_fft"], self.hop, settings["feature_size"], (0, 8_000), "slaney"
        )

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        levels: torch.Tensor = self.power(clips)[..., :-1].clamp_min(1e-10).log10()
        return (levels.maximum(levels.amax((1, 2), keepdim=True) - 8) + 4) / 4


class AstFrontEnd(nn.Module):
    """(clips, samples) to Kaldi's filter bank levels (clips, time, band), padded to the model's count of frames.

    torchaudio's own `kaldi.fbank` takes one clip at a time.
    """

    frame, hop, n_fft = 400, 160, 512

    def __init__(self, settings: Mapping[str, Any]) -> None:
        from torchaudio.compliance.kaldi import get_mel_banks

        super().__init__()
        self.sample_rate: int = settings["sampling_rate"]
        if self.sample_rate != 16_000:
            raise ValueError("only AST models for 16 kHz audio are supported")
        self.frames: int = settings["max_length"]
        self.mean: float = settings["mean"] if settings["do_normalize"] else 0
        self.spread: float = 2 * settings["std"] if settings["do_normalize"] else 1
        self.taper = nn.Buffer(torch.hann_window(self.frame, periodic=False))
        no_warping = {"vtln_low": 100, "vtln_high": -500, "vtln_warp_factor": 1}
        filters, _ = get_mel_banks(
            settings["num_mel_bins"], self.n_fft, self.sample_rate, low_freq=20, high_freq=0, **no_warping
        )
        self.filters = nn.Buffer(functional.pad(filters, (0, 1)).T)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        frames = clips.unfold(-1, self.frame, self.hop)
        frames = frames - frames.mean(-1, keepdim=True)
        emphasised = frames - 0.97 * torch.cat([frames[..., :1], frames[..., :-1]], -1)
        spectra = torch.fft.rfft(emphasised * self.taper, self.n_fft)
        power = (spectra.real.square() + spectra.imag.square()) @ self.filters
        levels = power.clamp_min(torch.finfo(torch.float32).eps).log()
        padded = functional.pad(levels, (0, 0, 0, self.frames - levels.shape[1]))
        return (padded - self.mean) / self.spread
