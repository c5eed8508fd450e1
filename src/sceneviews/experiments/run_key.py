"""The key that names a run, by which a sweep knows a finished job and a run finds its own checkpoints."""

from typing import TYPE_CHECKING, Any

from sceneviews import __version__
from sceneviews.core.files import digest
from sceneviews.core.sources import source_digests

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
    sources = source_digests(settings)
    return digest([__version__, settings, plan.key(), splits, sources])[:8]


def _rows(split: "Split") -> list[Any]:
    validation = [[fitted.tolist(), held.tolist()] for fitted, held in split.validation]
    return [split.name, split.train.tolist(), split.test.tolist(), validation]
