"""Replacing several files of a folder as one, so that a full disk or a kill leaves one whole set.

The new files are written to a draft folder. Renaming that folder commits them, and then they are moved into place. If
the process dies while they move, `finish_replacing` moves the rest.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import read_json, write_json

_WORK = ".run"
_DRAFT, _COMMITTED, _OBSOLETE = "draft", "committed", "obsolete.json"


@contextmanager
def replacing(folder: Path, old_files: Iterable[str]) -> Iterator[Path]:
    """Yield an empty folder. If the block ends without an error, its files take the place of `old_files` in `folder`.

    `old_files` are relative to `folder`. No other file is deleted. Only one process may write to a folder at a time.
    """
    draft = folder / _WORK / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "files").mkdir(parents=True)
    try:
        yield draft / "files"
        write_json(draft / _OBSOLETE, sorted(set(old_files) - set(files_in(draft / "files"))))
        draft.rename(draft.with_name(_COMMITTED))
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    try:
        finish_replacing(folder)
    except KeyboardInterrupt:
        finish_replacing(folder)
        raise


def finish_replacing(folder: Path) -> None:
    """Move committed files into place, if there are any. Call this before reading files that `replacing` wrote."""
    committed = folder / _WORK / _COMMITTED
    if not committed.is_dir():
        return
    with FileLock(folder / _WORK / "moving.lock"):
        if not committed.is_dir():
            return
        for name in files_in(committed / "files"):
            target = _inside(folder, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            _inside(folder, f"{_WORK}/{_COMMITTED}/files/{name}").replace(target)
        if (committed / _OBSOLETE).exists():
            for name in read_json(committed / _OBSOLETE):
                remove(folder, name)
        shutil.rmtree(committed)


def files_in(folder: Path) -> list[str]:
    """The names of all the files below a folder, relative to it."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def remove(folder: Path, name: str) -> None:
    """Delete one file below `folder`, and the subfolders that this leaves empty."""
    _inside(folder, name).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def _inside(folder: Path, name: str) -> Path:
    """The lists of files are read from the folder, which may be someone else's work."""
    path = folder / name
    if not path.parent.resolve().is_relative_to(folder.resolve()):
        raise SceneviewsError(f"{folder} lists the file {name}, which lies outside it")
    return path
