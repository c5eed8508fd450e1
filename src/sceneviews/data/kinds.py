"""What kind of data set lies at a path, for commands that are given only that."""

from pathlib import Path
from typing import Literal

from sceneviews.core.errors import SceneviewsError
from sceneviews.data.annotations import is_annotation
from sceneviews.data.columns import find_roles, read_with_columns
from sceneviews.data.embeddings import ARCHIVE_SUFFIXES, numbered_features


def kind_of(path: Path) -> Literal["folders", "manifest", "embeddings"]:
    """The choice of `dataset` that reads it."""
    if path.is_dir():
        return "folders"
    if not path.exists():
        raise SceneviewsError(f"there is no file or folder at {path}")
    return "embeddings" if path.suffix.lower() in ARCHIVE_SUFFIXES or _is_table_of_vectors(path) else "manifest"


def _is_table_of_vectors(path: Path) -> bool:
    """A table that names files is a manifest, and so is any whose columns the user has yet to name."""
    if is_annotation(path):
        return False
    try:
        table = read_with_columns(path, {}, ("label",))
        names_files = "filename" in find_roles(table, {})
    except SceneviewsError:
        return False
    return not names_files and bool(numbered_features(table, dict(enumerate(table.columns))))
