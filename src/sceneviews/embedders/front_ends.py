"""transformers' feature extractors in torch: batched, and on the device of the audio."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn


class MelPower(nn.Module):
    """(clips, samples) to (clips, band, time), in centred Hann frames. `scale` is `htk` or `slaney`."""

    def __init__(self, rate: int, n_fft: int, hop: int, bands: int, limits: tuple[float, float], scale: str) -> None:
        from torchaudio.functional import melscale_fbanks

        super().__init__()
        self.hop = hop
        self.window = nn.Buffer(torch.hann_window(n_fft))
        with warnings.catch_warnings(action="ignore"):  # Bands that are empty here are empty in the original too.
            filters = melscale_fbanks(n_fft // 2 + 1, *limits, bands, rate, scale if scale == "slaney" else None, scale)
        self.filters = nn.Buffer(filters)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        spectra = torch.stft(clips, len(self.window), self.hop, window=self.window, return_complex=True).mT
        return ((spectra.real.square() + spectra.imag.square()) @ self.filters).mT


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
