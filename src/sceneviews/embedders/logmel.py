"""Statistics of the log-mel spectrogram: an embedding that needs no weights."""

from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import nn
from torch.nn import functional

from sceneviews.audio.waveforms import pad_to
from sceneviews.embedders.base import EMBEDDING, Embedder
from sceneviews.embedders.pooling import pool_over_time

_N_FFT, _HOP = 1024, 320
_LAGS = (1, 4, 16)
_QUANTILES = (0.1, 0.5, 0.9, 1)
_CEPSTRA, _WIDE_BANDS = 20, 12
_SPANS = (3, 9, 27, 81)


class LogMel(Embedder):
    """Nine statistics over time for each mel band, on audio at 32 kHz in frames of 10 ms.

    Spectral: the mean, the deviation, and how far the median, the 90th percentile and the peak lie above the 10th
    percentile. Temporal: the mean absolute change over 10, 40 and 160 ms, and the largest onset.

    Its layers are the cepstra, each band's tonality, and the modulation of each band's level at four rates.
    """

    bands: Annotated[int, Field(ge=1, le=128)] = 48

    resolution = 0.01  # About 0.04 dB. The bands above a recording's own frequencies vary by less.

    def load(self) -> nn.Module:
        return Network(self.bands)


class Network(nn.Module):
    sample_rate = 32_000
    cosines: torch.Tensor
    averages: torch.Tensor

    def __init__(self, bands: int) -> None:
        from torchaudio.functional import create_dct
        from torchaudio.transforms import MelScale, Spectrogram

        super().__init__()
        self.spectrum = Spectrogram(_N_FFT, hop_length=_HOP, power=None, center=False)
        self.bands = MelScale(bands, self.sample_rate, f_min=20, n_stft=_N_FFT // 2 + 1, mel_scale="slaney")
        self.register_buffer("cosines", create_dct(min(bands, _CEPSTRA), bands, "ortho").T)
        wide = MelScale(_WIDE_BANDS, self.sample_rate, f_min=20, n_stft=_N_FFT // 2 + 1, mel_scale="slaney").fb
        self.register_buffer("averages", (wide / wide.sum(0)).T)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        return _statistics(_log(self.bands(self._power(clips))))

    def layers(self, clips: torch.Tensor) -> dict[str, torch.Tensor]:
        power = self._power(clips)
        levels = _log(self.bands(power))
        wide_levels = _log(self.averages @ power)
        # A band's mean power lies far above its geometric mean where it holds a tone, and close to it in noise.
        tonality = wide_levels - self.averages @ _log(power)
        return {
            EMBEDDING: _statistics(levels),
            "cepstra": pool_over_time(self.cosines @ levels),
            "tonality": pool_over_time(tonality),
            "modulation": pool_over_time(_modulation(wide_levels)),
        }

    def _power(self, clips: torch.Tensor) -> torch.Tensor:
        """(clips, frequency, time)."""
        shortest = _N_FFT + _HOP * max(_LAGS)
        spectra = self.spectrum(pad_to(clips, shortest))
        power: torch.Tensor = spectra.real.square() + spectra.imag.square()
        return power


def _log(power: torch.Tensor) -> torch.Tensor:
    return (power + 1e-6).log().contiguous()


def _statistics(levels: torch.Tensor) -> torch.Tensor:
    """(clips, band, time) to (clips, 9 * band)."""
    ordered = levels.sort(-1).values
    shares = torch.tensor(_QUANTILES, dtype=torch.float64, device=levels.device)
    low, *upper = ordered.index_select(-1, (shares * (levels.shape[-1] - 1)).round().long()).unbind(-1)
    changes = [levels[..., lag:] - levels[..., :-lag] for lag in _LAGS]
    spectral = [levels.mean(-1), levels.std(-1), *(level - low for level in upper)]
    temporal = [*(change.abs().mean(-1) for change in changes), changes[1].amax(-1)]
    return torch.cat(spectral + temporal, -1)


def _modulation(levels: torch.Tensor) -> torch.Tensor:
    """How strongly each band's level swings at each rate: the differences between ever longer moving averages."""
    smoothed = [levels]
    for span in _SPANS:
        padded = functional.pad(levels, (span // 2, span // 2), mode="replicate")
        smoothed.append(functional.avg_pool1d(padded, span, stride=1))
    return torch.cat([(fine - coarse).abs() for fine, coarse in pairwise(smoothed)], 1)
