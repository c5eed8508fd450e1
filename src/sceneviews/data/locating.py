"""Finding the files that a table names."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

from sceneviews.audio.finding import SUFFIXES, find_audio, is_hidden
from sceneviews.core.errors import listing
from sceneviews.core.records import Corpus
from sceneviews.core.tables import composed

_AUDIO_FOLDER = re.compile(r"(.*[ _.-])?(audio|wav|flac|clip|recording|sound)s?([ _.-].*)?", re.I)
_STRAY_BYTE = re.compile(r"/x([89a-f][0-9a-f])")
"""How our own tables write a byte of a name that is not UTF-8, once the backslash has been read as a slash."""
_SAMPLED_NAMES = 100
Index = dict[str, list[Path]]


def _key(name: str) -> str:
    return composed(name).casefold()


def _index(paths: Iterable[Path]) -> Index:
    """By name, whatever the letter case or the spelling of accents. A recording is also under its bare stem."""
    index: Index = defaultdict(list)
    for path in paths:
        index[_key(path.name)].append(path)
        if path.suffix.lower() in SUFFIXES:
            index[_key(path.stem)].append(path)
    return index


class Locator:
    """Finds files as the person who wrote the table would. It lists each folder at most once."""

    def __init__(self) -> None:
        self._listings: dict[Path, Index] = {}
        self._trees: dict[Path, Index] = {}

    def locate(self, names: Collection[str], folder: Path, root: Path | None) -> dict[str, list[Path]]:
        """Each name's candidates, for a table that lies in `folder`.

        One place is chosen for the whole table, so that a missing file is never replaced by another of its name.
        """
        sample = list(names)[:: max(1, len(names) // _SAMPLED_NAMES)]
        starts = [root] if root else [folder, Path(), folder.resolve().parent]
        for start in starts:
            if any(self._named(start, name) for name in sample):
                return {name: self._named(start, name) for name in names}
        for tree in [[root]] if root else [[folder], _audio_folders_beside(folder)]:
            found = {name: [path for top in tree for path in self.files_under(top, name)] for name in names}
            if any(found.values()):
                return found
        return {name: [] for name in names}

    def _named(self, start: Path, name: str) -> list[Path]:
        found = self.files_at(start / name)
        if found or not _STRAY_BYTE.search(name):
            return found
        return self.files_at(start / _STRAY_BYTE.sub(lambda match: os.fsdecode(bytes.fromhex(match[1])), name))

    def files_at(self, path: Path) -> list[Path]:
        if os.path.isfile(path):
            return [path]
        return [match for match in self._entries(path) if os.path.isfile(match)]

    def _entries(self, path: Path) -> list[Path]:
        folder = path.parent
        if folder not in self._listings:
            exists = os.path.isdir(folder) or folder == folder.parent
            folders = [match for match in ([folder] if exists else self._entries(folder)) if os.path.isdir(match)]
            self._listings[folder] = _index(entry for match in folders for entry in match.iterdir())
        return self._listings[folder].get(_key(path.name), [])

    def files_under(self, top: Path, name: str) -> list[Path]:
        """For a bare name, or a full path on another computer: the recordings of that name at any depth."""
        if "/" in name and not PureWindowsPath(name).anchor:
            return []
        if top not in self._trees:
            self._trees[top] = _index(find_audio(top))
        return self._trees[top].get(_key(PurePosixPath(name).name), [])


def _audio_folders_beside(folder: Path) -> list[Path]:
    beside = sorted(folder.resolve().parent.iterdir())
    return [
        path for path in beside if _AUDIO_FOLDER.fullmatch(path.name) and not is_hidden(path.name) and path.is_dir()
    ]


def with_paths(corpus: Corpus, found: dict[str, list[Path]], start: Path) -> Corpus:
    """A clip whose file was not found gets the path at which it should be, for the check to name."""
    clips, rivals = [], {}
    for clip in corpus.clips:
        paths = found[clip.id]
        if len(paths) > 1:
            rivals[clip.id] = f"{clip.id} ({clip.origin}) could be {listing(paths, 3, ' or ')}"
        clips.append(replace(clip, path=paths[0] if paths else start / clip.id))
    problems = list(corpus.problems)
    if rivals:
        problems.append(f"{corpus.name}: {listing(rivals.values(), 4, '; ')}; write the folder and the suffix in full")
    return replace(corpus, clips=clips, problems=problems)
