"""Excerpts of clips, as small files that every browser plays."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch

from sceneviews.audio import reading
from sceneviews.core.records import Stretch
from sceneviews.reporting.page import Sound

_RATE = 32_000
_COMPRESSION = 0.9
"""libsndfile's scale from 0 to 1. This gives a constant 64 kbit/s."""
_PLAYED_PEAK = 0.8
_QUIETEST_PEAK = 1e-3
"""Anything quieter is raised no further than this is, so that silence stays silent."""


def playable(samples: np.ndarray, rate: int, peak: float) -> Sound:
    """An MP3 of one channel, at 8 kB a second, scaled so that a sample of size `peak` is near full scale."""
    scaled = samples * (_PLAYED_PEAK / max(peak, _QUIETEST_PEAK))
    content = io.BytesIO()
    soundfile.write(
        content,
        soxr.resample(scaled.astype(np.float32), rate, _RATE),
        _RATE,
        format="MP3",
        compression_level=_COMPRESSION,
        bitrate_mode="CONSTANT",
    )
    return Sound(content.getvalue(), "audio/mpeg")


def openings(
    path: Path, stretches: Sequence[Stretch | None], seconds: float, channel: int | None
) -> Iterator[tuple[int, np.ndarray]]:
    """The first `seconds` of some clips of one file, each with its place in `stretches`. None is the whole file.

    However many stretches there are, they take one pass over the file.
    """
    limit = round(seconds * reading.probe(path, channel))
    parts = sorted((stretch, place) for place, stretch in enumerate(stretches) if stretch is not None)
    if parts:
        shortened = [Stretch(start, min(end, start + seconds)) for (start, end), _ in parts]
        for (_, place), samples in zip(parts, reading.read_stretches(path, shortened, channel), strict=True):
            yield place, samples.numpy()
    for place, stretch in enumerate(stretches):
        if stretch is None:
            with closing(reading.read_blocks(path, channel)) as blocks:
                yield place, _first_samples(blocks, limit)


def _first_samples(blocks: Iterable[torch.Tensor], limit: int) -> np.ndarray:
    taken: list[np.ndarray] = []
    for block in blocks:
        taken.append(block.numpy())
        if sum(map(len, taken)) >= limit:
            break
    return np.concatenate(taken)[:limit]
