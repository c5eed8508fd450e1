"""From several channels to one."""

import numpy as np
import torch

from sceneviews.audio.waveforms import as_waveforms
from sceneviews.core.errors import AudioError

_CANCELLED_POWER = 0.05
"""Channels whose mean keeps less than this share of their power are out of phase. Two unrelated ones keep half."""


def mono(channels: np.ndarray, channel: int | None) -> torch.Tensor:
    """(channels, samples) to checked (samples,). Channels that would cancel in their mean are turned over first."""
    return mix(channels, channel, phase_signs(channels) if channel is None else None)


def mix(channels: np.ndarray, channel: int | None, signs: np.ndarray | None) -> torch.Tensor:
    check_channel(channel, len(channels))
    if channel is not None:
        return as_waveforms(channels[channel])
    if signs is not None and (signs < 0).any():
        channels = channels * signs[:, None]
    return as_waveforms(_mean(channels))


def _mean(channels: np.ndarray) -> np.ndarray:
    # Adding whole channels is many times faster than a reduction over interleaved samples.
    return sum(channels[1:], channels[0]) / len(channels)


def phase_signs(channels: np.ndarray) -> np.ndarray | None:
    """-1 for each channel that must be turned over and 1 for the others, or None if silence leaves it open."""
    unchanged = np.ones(len(channels), np.float32)
    if len(channels) == 1 or not channels.size:
        return unchanged
    with np.errstate(over="ignore", invalid="ignore"):  # Such samples are refused later, with their cause.
        flat, mean = channels.ravel("K"), _mean(channels)
        offset_power = mean.mean() ** 2
        power = flat @ flat / len(flat) - offset_power
        if power == 0:
            return None
        if not mean @ mean / len(mean) - offset_power < _CANCELLED_POWER * power:
            return unchanged
        covariance = np.cov(channels, bias=True)
    opposed = covariance[covariance.diagonal().argmax()] < 0
    return np.where(opposed != opposed[0], -unchanged, unchanged)


def check_channel(channel: int | None, count: int) -> None:
    if channel is not None and not 0 <= channel < count:
        raise AudioError(f"it has no channel {channel}; its {count} are counted from 0")
