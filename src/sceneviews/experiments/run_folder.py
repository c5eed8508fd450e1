"""A run's folder: claiming it, and never writing over results unasked."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import write_text

CONFIG, METRICS, CLIPS, PREDICTIONS, REPORT = (
    "config.yaml",
    "metrics.json",
    "clips.json",
    "predictions.csv",
    "report.html",
)
MODEL, FOLDS, CHECKPOINTS = "model", "folds", "checkpoints"
_RESULTS = (METRICS, CLIPS, PREDICTIONS, REPORT, MODEL, FOLDS)
_OURS = (*_RESULTS, CONFIG, CHECKPOINTS, "logs", "tensorboard")
_MARK = ".run"


def slug(text: str, length: int = 80) -> str:
    return re.sub(r"[^\w.=,+-]+", "-", text, flags=re.ASCII).strip("-.")[:length]


def numbered(base: Path) -> Iterator[Path]:
    return (base if number == 1 else base.with_name(f"{base.name}-{number}") for number in count(1))


@contextmanager
def claim(folder: str | None, name: str, overwrite: bool) -> Iterator[Path]:
    """Hold `folder` or else the first free `outputs/name`. One that an unfinished run left is taken up again."""
    for place in [Path(folder)] if folder else numbered(Path("outputs", name).absolute()):
        mark, ours = FileLock(place / _MARK / "lock"), (place / _MARK).exists()
        if not ours and any((place / entry).exists() for entry in _OURS):
            problem = "holds files that are not a run's; choose another output_dir"
        elif (place / METRICS).exists() and not overwrite:
            problem = "holds an earlier run's results; choose another output_dir, or set overwrite=true"
        else:
            try:
                mark.acquire(blocking=False)
                break
            except Timeout:
                problem = "is in use by another run; choose another output_dir"
        if folder:
            raise SceneviewsError(f"{place} {problem}")
    try:
        yield place
    finally:
        mark.release()


def begin_results(folder: Path, config: dict[str, object]) -> None:
    """Clear what an earlier run left, now that there is something to replace it. `metrics.json` is written last."""
    for path in (folder / name for name in _RESULTS):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    write_text(folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def keep_last_checkpoint(folder: Path) -> None:
    """Only the saved model's fit outlives the run."""
    if not (checkpoints := folder / CHECKPOINTS).exists():
        return
    if final := sorted(checkpoints.glob("saved/*.ckpt"), key=os.path.getmtime):
        final[-1].replace(checkpoints / "last.ckpt")
    for stage in checkpoints.glob("*/"):
        shutil.rmtree(stage)


def read_config(folder: Path) -> dict[str, Any]:
    """A run's settings. Release 0.1.0 named each part by `kind`."""
    config: dict[str, Any] = yaml.safe_load((folder / CONFIG).read_text("utf-8"))
    for part in config.values():
        if isinstance(part, dict) and "kind" in part:
            part["_target_"] = f"sceneviews.{part.pop('kind')}"
    return config
