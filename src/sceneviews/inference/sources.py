"""From what a user gives to the clips that a model hears: files, folders, arrays, windows, stretches and vectors."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from sceneviews.audio import finding, reading
from sceneviews.audio.arrays import MAX_CHANNELS, as_clips
from sceneviews.audio.waveforms import check_rate
from sceneviews.core.errors import AudioError, SceneviewsError
from sceneviews.core.linalg import as_tensor
from sceneviews.core.records import Clip
from sceneviews.inference.timeline import Windows

Sound = Path | tuple[torch.Tensor, int] | AudioError
"""A file, or mono samples and their rate, or the reason why there are none."""


class Place(NamedTuple):
    """Where a clip comes from."""

    source: int
    """Which of the inputs it is, or is a part of. Unlike a name, this differs for a file that was given twice."""
    name: str
    start: float | None = None
    end: float | None = None
    sample_rate: int = 0
    row: int | None = None


def recordings(inputs: Any, rate: int | None) -> list[tuple[str, Any]]:
    """The name of each recording, with its path or its array. Arrays are named by their position."""
    found: list[tuple[str, Any]] = []
    for item in _as_list(inputs):
        if isinstance(item, str | os.PathLike):
            found += [(str(path), path) for path in finding.expand([Path(item)])]
            continue
        if np.ndim(item) not in (1, 2) or rate is None:
            raise SceneviewsError(
                "an array must be (samples,), (samples, channels) or (clips, samples), and needs a sample_rate"
            )
        holds_many = np.ndim(item) == 2 and np.shape(item)[1] > MAX_CHANNELS
        for clip in item if holds_many else [item]:
            found.append((str(len(found)), clip))
    return found


def sounds(
    found: Iterable[tuple[str, Any]], rate: int | None, channel: int | None, windows: Windows | None
) -> Iterator[tuple[Place, Sound]]:
    """Each of `recordings` whole, or else window by window. A file is read only as far as its windows are asked for."""
    for number, (name, source) in enumerate(found):
        try:
            sound = source if isinstance(source, Path) else _in_memory(source, rate, channel)
            if windows is None:
                yield Place(number, name), sound
                continue
            blocks: Iterable[torch.Tensor]
            if isinstance(sound, Path):
                own_rate, blocks = reading.probe(sound, channel), reading.read_blocks(sound, channel)
            else:
                own_rate, blocks = sound[1], [sound[0]]
            size, hop = round(windows.segment * own_rate), round(windows.hop * own_rate)
            for count, window in enumerate(sliding(blocks, size, hop)):
                start, end = count * hop, count * hop + len(window)
                yield Place(number, name, start / own_rate, end / own_rate, own_rate), (window, own_rate)
        except AudioError as error:
            yield Place(number, name), error


def sliding(blocks: Iterable[torch.Tensor], size: int, hop: int) -> Iterator[torch.Tensor]:
    """Windows of `size` samples, one every `hop`. The last reaches the end, so it is up to half a hop off that size."""
    held: list[torch.Tensor] = []
    for block in blocks:
        held.append(block)
        if sum(map(len, held)) > size + hop // 2:
            rest = torch.cat(held) if len(held) > 1 else block
            while len(rest) > size + hop // 2:
                yield rest[:size]
                rest = rest[hop:]
            held = [rest]
    yield torch.cat(held)


def clip_sounds(clips: Sequence[Clip], channel: int | None) -> Iterator[tuple[Place, Sound]]:
    """A data set's clips, numbered by their position. Those of one file come together, so that it is read once."""
    stretches_by_file: dict[Path, list[Place]] = defaultdict(list)
    for number, clip in enumerate(clips):
        if clip.path is None:
            yield Place(number, clip.id), AudioError("it has no audio")
        elif clip.stretch is None:
            yield Place(number, clip.id), clip.path
        else:
            stretches_by_file[clip.path].append(Place(number, clip.id, *clip.stretch))
    for path, places in stretches_by_file.items():
        places.sort(key=lambda place: place.start or 0)
        stretches = [stretch for place in places if (stretch := clips[place.source].stretch)]
        yield from zip(places, reading.stretches_or_errors(path, stretches, channel), strict=True)


def vectors(inputs: Any, width: int) -> tuple[list[Place], torch.Tensor]:
    """Ready embeddings (rows, width). Those of a .npy file keep its name, and an array's are named by position."""
    places: list[Place] = []
    parts = [torch.empty(0, width)]
    for number, item in enumerate(_as_list(inputs)):
        name = os.fspath(item) if isinstance(item, str | os.PathLike) else None
        wanted = f"this model was trained on ready embeddings, so it takes (rows, {width}) arrays or .npy files"
        try:
            array = item if name is None else np.load(os.path.expanduser(name), allow_pickle=False)
            rows = torch.atleast_2d(as_tensor(array, "the embeddings").float().cpu())
        except SceneviewsError as error:
            raise SceneviewsError(f"{name or 'an array'}: {error}") from None
        except (ValueError, TypeError, EOFError, RuntimeError, IsADirectoryError):
            raise SceneviewsError(f"{wanted}, not audio; {name or 'an input'} is no such array") from None
        if rows.shape[1:] != (width,):
            raise SceneviewsError(f"{wanted}; {name or 'an array'} has the shape {tuple(rows.shape)}")
        if name is None:
            places += [Place(number, str(len(places) + row)) for row in range(len(rows))]
        else:
            places += [Place(number, name, row=row) for row in range(len(rows))]
        parts.append(rows)
    return places, torch.cat(parts)


def _as_list(inputs: Any) -> Iterable[Any]:
    return [inputs] if isinstance(inputs, str | os.PathLike | np.ndarray | torch.Tensor) else inputs


def _in_memory(array: Any, rate: int | None, channel: int | None) -> tuple[torch.Tensor, int]:
    return as_clips(array, channel).detach().cpu(), check_rate(rate or 0)
