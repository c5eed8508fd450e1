"""Operations on samples that are already in memory. Time is the last axis."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from sceneviews.core.errors import AudioError

PIECE_SECONDS = 30
MIN_RATE, MAX_RATE = 1_000, 768_000
_MAX_FILTER_PHASES = 1_000


def check_rate(rate: float) -> int:
    if rate != int(rate) or not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"a sample rate of {rate} Hz is not a whole number from {MIN_RATE:,} to {MAX_RATE:,}")
    return int(rate)


def as_waveforms(samples: Any) -> torch.Tensor:
    """Checked float32 samples. Integers are read as PCM, so that they equal the same file's samples."""
    waveforms = samples if isinstance(samples, torch.Tensor) else torch.from_numpy(np.array(samples))
    if waveforms.ndim == 0 or waveforms.numel() == 0:
        raise AudioError("it holds no samples")
    if not waveforms.is_floating_point():
        limits = torch.iinfo(waveforms.dtype)
        half = (limits.max - limits.min + 1) / 2
        waveforms = (waveforms.float() - (limits.min + half)) / half
    waveforms = waveforms.float()
    if waveforms.device.type == "cpu" and not np.isfinite(waveforms.detach().numpy()).all():
        raise AudioError("it holds NaN or infinite samples")
    return waveforms


def pieces(blocks: Iterable[torch.Tensor], size: int, overlap: int = 0) -> Iterator[torch.Tensor]:
    """Cut a stream into pieces of `size` samples. The last takes up to half more, so none is a scrap."""
    held: list[torch.Tensor] = []
    for block in blocks:
        held.append(block)
        while sum(part.shape[-1] for part in held) > size + size // 2:
            joined = _join(held)
            yield joined[..., :size]
            held = [joined[..., size - overlap :]]
    if held:
        yield _join(held)


def _join(parts: list[torch.Tensor]) -> torch.Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, -1)


def peak_normalise(waveforms: torch.Tensor) -> torch.Tensor:
    """Scale each waveform to a peak of one. Silence stays silent."""
    peak = waveforms.abs().amax(-1, keepdim=True)
    return waveforms / torch.where(peak > 0, peak, 1)


def resample(waveforms: torch.Tensor, rate: int, target: int) -> torch.Tensor:
    """Resample (clips, samples) on their own device."""
    if rate == target:
        return waveforms
    if max(rate, target) // math.gcd(rate, target) <= _MAX_FILTER_PHASES:
        resampled: torch.Tensor = _resampler(rate, target, waveforms.device)(waveforms)
        return resampled
    # A polyphase filter for a rate such as 44,101 Hz would take gigabytes.
    import soxr

    samples = soxr.resample(waveforms.cpu().numpy().T, rate, target).T
    return torch.from_numpy(np.ascontiguousarray(samples)).to(waveforms.device)


@functools.lru_cache(maxsize=16)
def _resampler(rate: int, target: int, device: torch.device) -> torch.nn.Module:
    from torchaudio.transforms import Resample

    # torchaudio's values for the `kaiser_best` filter, which the openl3 package uses.
    module: torch.nn.Module = Resample(
        rate, target, "sinc_interp_kaiser", lowpass_filter_width=64, rolloff=0.9475937167399596, beta=14.769656459379492
    )
    return module.to(device)
