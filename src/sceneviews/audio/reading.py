"""The one audio reader."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import torch

from sceneviews.audio.waveforms import as_waveforms, check_rate
from sceneviews.core.errors import AudioError

_BLOCK_SAMPLES = 1 << 21
_STREAMED_SIZES = (0x7FFFFFFF, 0xFFFFFFFF)


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        if path.stat().st_size == 0:
            raise AudioError("the file is empty")
        with soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise AudioError(f"not readable as WAV, FLAC, Ogg, MP3 or AIFF audio ({cause})") from None
    except OSError as error:
        raise AudioError(error.strerror or str(error)) from None


def probe(path: Path, channel: int | None = None) -> int:
    """Check what the header can tell, and return the sample rate."""
    with _opened(path) as file:
        if file.frames == 0:
            raise AudioError("it holds no samples")
        if _is_cut_short(file.extra_info):
            raise AudioError("the file is truncated: it is shorter than its header says")
        _check_channel(channel, file.channels)
        return check_rate(file.samplerate)


def _check_channel(channel: int | None, count: int) -> None:
    if channel is not None and not 0 <= channel < count:
        raise AudioError(f"it has no channel {channel}; its {count} are counted from 0")


def _is_cut_short(log: str) -> bool:
    """libsndfile opens a cut WAV or AIFF file and only logs `data : 100 (should be 40)`."""
    for words in map(str.split, log.splitlines()):
        if len(words) == 6 and words[0] in ("data", "SSND") and words[3] == "(should":
            stated, present = int(words[2]), int(words[5].rstrip(")"))
            # A recorder that writes to a pipe cannot know the size, and states one near the largest.
            return stated > present and all(abs(stated - size) > 8192 for size in _STREAMED_SIZES)
    return False


def read_blocks(path: Path, channel: int | None = None) -> Iterator[torch.Tensor]:
    """Mono float32 blocks: the mean of the channels, or one of them. Only frames really read count."""
    with _opened(path) as file:
        frames = _BLOCK_SAMPLES // file.channels
        block = file.read(frames, dtype="float32", always_2d=True)
        yield mono(block.T, channel)
        while len(block) == frames and len(block := file.read(frames, dtype="float32", always_2d=True)):
            yield mono(block.T, channel)


def mono(channels: np.ndarray, channel: int | None) -> torch.Tensor:
    """(channels, samples) to checked (samples,)."""
    _check_channel(channel, len(channels))
    # Adding whole channels is many times faster than a reduction over interleaved samples.
    return as_waveforms(sum(channels[1:], channels[0]) / len(channels) if channel is None else channels[channel])


def read(path: Path, channel: int | None = None) -> tuple[torch.Tensor, int]:
    """A whole recording and its sample rate."""
    rate = probe(path, channel)
    return torch.cat(list(read_blocks(path, channel))), rate


def stated_frames(path: Path) -> int:
    """The header's word, which may overstate the length."""
    with _opened(path) as file:
        return int(file.frames)
