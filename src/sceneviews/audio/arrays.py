"""Audio that a user hands over as an array."""

from typing import Any

import torch

from sceneviews.audio.channels import mono
from sceneviews.audio.waveforms import as_waveforms

MAX_CHANNELS = 32


def as_clips(samples: Any, channel: int | None = None) -> torch.Tensor:
    """Checked mono float32 clips, with time as the last axis: (samples,) for one clip, or (..., clips, samples).

    A last axis of `MAX_CHANNELS` or fewer holds channels, as in soundfile's (samples, channels). They are mixed as a
    file's are, unless `channel` picks one.
    """
    waveforms = as_waveforms(samples)
    if waveforms.ndim == 1 or waveforms.shape[-1] > MAX_CHANNELS:
        return waveforms
    recordings = waveforms.detach().cpu().reshape(-1, *waveforms.shape[-2:]).numpy()
    mixed = torch.stack([mono(recording.T, channel) for recording in recordings])
    return mixed.view(waveforms.shape[:-1]).to(waveforms.device)
