"""Checking where a command is about to write, before it does any work."""

import os
from collections.abc import Iterable
from pathlib import Path

from sceneviews.core.errors import SceneviewsError


def check_free(outputs: Iterable[Path | None], overwrite: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse output files that exist, cannot be written, clash with each other, or are among the `inputs`.

    `overwrite` allows an existing file to be replaced, but never an input, under whatever name or link it is given.
    Outputs that are None were not asked for.
    """
    wanted = [path for path in outputs if path is not None]
    _check_distinct(wanted)
    protected = {_file_identity(path): path for path in inputs if os.path.exists(path)}
    for path in wanted:
        if path.exists() and _file_identity(path) in protected:
            source = protected[_file_identity(path)]
            raise SceneviewsError(f"writing {path} would replace {source}, which is an input; choose another name")
        if path.exists() and not path.is_file():
            raise SceneviewsError(f"{path} exists and is not an ordinary file; choose another name")
        if os.path.lexists(path) and not overwrite:
            raise SceneviewsError(f"{path} exists; choose another name, or add --overwrite")
        _check_writable(path)


def check_new_folder(folder: Path) -> None:
    """Refuse a folder for a new model unless it is absent or empty."""
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise SceneviewsError(f"{folder} exists and is not an empty folder; choose another name")
    _check_writable(folder / "any file")


def _check_distinct(outputs: list[Path]) -> None:
    places: dict[Path, Path] = {}
    for path in outputs:
        place = Path(os.path.realpath(path))
        if place in places:
            raise SceneviewsError(f"two outputs would both be written to {path}; give each a name of its own")
        places[place] = path
    for place, path in places.items():
        for parent in place.parents:
            if parent in places:
                raise SceneviewsError(f"{places[parent]} cannot be both an output file and the folder of {path}")


def _check_writable(path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not folder.is_dir():
        raise SceneviewsError(f"{path} cannot be written, because {folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise SceneviewsError(f"there is no permission to write in {folder}")


def _file_identity(path: str | Path) -> tuple[int, int]:
    """The same for every name of one file: symbolic links, hard links and other letter cases."""
    status = os.stat(path)
    return status.st_dev, status.st_ino
