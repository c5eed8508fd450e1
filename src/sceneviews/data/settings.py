"""The `dataset` settings for commands that are given only a path."""

from pathlib import Path
from typing import Any

from sceneviews.core.component import TARGET
from sceneviews.core.errors import SceneviewsError
from sceneviews.data.annotations import is_annotation
from sceneviews.data.columns import ROLES, find_roles, read_with_columns
from sceneviews.data.embeddings import ARCHIVE_SUFFIXES, numbered_features


def dataset_settings(path: str | Path) -> dict[str, Any]:
    """The `dataset` section that reads a folder, a manifest, an annotation file, or a file of ready vectors."""
    path = Path(path).expanduser().absolute()
    if path.is_dir():
        return {
            TARGET: "sceneviews.Folders",
            "root": str(path),
            "layout": None,
            "columns": {"label": None},
            "segment": None,
        }
    if not path.exists():
        raise SceneviewsError(f"there is no file or folder at {path}")
    shared = {"path": str(path), "columns": dict.fromkeys(ROLES)}
    if path.suffix.lower() in ARCHIVE_SUFFIXES or _is_table_of_vectors(path):
        return {TARGET: "sceneviews.Embeddings", **shared, "features": None}
    return {TARGET: "sceneviews.Manifest", **shared, "root": None, "segment": None}


def _is_table_of_vectors(path: Path) -> bool:
    """A table that names files is a manifest, and so is any whose columns the user has yet to name."""
    if is_annotation(path):
        return False
    try:
        table = read_with_columns(path, {}, ("label",))
        return "filename" not in find_roles(table, {}) and bool(
            numbered_features(table, dict(enumerate(table.columns)))
        )
    except SceneviewsError:
        return False
