"""A run's folder: claiming it, replacing its results, and reading them, whichever release wrote them."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from sceneviews import __version__
from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.files import read_json, write_json, write_text
from sceneviews.core.replacing import files_in, finish_replacing, remove, replacing

FORMAT = 1
"""The version of the layout of run and sweep folders. Release 0.1.0 wrote none, and counts as 0."""

CONTENTS = "run.json"
CONFIG = "config.yaml"
METRICS = "metrics.json"
CLIPS = "clips.json"
PREDICTIONS = "predictions.csv"
REPORT = "report.html"
MODEL = "model"
FOLDS = "folds"
CHECKPOINTS = "checkpoints"
LAST_CHECKPOINT = f"{CHECKPOINTS}/last.ckpt"

_MARK = ".run"
_IN_PROGRESS = "in-progress-"
_SUBFOLDERS = (MODEL, FOLDS, CHECKPOINTS, "logs", "tensorboard")
_MODEL_FILES = ("model.json", "tensors.safetensors")
_RESULT_PATTERNS = (
    *(CONTENTS, CONFIG, METRICS, CLIPS, PREDICTIONS, REPORT, LAST_CHECKPOINT),
    *(f"{MODEL}/{name}" for name in _MODEL_FILES),
    *(f"{FOLDS}/{number}/{name}" for number in ("[1-9]", "[1-9]*[0-9]") for name in _MODEL_FILES),
)


@dataclass(frozen=True)
class Contents:
    """What `run.json` says of a folder."""

    format: int
    release: str
    """The version of sceneviews that wrote it."""
    key: str | None
    """The run key. Studies, evaluations and runs of release 0.1.0 have none."""
    files: list[str]
    """The results that the run wrote. A later run may delete these and no others."""


def slug(text: str, length: int = 80) -> str:
    """Text made safe as the name of a folder."""
    return re.sub(r"[^\w.=,+-]+", "-", text, flags=re.ASCII).strip("-.")[:length]


def check_format(folder: Path, found: object) -> None:
    if not isinstance(found, int) or found > FORMAT:
        raise SceneviewsError(
            f"{folder} has format {found}, and this release reads formats up to {FORMAT}; upgrade sceneviews"
        )


def is_finished(folder: Path) -> bool:
    finish_replacing(folder)
    return (folder / METRICS).is_file()


def read_contents(folder: Path) -> Contents:
    """Every reader of a run starts here, so that an unfinished run or a newer format is refused in one way."""
    finished = is_finished(folder)
    if (folder / CONTENTS).exists():
        stored = _read(folder, CONTENTS, read_json)
        check_format(folder, stored.get("format"))
        try:
            return Contents(stored["format"], stored["release"], stored["key"], list(map(str, stored["files"])))
        except (KeyError, TypeError):
            raise SceneviewsError(f"the results in {folder} are damaged ({CONTENTS} is not complete)") from None
    if not finished:
        raise SceneviewsError(f"{folder} is not the folder of a finished run: it lacks {METRICS}")
    return Contents(format=0, release="0.1.0", key=None, files=_files_of_format_0(folder))


def read_config(folder: Path) -> dict[str, Any]:
    """A run's settings, in the form that this release uses."""
    contents = read_contents(folder)
    config = _read(folder, CONFIG, lambda path: yaml.safe_load(path.read_bytes()))
    if contents.format == 0:
        for part in config.values():
            if isinstance(part, dict) and "kind" in part:
                part["_target_"] = f"sceneviews.{part.pop('kind')}"
                if part["_target_"] == "sceneviews.Hub":
                    part["windows"] = "equal"
        config.setdefault("callbacks", {})
    return config


def read_metrics(folder: Path) -> dict[str, Any]:
    read_contents(folder)
    return _read(folder, METRICS, read_json)


def read_clips(folder: Path) -> dict[str, Any]:
    read_contents(folder)
    return _read(folder, CLIPS, read_json)


def _read(folder: Path, name: str, parse: Callable[[Path], Any]) -> dict[str, Any]:
    try:
        stored = parse(folder / name)
    except FileNotFoundError:
        raise SceneviewsError(f"{folder} is not the folder of a finished run: it lacks {name}") from None
    except (ValueError, yaml.YAMLError):
        stored = None
    if not isinstance(stored, dict):
        raise SceneviewsError(f"the results in {folder} are damaged ({name} cannot be read)")
    return stored


def _files_of_format_0(folder: Path) -> list[str]:
    """Release 0.1.0 kept no list of its files, so they are known by their names and the number of folds."""
    folds = _read(folder, METRICS, read_json).get("folds", [])
    models = [MODEL]
    if len(folds) > 1:
        models += [f"{FOLDS}/{number}" for number in range(1, len(folds) + 1)]
    model_files = [f"{model}/{name}" for model in models for name in _MODEL_FILES]
    return [CONFIG, METRICS, CLIPS, PREDICTIONS, REPORT, LAST_CHECKPOINT, *model_files]


def _written_files(folder: Path) -> list[str]:
    """The results that an earlier run left in a claimed folder."""
    if is_finished(folder) or (folder / CONTENTS).exists():
        return read_contents(folder).files
    return []


@contextmanager
def claim(folder: str | Path | None, name: str, overwrite: bool) -> Iterator[Path]:
    """Hold `folder` or else the first free `outputs/name`. One that an unfinished run left is taken up again."""
    for place in [Path(folder).absolute()] if folder else _numbered(Path("outputs", name).absolute()):
        lock = FileLock(place / _MARK / "lock")
        obstacle = _obstacle(place, overwrite) or _acquire(lock)
        if obstacle is None:
            break
        if folder:
            raise SceneviewsError(f"{place} {obstacle}")
    try:
        yield place
    finally:
        lock.release()


def _numbered(base: Path) -> Iterator[Path]:
    yield base
    for number in count(2):
        yield base.with_name(f"{base.name}-{number}")


def _obstacle(folder: Path, overwrite: bool) -> str | None:
    """Why a run may not write to this folder, if it may not."""
    if folder.is_file():
        return "is a file; choose another output_dir"
    present = [path.relative_to(folder).as_posix() for pattern in _RESULT_PATTERNS for path in folder.glob(pattern)]
    subfolders = [name for name in _SUBFOLDERS if (folder / name).exists()]
    if not (folder / _MARK).exists():
        foreign = present + subfolders
    elif is_finished(folder) and not overwrite:
        return "holds an earlier run's results; choose another output_dir, or set overwrite=true"
    else:
        written = _written_files(folder)
        foreign = [name for name in present if name not in written]
        foreign += [name for name in (MODEL, FOLDS, CHECKPOINTS) if (folder / name).is_symlink()]
    if foreign:
        return f"holds files that are not a run's ({listing(foreign, 3)}); move them, or choose another output_dir"
    return None


def _acquire(lock: FileLock) -> str | None:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return "is in use by another run; choose another output_dir"
    return None


def checkpoints_in_progress(folder: Path, key: str) -> Path:
    """Where a run's fits keep checkpoints until it ends. Only a run with the same key finds them."""
    return folder / CHECKPOINTS / f"{_IN_PROGRESS}{key}"


@contextmanager
def new_results(folder: Path, config: dict[str, Any], key: str | None = None) -> Iterator[Path]:
    """Yield an empty draft of a claimed folder. What is written there replaces the old results when the block ends."""
    with replacing(folder, _written_files(folder)) as draft:
        write_text(draft / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        yield draft
        write_json(draft / CONTENTS, asdict(Contents(FORMAT, __version__, key, [CONTENTS, *files_in(draft)])))
    _remove_checkpoints_in_progress(folder)


def keep_last_checkpoint(fit: Path, draft: Path) -> None:
    """Add the newest checkpoint in the folder `fit`, if there is one, to the results."""
    if checkpoints := list(fit.rglob("*.ckpt")):
        (draft / CHECKPOINTS).mkdir()
        shutil.copyfile(max(checkpoints, key=os.path.getmtime), draft / LAST_CHECKPOINT)


def _remove_checkpoints_in_progress(folder: Path) -> None:
    """These are this run's, and those of unfinished runs before it. Release 0.1.0 named its own by 16 hex digits."""
    for stage in ("saved", "other"):
        for path in list(folder.glob(f"{CHECKPOINTS}/{stage}/{'[0-9a-f]' * 16}.ckpt")):
            remove(folder, path.relative_to(folder).as_posix())
    for fits in list(folder.glob(f"{CHECKPOINTS}/{_IN_PROGRESS}{'[0-9a-f]' * 8}")):
        shutil.rmtree(fits)
        with suppress(OSError):
            fits.parent.rmdir()
