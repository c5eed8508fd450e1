"""Separating recordings on disk into stem files, in bounded memory."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import soundfile
from tqdm import tqdm

from sceneviews.audio import finding, reading
from sceneviews.core.errors import AudioError
from sceneviews.core.files import atomic
from sceneviews.core.hardware import map_on_cores, resolve_device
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


def separate_files(
    targets: dict[Path, list[Path]], separator: Separator, channel: int | None, device: str
) -> list[str]:
    """Write float WAV files, which cannot clip. Returns a message for each recording that could not be read."""
    place = resolve_device(device)

    def write(path: Path) -> str | None:
        try:
            rate = reading.probe(path, channel)
            kind = "WAV" if reading.stated_frames(path) < _WAV_LIMIT_FRAMES else "RF64"
            with ExitStack() as stack:
                temporaries = [stack.enter_context(atomic(target)) for target in targets[path]]
                files = [
                    stack.enter_context(soundfile.SoundFile(name, "w", rate, 1, "FLOAT", format=kind))
                    for name in temporaries
                ]
                for stems, _ in separator.stream((block[None] for block in reading.read_blocks(path, channel)), place):
                    for file, samples in zip(files, stems[0].cpu().numpy(), strict=True):
                        file.write(samples)
        except AudioError as error:
            return f"{path}: {error}"
        except (soundfile.LibsndfileError, AssertionError):  # soundfile asserts on a short write.
            raise OSError(f"could not write {targets[path][0]}; is the disk full?") from None
        return None

    results = tqdm(map_on_cores(write, targets, place), "Separating", len(targets), False, unit="file", disable=None)
    return [error for error in results if error]
