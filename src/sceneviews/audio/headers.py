"""Whether a WAV or AIFF file's header tells the truth about its length.

A recorder writes the length last, so a power cut leaves it too small, and some recorders always state it too large.
"""

import os
import re
from typing import BinaryIO, Literal

import soundfile

from sceneviews.core.errors import AudioError

ByteOrder = Literal["little", "big"]
TRUNCATED = "the file is truncated: it is shorter than its header says"
_SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_OVERSTATED = re.compile(r"^\s*(?:RIFF|riff|Riff size|FORM|data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", re.M)
_STREAMED_SIZES = (0x7FFFFFFF, 0xFFFFFFFF)
"""A recorder that writes to a pipe cannot know the size, and states one near the largest."""
_METADATA = re.compile(rb"LIST|iXML|guan|wamd|bext|cue |smpl|id3 |ID3 |axml|_PMX|JUNK")
_TAG = re.compile(rb"ID3[\x02-\x04]\0|APETAGEX|TAG.{125}\Z", re.S)
_CHUNK_NAME = re.compile(rb"[\x20-\x7e]{4}")
_CHUNK_HEADER_BYTES = 8
_TAIL_BYTES = 1 << 20


def frames_present(sound: soundfile.SoundFile, file: BinaryIO) -> int | None:
    """The frames that a newly opened `sound` really has, or None if only decoding past its stated end can tell.

    `file` shares the position of `sound`, which is at the first sample.
    """
    if sound.format == "FLAC":
        return int(sound.frames)
    start, size = file.tell(), os.fstat(file.fileno()).st_size
    if sound.format not in ("WAV", "WAVEX", "RF64", "AIFF") or sound.subtype not in _SAMPLE_BYTES:
        _refuse_truncated(sound, start)
        is_unfinished = sound.format == "WAV" and _goes_on_past_riff_size(file, size)
        file.seek(start)
        return None if is_unfinished else int(sound.frames)

    frame_bytes = _SAMPLE_BYTES[sound.subtype] * sound.channels
    stated_end = start + sound.frames * frame_bytes
    if size - stated_end < frame_bytes:
        _refuse_truncated(sound, start)
    is_exact = stated_end == size and not _OVERSTATED.search(sound.extra_info)
    if is_exact or _sound_ends_at(file, stated_end, size, "big" if sound.format == "AIFF" else "little"):
        frames = int(sound.frames)
    else:
        frames = (_start_of_metadata(file, start, size) - start) // frame_bytes
    if sound.format == "AIFF" and frames > sound.frames:
        raise AudioError("its header was never finished; import it into an editor as raw data, and save it again")
    file.seek(start)
    return frames


def _goes_on_past_riff_size(file: BinaryIO, size: int) -> bool:
    """For compressed WAV, as voice recorders write it, where frames cannot be counted from bytes."""
    file.seek(0)
    stated_end = _chunk_bytes(file.read(_CHUNK_HEADER_BYTES), 0)
    return size - stated_end > _CHUNK_HEADER_BYTES and not _sound_ends_at(file, stated_end, size)


def _refuse_truncated(sound: soundfile.SoundFile, header_bytes: int) -> None:
    """libsndfile opens a cut file, and only logs `data : 100 (should be 40)`."""
    for sizes in _OVERSTATED.findall(sound.extra_info):
        stated, present = map(int, sizes)
        streamed = any(abs(stated - size) <= 8192 for size in _STREAMED_SIZES)
        # A recorder that counts the header as sound overstates by just that much.
        if stated - present > header_bytes and not streamed:
            raise AudioError(TRUNCATED)


def _sound_ends_at(file: BinaryIO, position: int, size: int, order: ByteOrder = "little") -> bool:
    """Whether a chunk, a tag or padding follows. If nothing does, the header may have taken those for sound."""
    file.seek(position)
    rest = file.read(_TAIL_BYTES)
    if 0 < len(rest) < _TAIL_BYTES and not rest.strip(b"\0"):
        return True
    for following in (rest, rest[1:]):  # A chunk of odd size is padded with one byte.
        fits = _chunk_bytes(following, 0, order) <= size - position
        if _METADATA.match(following) or _TAG.match(following) or (_CHUNK_NAME.match(following) and fits):
            return True
    return False


def _start_of_metadata(file: BinaryIO, start: int, size: int) -> int:
    """The first place from which chunks lead exactly to the end of the file, or else that end."""
    offset = file.seek(max(start, size - _TAIL_BYTES))
    tail = file.read(_TAIL_BYTES)
    for match in _METADATA.finditer(tail):
        position = match.start()
        while _CHUNK_NAME.match(tail, position):
            length = _chunk_bytes(tail, position)
            position += length + length % 2
        if position - len(tail) in (0, 1):
            return offset + match.start()
    return size


def _chunk_bytes(content: bytes, position: int, order: ByteOrder = "little") -> int:
    return _CHUNK_HEADER_BYTES + int.from_bytes(content[position + 4 : position + 8], order)
