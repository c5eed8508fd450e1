"""Separating recordings on disk into stem files, in bounded memory."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import soundfile
import torch
from tqdm import tqdm

from sceneviews.audio import finding, reading
from sceneviews.core.cores import map_on_cores
from sceneviews.core.errors import AudioError
from sceneviews.core.files import atomic
from sceneviews.core.hardware import resolve_device
from sceneviews.core.records import STEMS
from sceneviews.separation.stems import Separator

_WAV_LIMIT_FRAMES = 2**30 - 2**20


def stem_paths(inputs: Iterable[str | Path], folder: Path) -> dict[Path, list[Path]]:
    """`<name>_foreground.wav` and `<name>_background.wav`. Files of one name keep their folders and suffixes."""
    files = list(dict.fromkeys(Path(os.path.abspath(path)) for path in finding.expand(inputs)))
    names, base = Counter(path.stem.casefold() for path in files), os.path.commonpath([path.parent for path in files])
    siblings = Counter((path.parent, path.stem.casefold()) for path in files)
    targets = {}
    for path in files:
        place = folder / path.parent.relative_to(base) if names[path.stem.casefold()] > 1 else folder
        name = path.name if siblings[path.parent, path.stem.casefold()] > 1 else path.stem
        targets[path] = [place / f"{name}_{stem}.wav" for stem in STEMS]
    return targets


@dataclass
class Outcome:
    """What did not go well."""

    errors: list[str] = field(default_factory=list)
    """A message for each recording that could not be read."""
    unconverged: list[Path] = field(default_factory=list)
    """The recordings in some part of which RPCA did not meet its tolerance. Their stems are written all the same."""


def separate_files(targets: dict[Path, list[Path]], separator: Separator, channel: int | None, device: str) -> Outcome:
    """Write each recording's stems to its targets. A recording that cannot be read does not stop the others."""
    place = resolve_device(device)

    def attempt(path: Path) -> bool | AudioError:
        try:
            return _write_stems(path, targets[path], separator, channel, place)
        except AudioError as error:
            return error.with_traceback(None)  # Its frames would keep the samples in memory.

    outcome = Outcome()
    results = tqdm(map_on_cores(attempt, targets, place), "Separating", len(targets), False, unit="file", disable=None)
    for path, result in zip(targets, results, strict=True):
        if isinstance(result, AudioError):
            outcome.errors.append(f"{path}: {result}")
        elif not result:
            outcome.unconverged.append(path)
    return outcome


def _write_stems(
    source: Path, targets: list[Path], separator: Separator, channel: int | None, device: torch.device
) -> bool:
    """Write float WAV files, which cannot clip. Returns whether RPCA converged throughout."""
    rate = reading.probe(source, channel)
    kind = "WAV" if reading.stated_frames(source) < _WAV_LIMIT_FRAMES else "RF64"
    converged = True
    try:
        with ExitStack() as stack:
            # As bytes, because soundfile cannot encode a name that is not UTF-8.
            names = [os.fsencode(stack.enter_context(atomic(target))) for target in targets]
            files = [
                stack.enter_context(soundfile.SoundFile(name, "w", rate, 1, "FLOAT", format=kind)) for name in names
            ]
            for block in separator.stream((samples[None] for samples in reading.read_blocks(source, channel)), device):
                converged = converged and bool(block.converged)
                for file, samples in zip(files, block.stems[0].cpu().numpy(), strict=True):
                    file.write(samples)
    except (soundfile.LibsndfileError, AssertionError):  # soundfile asserts on a short write.
        raise OSError(f"could not write {targets[0]}; is the disk full?") from None
    return converged
