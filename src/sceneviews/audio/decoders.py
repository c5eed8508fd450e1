"""The two decoders. libsndfile reads WAV, AIFF and FLAC, where it seeks exactly, and FFmpeg reads all the rest."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import soundfile

from sceneviews.audio import headers
from sceneviews.core.errors import AudioError

if TYPE_CHECKING:
    import av

_SOUNDFILE_SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b".snd", b"fLaC")
_UNSTATED_LENGTH = 2**63 - 1
# FFmpeg also knows playlists, which would make it open other files and addresses.
_CONTAINERS = "aac,ac3,aiff,amr,ape,asf,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,voc,wav,wv"
_UNREADABLE = "not readable as audio"
_LARGEST_VORBIS_PACKET = 4096
_MAX_DAMAGED_PACKETS = 10
_MAX_SHORTFALL_SECONDS = 0.5
log = logging.getLogger(__name__)


class Decoder(ABC):
    """An open recording. A frame is one sample of each channel."""

    rate: int
    channels: int
    frames: int | None
    """None where only decoding can tell."""
    seekable: bool = False

    @abstractmethod
    def blocks(self, size: int) -> Iterator[np.ndarray]:
        """Float32 (frames, channels) from the present position to the end, about `size` frames at a time."""

    def seek(self, frame: int) -> None:
        raise NotImplementedError

    def stated_frames(self) -> int | None:
        """The header's word, which for compressed sound may be an estimate."""
        return self.frames


class _Libsndfile(Decoder):
    def __init__(self, sound: soundfile.SoundFile, frames: int) -> None:
        self.sound, self.length = sound, frames
        self.rate, self.channels, self.frames = sound.samplerate, sound.channels, frames
        self.seekable = sound.seekable()
        self.position = 0

    def seek(self, frame: int) -> None:
        if frame != self.position:
            with _explained():
                self.position = self.sound.seek(min(frame, self.length))

    def blocks(self, size: int) -> Iterator[np.ndarray]:
        while self.position < self.length:
            with _explained():
                block = self.sound.read(min(size, self.length - self.position), dtype="float32", always_2d=True)
            if not len(block):
                raise AudioError(headers.TRUNCATED)
            self.position += len(block)
            yield block


class _FFmpeg(Decoder):
    def __init__(self, container: "av.container.InputContainer", path: Path, frames: int | None) -> None:
        if not container.streams.audio:
            raise AudioError("it has no sound track")
        self.container, self.path, self.stream = container, path, container.streams.audio[0]
        codec = self.stream.codec_context
        if codec is None or not codec.sample_rate or not codec.channels:
            raise AudioError(_UNREADABLE)
        self.rate, self.channels, self.frames, self.layout = codec.sample_rate, codec.channels, frames, codec.layout

    def stated_frames(self) -> int | None:
        if self.frames is not None:
            return self.frames
        seconds = self._stated_seconds()
        return None if seconds is None else round(seconds * self.rate)

    def _stated_seconds(self) -> float | None:
        if self.stream.duration and self.stream.time_base:
            return float(self.stream.duration * self.stream.time_base)
        if self.container.duration and len(self.container.streams) == 1:
            return self.container.duration / 1e6
        return None

    def blocks(self, size: int) -> Iterator[np.ndarray]:
        held: list[np.ndarray] = []
        position = start = 0
        for samples in self._samples():
            held.append(samples if self.frames is None else samples[: self.frames - position])
            position += len(held[-1])
            if position == self.frames:
                break
            if position - start >= size:
                yield np.concatenate(held)
                held, start = [], position
        if position > start:
            yield np.concatenate(held)[: self._without_padding(position) - start]

    def _without_padding(self, decoded: int) -> int:
        """FFmpeg leaves the encoder's padding on an Ogg file that is only one page long."""
        stated = self.stated_frames() if self.container.format.name == "ogg" else None
        return stated if stated and 0 < decoded - stated < _LARGEST_VORBIS_PACKET else decoded

    def _samples(self) -> Iterator[np.ndarray]:
        import av

        # Recordings that were joined end to end may change their rate or channels on the way.
        runs = groupby(self._decoded(), lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate))
        try:
            for _, frames in runs:
                converter = av.AudioResampler("flt", self.layout, self.rate)
                for frame in frames:
                    yield from map(self._array, converter.resample(frame))
                yield from map(self._array, converter.resample(None))
        except av.FFmpegError as error:
            raise AudioError(f"{_UNREADABLE} ({error.strerror})") from None

    def _array(self, frame: "av.AudioFrame") -> np.ndarray:
        return frame.to_ndarray().reshape(-1, self.channels)

    def _decoded(self) -> Iterator["av.AudioFrame"]:
        """A tag inside an MP3 file, or a last packet that was half written, is damage that a player also skips."""
        import av

        damaged, reached = 0, 0.0
        for packet in self.container.demux(self.stream):
            try:
                frames = self.stream.decode(packet)
            except av.InvalidDataError:
                damaged += 1
                if damaged > _MAX_DAMAGED_PACKETS:
                    raise AudioError(f"the file is damaged: it cannot be decoded after {reached:.1f} s") from None
                continue
            for frame in frames:
                reached = (reached if frame.time is None else frame.time) + frame.samples / frame.sample_rate
                yield frame
        # Other containers' lengths are estimated from the bit rate, and prove nothing.
        if self.container.format.name.startswith(("mov", "matroska", "flac")):
            stated = self._stated_seconds()
            if stated is not None and reached < stated - _MAX_SHORTFALL_SECONDS:
                raise AudioError(headers.TRUNCATED)
        if damaged:
            log.warning("%s: skipped %d damaged packets of sound, of some milliseconds each.", self.path, damaged)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise AudioError(f"{_UNREADABLE} ({error.error_string.rstrip('.')})") from None
    except OSError as error:
        raise AudioError(error.strerror or str(error)) from None


@contextmanager
def open_decoder(path: Path) -> Iterator[Decoder]:
    """The file's first bytes choose the decoder, since a suffix may be wrong."""
    with _explained(), path.open("rb", buffering=0) as file:
        signature = file.read(12)
        if not signature:
            raise AudioError("the file is empty")
        frames, is_unfinished = None, False
        if signature.startswith(_SOUNDFILE_SIGNATURES) and not signature.endswith(b"AVI "):
            file.seek(0)
            with soundfile.SoundFile(os.dup(file.fileno())) as sound:
                if sound.frames != _UNSTATED_LENGTH:
                    frames = headers.frames_present(sound, file)
                    if frames is not None and frames <= sound.frames:
                        yield _Libsndfile(sound, frames)
                        return
                    is_unfinished = True
        # libsndfile stops where a header says, so a header that was never finished is also left to FFmpeg.
        with _open_container(file, ignore_length=is_unfinished) as container:
            yield _FFmpeg(container, path, frames)


def _open_container(file: BinaryIO, ignore_length: bool) -> "av.container.InputContainer":
    import av

    file.seek(0)
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    if ignore_length:
        options["ignore_length"] = "1"
    try:
        return av.open(file, "r", container_options=options)
    except (av.FFmpegError, OSError) as error:
        raise AudioError(f"{_UNREADABLE} ({error.strerror})") from None
