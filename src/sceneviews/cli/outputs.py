"""Checking where a command is about to write."""

from pathlib import Path

from sceneviews.core.errors import SceneviewsError


def check_free(paths: list[Path | None], overwrite: bool) -> None:
    for path in filter(None, paths):
        if path.is_dir() or (path.exists() and not overwrite):
            raise SceneviewsError(f"{path} exists; choose another name" + ", or add --overwrite" * path.is_file())
