"""Operations on samples that are already in memory. Time is the last axis."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.utils._python_dispatch import _disable_current_modes

from sceneviews.core.errors import AudioError

PIECE_SECONDS = 30
MIN_RATE, MAX_RATE = 1_000, 768_000
_FULL_16_BITS = 32_768
_MAX_FILTER_PHASES = 1_000
_WIDE_OUTPUTS = 48
_WIDE_FROM_SAMPLES = 1 << 15
"""From this length a wide filter gives the very same bits as a narrow one, as both go to oneDNN. Below it they differ
in rounding, which OpenL3 magnifies in the empty bands of upsampled audio."""


def check_rate(rate: float) -> int:
    if not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise AudioError(f"a sample rate of {rate} Hz is not a whole number from {MIN_RATE:,} to {MAX_RATE:,}")
    return int(rate)


def as_waveforms(samples: Any) -> torch.Tensor:
    """Checked float32 samples. Integers are read as PCM, so that they equal the same file's samples."""
    waveforms = samples if isinstance(samples, torch.Tensor) else _as_tensor(samples)
    if waveforms.ndim == 0 or waveforms.numel() == 0:
        raise AudioError("it holds no samples")
    if waveforms.is_complex() or waveforms.dtype == torch.bool:
        raise AudioError(f"its samples are {waveforms.dtype}, not real numbers")
    waveforms = waveforms.float() if waveforms.is_floating_point() else _from_pcm(waveforms)
    if waveforms.device.type == "cpu" and not np.isfinite(waveforms.detach().numpy()).all():
        raise AudioError("it holds NaN or infinite samples")
    return waveforms


def _as_tensor(samples: Any) -> torch.Tensor:
    try:
        array = np.asarray(samples)
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
    except (TypeError, ValueError):
        raise AudioError("it is not an array of numbers with rows of equal length") from None


def _from_pcm(integers: torch.Tensor) -> torch.Tensor:
    """Python's lists and NumPy's arithmetic widen 16-bit samples without scaling them."""
    limits, values = torch.iinfo(integers.dtype), integers.float()
    fits_16_bits = limits.bits > 16 and bool(values.abs().max() <= _FULL_16_BITS)
    # Very quiet 24-bit audio that was read as int32 is as small, but its lowest byte is empty.
    if fits_16_bits and (limits.bits == 64 or bool((values % 256).any())):
        return values / _FULL_16_BITS
    if limits.bits == 64:
        raise AudioError(
            "its samples are 64-bit integers beyond the 16-bit range, so their full scale is not known; "
            "divide them by it, to get numbers from -1 to 1"
        )
    half = (limits.max - limits.min + 1) / 2
    return (values - (limits.min + half)) / half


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


def pad_to(waveforms: torch.Tensor, samples: int) -> torch.Tensor:
    """Lengthen waveforms that are shorter than `samples` with zeros. An exported graph does so for any length."""
    missing: Any = torch.sym_max(0, samples - waveforms.shape[-1])
    return functional.pad(waveforms, (0, missing))


def peak_normalise(waveforms: torch.Tensor) -> torch.Tensor:
    """Scale each waveform to a peak of one. Silence stays silent."""
    peak = waveforms.abs().amax(-1, keepdim=True)
    return waveforms / torch.where(peak > 0, peak, 1)


def resample(waveforms: torch.Tensor, rate: int, target: int) -> torch.Tensor:
    """Resample (clips, samples) on their own device."""
    if rate == target:
        return waveforms
    if max(rate, target) // math.gcd(rate, target) <= _MAX_FILTER_PHASES:
        return _polyphase(waveforms, rate, target)
    # A polyphase filter for a rate such as 44,101 Hz would take gigabytes.
    if torch.compiler.is_exporting():
        raise AudioError(f"resampling from {rate} Hz to {target} Hz cannot be exported; choose a usual sample rate")
    import soxr

    samples = soxr.resample(waveforms.cpu().numpy().T, rate, target).T
    return torch.from_numpy(np.ascontiguousarray(samples)).to(waveforms.device)


def _polyphase(waveforms: torch.Tensor, rate: int, target: int) -> torch.Tensor:
    """torchaudio's resampling, in a form that suits a CPU's vector units and can be exported."""
    length = waveforms.shape[-1]
    wide = torch.compiler.is_exporting() or length >= _WIDE_FROM_SAMPLES
    kernels, margin, step = _filter(rate, target, _WIDE_OUTPUTS if wide else 1, waveforms.device)
    padded = functional.pad(waveforms.reshape(-1, 1, length), (margin, margin + step))
    resampled = functional.conv1d(padded, kernels, stride=step).mT.flatten(1)
    if torch.compiler.is_exporting():
        wanted = (length * target + rate - 1) // rate
    else:  # torchaudio rounds to float32 first, which can leave out one sample, and cached vectors rest on that.
        wanted = math.ceil(np.float32(length * target / rate))
    return resampled[:, :wanted].reshape(*waveforms.shape[:-1], -1)


@functools.lru_cache(maxsize=16)
def _filter(rate: int, target: int, min_outputs: int, device: torch.device) -> tuple[torch.Tensor, int, int]:
    """The kernels (outputs, 1, taps), the margin that they need on each side, and the samples from step to step."""
    from torchaudio.transforms import Resample

    with _disable_current_modes():  # The kernels are real constants, even if an export is the first to ask for them.
        # torchaudio's values for the `kaiser_best` filter, which the openl3 package uses.
        module = Resample(
            rate,
            target,
            "sinc_interp_kaiser",
            lowpass_filter_width=64,
            rolloff=0.9475937167399596,
            beta=14.769656459379492,
        )
        # From 16 to 48 kHz a step has only three outputs. Several steps are taken as one, with shifted kernels.
        step, steps = rate // module.gcd, math.ceil(min_outputs / len(module.kernel))
        shifted = [functional.pad(module.kernel, (step * index, step * (steps - 1 - index))) for index in range(steps)]
        return torch.cat(shifted).to(device), module.width, step * steps
