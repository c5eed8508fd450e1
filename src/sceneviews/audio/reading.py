"""The one audio reader: any ordinary recording, as mono float32 samples."""

import tempfile
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from sceneviews.audio.channels import check_channel, mix, phase_signs
from sceneviews.audio.decoders import Decoder, open_decoder
from sceneviews.audio.waveforms import check_rate
from sceneviews.core.errors import AudioError
from sceneviews.core.records import Stretch

END_TOLERANCE_SECONDS = 0.05
"""How far a stretch may run past the end of its file. Times are rounded, and decoders pad differently."""
_NO_SAMPLES = "it holds no samples"
_BLOCK_SAMPLES = 1 << 21
_MAX_HELD_BLOCKS = 32
_MAX_SAMPLES_IN_MEMORY = 1 << 24
_PHASE_EXCERPTS = 32
_PHASE_EXCERPT_FRAMES = 8192


def probe(path: Path, channel: int | None = None) -> int:
    """Check what the header can tell, and return the sample rate."""
    with open_decoder(path) as decoder:
        if decoder.frames == 0:
            raise AudioError(_NO_SAMPLES)
        check_channel(channel, decoder.channels)
        return check_rate(decoder.rate)


def duration(path: Path) -> float:
    """The exact length in seconds. Compressed sound other than FLAC must be decoded for it."""
    with open_decoder(path) as decoder:
        return (_count_frames(decoder) if decoder.frames is None else decoder.frames) / decoder.rate


def stated_frames(path: Path) -> int:
    """The length without decoding, where the file states one. For MP3 and AAC it may be far off either way."""
    with open_decoder(path) as decoder:
        return decoder.stated_frames() or _count_frames(decoder)


def _count_frames(decoder: Decoder) -> int:
    return sum(len(block) for block in decoder.blocks(_block_frames(decoder)))


def read(path: Path, channel: int | None = None) -> tuple[torch.Tensor, int]:
    """A whole recording and its sample rate."""
    rate = probe(path, channel)
    return _joined(read_blocks(path, channel)), rate


def read_blocks(path: Path, channel: int | None = None) -> Generator[torch.Tensor, None, None]:
    """A recording from its start to its end, in blocks: the mean of the channels, or one of them."""
    with open_decoder(path) as decoder:
        is_long = decoder.seekable and (decoder.frames or 0) > _block_frames(decoder)
        signs = _signs_of_file(decoder) if is_long and channel is None else None
        block = None
        for block in decoder.blocks(_block_frames(decoder)):
            if signs is None and channel is None:  # The first block with any sound decides for the whole file.
                signs = phase_signs(block.T)
            yield mix(block.T, channel, signs)
        if block is None:
            raise AudioError(_NO_SAMPLES)


def stretches_or_errors(
    path: Path, stretches: Sequence[Stretch], channel: int | None = None
) -> Iterator[tuple[torch.Tensor, int] | AudioError]:
    """Like `read_stretches`, with the sample rate. An error is given for its own stretch and for each later one."""
    done = 0
    try:
        rate = probe(path, channel)
        for samples in read_stretches(path, stretches, channel):
            done += 1
            yield samples, rate
    except AudioError as error:
        yield from [error] * (len(stretches) - done)


def read_stretches(path: Path, stretches: Sequence[Stretch], channel: int | None = None) -> Iterator[torch.Tensor]:
    """The samples of each stretch, from one pass over the file. Stretches are sorted by start, and may overlap.

    A stretch that lies outside the file raises `AudioError`. One of more than some minutes is mapped from a temporary
    file, so that it need not fit in memory.
    """
    if any(second.start < first.start for first, second in pairwise(stretches)):
        raise ValueError("stretches must be sorted by start")
    with open_decoder(path) as decoder, closing(_Rewinder(path, channel)) as stream:
        signs = _signs_of_file(decoder) if decoder.seekable and channel is None else None
        for stretch in stretches:
            first = round(stretch.start * decoder.rate)
            last = max(first + 1, round(stretch.end * decoder.rate))
            blocks = _seek(decoder, first, last, channel, signs) if decoder.seekable else stream.between(first, last)
            samples = _joined(blocks) if last - first <= _MAX_SAMPLES_IN_MEMORY else _joined_on_disk(blocks)
            reached = stretch.start + (len(samples) + 1) / decoder.rate
            if not len(samples) or reached < stretch.end - END_TOLERANCE_SECONDS:
                raise AudioError(f"the recording ends before {stretch.end:g} s, where a stretch of it does")
            yield samples


def _joined(blocks: Iterator[torch.Tensor]) -> torch.Tensor:
    return torch.cat([torch.empty(0), *blocks])


def _joined_on_disk(blocks: Iterator[torch.Tensor]) -> torch.Tensor:
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(block.numpy().tobytes())
        file.flush()
        return torch.from_numpy(np.memmap(file, np.float32, "c")) if file.tell() else torch.empty(0)


def _seek(
    decoder: Decoder, first: int, last: int, channel: int | None, signs: np.ndarray | None
) -> Iterator[torch.Tensor]:
    decoder.seek(first)
    for start in range(first, last, _block_frames(decoder)):
        block = next(decoder.blocks(min(last - start, _block_frames(decoder))), None)
        if block is None:
            return
        yield mix(block.T, channel, signs)


class _Rewinder:
    """For sound in which seeking is not exact: decodes onwards, and holds the latest blocks for overlaps.

    Only a stretch that overlaps the one before it by more than is held makes it decode from the start again.
    """

    def __init__(self, path: Path, channel: int | None) -> None:
        self.path, self.channel = path, channel
        self._restart()

    def _restart(self) -> None:
        self.blocks = read_blocks(self.path, self.channel)
        self.held: deque[tuple[int, torch.Tensor]] = deque(maxlen=_MAX_HELD_BLOCKS)
        self.position = 0

    def close(self) -> None:
        self.blocks.close()

    def between(self, first: int, last: int) -> Iterator[torch.Tensor]:
        if self.held and first < self.held[0][0]:
            self.close()
            self._restart()
        for start, block in self._onwards(first):
            if start + len(block) > first:
                yield block[max(0, first - start) : last - start]
            if start + len(block) >= last:
                return

    def _onwards(self, first: int) -> Iterator[tuple[int, torch.Tensor]]:
        yield from list(self.held)
        for block in self.blocks:
            if self.position <= first:  # No later stretch starts before this block.
                self.held.clear()
            self.held.append((self.position, block))
            self.position += len(block)
            yield self.held[-1]


def _signs_of_file(decoder: Decoder) -> np.ndarray | None:
    """From excerpts spread over a long file, since it may open with nothing but the recorder's own hiss."""
    if decoder.channels == 1 or not decoder.frames:
        return None
    step = max(_PHASE_EXCERPT_FRAMES, decoder.frames // _PHASE_EXCERPTS)
    if decoder.frames <= _block_frames(decoder):
        step = _PHASE_EXCERPT_FRAMES
    excerpts = []
    for start in range(0, decoder.frames, step):
        decoder.seek(start)
        excerpts.append(next(decoder.blocks(_PHASE_EXCERPT_FRAMES)))
    decoder.seek(0)
    return phase_signs(np.concatenate(excerpts).T)


def _block_frames(decoder: Decoder) -> int:
    return _BLOCK_SAMPLES // decoder.channels
