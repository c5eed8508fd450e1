"""The key that names a run, by which a sweep knows a finished job and a run finds its own checkpoints."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sceneviews import __version__
from sceneviews.core.files import digest, file_digest
from sceneviews.core.targets import PACKAGE, find_class

if TYPE_CHECKING:
    from sceneviews.core.records import Split
    from sceneviews.experiments.preparation import Plan

_WITHOUT_EFFECT = ("output_dir", "cache_dir", "overwrite", "logger")
_TRAINER_WITHOUT_EFFECT = (
    "devices",
    "num_nodes",
    "checkpoint_seconds",
    "enable_progress_bar",
    "enable_model_summary",
    "log_every_n_steps",
    "profiler",
)


def run_key(config: dict[str, Any], plan: "Plan") -> str:
    """Eight hex digits that are the same for two runs only if they would give the same results."""
    settings = {key: value for key, value in config.items() if key not in _WITHOUT_EFFECT}
    settings["trainer"] = {key: value for key, value in config["trainer"].items() if key not in _TRAINER_WITHOUT_EFFECT}
    splits = [_rows(split) for split in (*plan.splits, plan.final)]
    sources = [_source_digests(target) for target in _outside_targets(settings)]
    return digest([__version__, settings, plan.key(), splits, sources])[:8]


def _outside_targets(settings: Any) -> Iterator[str]:
    """The classes from outside the package that the settings name, at any depth."""
    if isinstance(settings, dict):
        for key, value in settings.items():
            if key == "_target_" and value and not str(value).startswith(f"{PACKAGE}."):
                yield str(value)
            yield from _outside_targets(value)


def _rows(split: "Split") -> list[Any]:
    validation = [[fitted.tolist(), held.tolist()] for fitted, held in split.validation]
    return [split.name, split.train.tolist(), split.test.tolist(), validation]


def _source_digests(target: str) -> list[str]:
    """A user who edits their class, or a class that it inherits from, has a new run with the same settings."""
    modules = dict.fromkeys(base.__module__ for base in find_class(target).__mro__)
    outside = [sys.modules.get(name) for name in modules if name.partition(".")[0] != PACKAGE]
    files = [getattr(module, "__file__", None) for module in outside]
    return [file_digest(Path(file)) for file in files if file and Path(file).is_file()]
