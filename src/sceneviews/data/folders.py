"""Recordings sorted into a folder for each class, or lying beside their annotations."""

from dataclasses import field, replace
from pathlib import Path

from sceneviews.audio.finding import find_audio, find_files
from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.records import Clip, Corpus, column_name
from sceneviews.core.tables import WORKBOOK_SUFFIXES, composed, printable
from sceneviews.data import annotations, layouts, stretches
from sceneviews.data.base import SPLIT_WORDS, Reader, required
from sceneviews.data.locating import Locator
from sceneviews.data.rows import fold_name

_MAX_NOTES = 3


class Folders(Reader):
    """`root/[split/][city/]class/file`, or recordings with Audacity label files or Raven selection tables.

    `layout` spells out any other arrangement, such as `class/location`. In it `_` skips a level, and any name but
    `class`, `split` and `fold` is a group. Deeper folders are searched too. `columns` names the columns of Raven
    tables, and `segment` cuts recordings and stretches into clips of so many seconds.
    """

    root: str | Path | None = None
    layout: str | None = None
    columns: dict[str, str | None] = field(default_factory=dict)
    segment: stretches.SegmentSeconds | None = None

    def read(self) -> Corpus:
        root = required(self.root, "root", "the folder that holds a folder for each class")
        if not root.is_dir():
            raise SceneviewsError(f"there is no folder at {root}")
        recordings = find_audio(root)
        levels = [column_name(level) for level in self.layout.strip("/").split("/")] if self.layout else []
        tables = [] if "class" in levels else find_files(root, annotations.SUFFIXES)
        tables = list(filter(annotations.is_annotation, tables))
        in_one_folder = len({path.parent for path in recordings}) <= 1
        if tables and (in_one_folder or levels or len(tables) >= len(recordings) / 2):
            corpus = self._annotated(root, recordings, tables, levels)
        else:
            corpus = self._sorted(root, recordings, levels)
            if tables:
                corpus.notes.append(
                    f"Only {len(tables)} of {len(recordings)} recordings have annotations, so the folders are the "
                    "classes. Set dataset.layout=_ to use the annotations instead."
                )
        return stretches.as_clips(corpus, self.segment)

    def _sorted(self, root: Path, recordings: list[Path], levels: list[str]) -> Corpus:
        clips = [Clip(path.relative_to(root).as_posix(), path, "") for path in recordings]
        if any(self.columns.values()):
            raise SceneviewsError(f"dataset.columns is for Raven selection tables, and none is read in {root}")
        if not any(map(_folders, clips)):
            raise SceneviewsError(f"{root} has no folders with audio in them; it needs one for each class{_hint(root)}")
        try:
            levels = levels or layouts.guess(list(map(_folders, clips)))
        except SceneviewsError as error:
            raise SceneviewsError(f"{error}{_hint(root)}") from None
        if "class" not in levels:
            raise SceneviewsError("dataset.layout needs a level named class, as in city/class")
        return _placed(Corpus(_name(root), clips), levels)

    def _annotated(self, root: Path, recordings: list[Path], tables: list[Path], levels: list[str]) -> Corpus:
        corpus, locator, notes = Corpus(_name(root), []), Locator(), list[str]()
        for table in tables:
            part = annotations.read_annotation(table, self.columns, root, locator)
            # A line number would not say in which of the files, so a clip is known by its name.
            corpus.clips += [replace(clip, id=_relative(clip, root), line=None) for clip in part.clips]
            corpus.problems += part.problems
            notes += part.notes
        corpus.notes.append(f"The labels were read from {len(tables):,} annotation files.")
        if notes:
            corpus.notes.append(listing(notes, _MAX_NOTES, " "))
        labelled = {clip.path for clip in corpus.clips}
        if unused := [path.relative_to(root) for path in recordings if path not in labelled]:
            corpus.notes.append(f"These recordings have no labelled stretch, and are not used: {listing(unused)}.")
        levels = levels or layouts.guess_splits(list(map(_folders, corpus.clips)))
        return _placed(corpus, levels) if set(levels) - {"_"} else corpus


def _name(root: Path) -> str:
    return printable(root.absolute().name)


def _relative(clip: Clip, root: Path) -> str:
    return clip.path.relative_to(root).as_posix() if clip.path and clip.path.is_relative_to(root) else clip.id


def _folders(clip: Clip) -> list[str]:
    return [composed(printable(part)) for part in clip.id.split("/")[:-1]]


def _hint(root: Path) -> str:
    tables = find_files(root, (".csv", ".tsv", *WORKBOOK_SUFFIXES))
    return f". If {tables[0].name} holds the labels, use dataset=manifest dataset.path={tables[0]}" if tables else ""


def _placed(corpus: Corpus, levels: list[str]) -> Corpus:
    """Gives each clip what the names of its folders say."""
    layout, clips, stray = "/".join(levels), [], []
    for clip in corpus.clips:
        folders = _folders(clip)
        named = dict(zip(levels, folders, strict=False))
        split = SPLIT_WORDS.get(named.get("split", "").casefold())
        if len(folders) < len(levels) or ("split" in levels and not split):
            stray.append(clip.id)
            continue
        groups = {level: name for level, name in named.items() if level not in ("class", "split", "fold", "_")}
        fold = fold_name(layouts.FOLD.sub(r"\1", named.get("fold", "")))
        label = named.get("class", clip.label)
        clips.append(
            replace(clip, label=label, groups=clip.groups | groups, split=split or clip.split, fold=fold or clip.fold)
        )
    problems = list(corpus.problems)
    if stray:
        problems.append(f"these files do not lie in {layout} folders: {listing(dict.fromkeys(stray))}")
    return replace(corpus, clips=clips, problems=problems, notes=[f"The folders were read as {layout}.", *corpus.notes])
