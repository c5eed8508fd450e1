"""The search for audio files."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from sceneviews.core.errors import SceneviewsError

SUFFIXES = frozenset(
    """.wav .wave .bwf .rf64 .w64 .flac .aif .aiff .aifc .au .snd .caf .sph .wv .ape
    .ogg .oga .opus .spx .mp3 .mp2 .mpga .m4a .m4b .m4r .aac .ac3 .wma .amr .3ga .weba .mka
    .mp4 .m4v .mov .webm .mkv .3gp .3gpp .3g2 .avi .wmv .asf .ogv .flv .mpg .mpeg .mts .m2ts
    .wac .w4v .dss .ds2""".split()
)
"""The last four are recorders' own formats, which cannot be decoded. They are found so that they are named."""


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def find_audio(folder: Path) -> list[Path]:
    """Every recording under a folder."""
    return find_files(folder, SUFFIXES)


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files of some kinds under a folder, in a fixed order, without hidden files or archive debris."""
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name for name in folders if not is_hidden(name) and os.path.realpath(Path(parent, name)) not in visited
        ]
        found += [Path(parent, name) for name in names if not is_hidden(name) and Path(name).suffix.lower() in suffixes]
    return sorted(found)


def expand(paths: Iterable[str | Path]) -> list[Path]:
    """Replace each folder by the recordings in it."""
    files = []
    for path in (Path(path).expanduser() for path in paths):
        inside = find_audio(path) if path.is_dir() else [path]
        if not inside:
            raise SceneviewsError(f"no audio files in {path}")
        files += inside
    return files
