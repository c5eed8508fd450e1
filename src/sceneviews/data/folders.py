"""Recordings sorted into a folder for each class."""

from pathlib import Path

from sceneviews.audio.finding import find_audio
from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.records import Clip, Corpus, column_name
from sceneviews.core.tables import composed
from sceneviews.data.base import SPLIT_WORDS, Reader, required


class Folders(Reader):
    """`root/[split/][city/]class/file`. `layout` spells out any other, such as `class/location`.

    In a layout, `_` skips a level, and any name but `class` and `split` is a group. Deeper folders are searched too.
    """

    root: str | Path | None = None
    layout: str | None = None

    def read(self) -> Corpus:
        root = required(self.root, "root", "the folder that holds a folder for each class")
        if not root.is_dir():
            raise SceneviewsError(f"there is no folder at {root}")
        files = {path: [composed(part) for part in path.relative_to(root).parts[:-1]] for path in find_audio(root)}
        if not any(files.values()):
            raise SceneviewsError(f"{root} has no folders with audio in them; it needs one for each class")
        levels = (
            [column_name(level) for level in self.layout.split("/")] if self.layout else _guess(list(files.values()))
        )
        if "class" not in levels:
            raise SceneviewsError("dataset.layout needs a level named class, as in city/class")
        corpus, stray = Corpus(root.name, []), []
        for path, parts in files.items():
            name, named = path.relative_to(root).as_posix(), dict(zip(levels, parts, strict=False))
            split = SPLIT_WORDS.get(named.get("split", "").casefold())
            if len(parts) < len(levels) or ("split" in levels and not split):
                stray.append(name)
                continue
            groups = {level: part for level, part in named.items() if level not in ("class", "split", "_")}
            corpus.clips.append(Clip(name, path, named["class"], groups, split))
        if stray:
            corpus.problems.append(f"these files do not lie in {'/'.join(levels)} folders: {listing(stray)}")
        corpus.notes.append(f"The folders were read as {'/'.join(levels)}.")
        return corpus


def _guess(paths: list[list[str]]) -> list[str]:
    """Two levels are city/class only if names recur across the upper folders, as classes do across cities."""
    paths = [parts for parts in paths if parts]
    columns = list(zip(*paths, strict=False))
    levels = ["split" if all(name.casefold() in SPLIT_WORDS for name in names) else "_" for names in columns]
    free = [depth for depth, level in enumerate(levels) if level == "_" and len(set(columns[depth])) > 1]
    if not free:
        raise SceneviewsError("the audio must lie in at least two class folders, at one depth")
    pairs = set(zip(*(columns[depth] for depth in free), strict=True))
    if len(free) == 1:
        levels[free[0]] = "class"
    elif len(free) == 2 and len({inner for _, inner in pairs}) < len(pairs):
        levels[free[0]], levels[free[1]] = "city", "class"
    else:
        raise SceneviewsError(
            f"it is not clear which folders of {'/'.join(paths[0])} are the classes; "
            "say so with dataset.layout, as in class/location or city/class"
        )
    if "split" not in levels and any(name.casefold() in SPLIT_WORDS for name in columns[0]):
        raise SceneviewsError(
            f"train or test folders lie beside others ({listing(sorted(set(columns[0])))}); move those"
        )
    return levels
