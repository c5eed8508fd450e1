"""Statistics of the log-mel spectrogram: an embedding that needs no weights."""

from typing import Annotated

import torch
from pydantic import Field
from torch import nn
from torch.nn import functional

from sceneviews.embedders.base import Embedder

_N_FFT, _HOP = 1024, 320
_LAGS = (1, 4, 16)


class LogMel(Embedder):
    """Nine statistics over time for each mel band, on audio at 32 kHz in frames of 10 ms.

    Spectral: the mean, the deviation, and how far the median, the 90th percentile and the peak lie above the 10th
    percentile. Temporal: the mean absolute change over 10, 40 and 160 ms, and the largest onset.
    """

    bands: Annotated[int, Field(ge=1, le=128)] = 48

    def load(self) -> nn.Module:
        return Network(self.bands)


class Network(nn.Module):
    sample_rate = 32_000

    def __init__(self, bands: int) -> None:
        from torchaudio.transforms import MelScale, Spectrogram

        super().__init__()
        self.spectrum = Spectrogram(_N_FFT, hop_length=_HOP, power=None, center=False)
        self.bands = MelScale(bands, self.sample_rate, f_min=20, n_stft=_N_FFT // 2 + 1, mel_scale="slaney")

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        shortest = _N_FFT + _HOP * max(_LAGS)
        spectra = self.spectrum(functional.pad(clips, (0, max(0, shortest - clips.shape[-1]))))
        levels = (
            (self.bands(spectra.real.square() + spectra.imag.square()) + 1e-6).log().contiguous()
        )  # (clips, band, time)
        ordered = levels.sort(-1).values
        low, *upper = (ordered[..., round(share * (levels.shape[-1] - 1))] for share in (0.1, 0.5, 0.9, 1))
        changes = [levels[..., lag:] - levels[..., :-lag] for lag in _LAGS]
        spectral = [levels.mean(-1), levels.std(-1), *(level - low for level in upper)]
        temporal = [*(change.abs().mean(-1) for change in changes), changes[1].amax(-1)]
        return torch.cat(spectral + temporal, -1)
