"""Handing a sweep to Hydra's sweeper and launcher, and reporting how it ended."""

import logging
import os
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from omegaconf import DictConfig

from sceneviews.cli import console
from sceneviews.cli.settings import NOT_CHOSEN, Config, Settings, absolute, chosen_folder, quoted
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import digest

if TYPE_CHECKING:
    from sceneviews.experiments.sweep_summary import Summary

# These repeat what each job says, and report a failed one as "Return value must be float-castable".
_OPTUNA_LOGGERS = ("optuna.storages._in_memory", "hydra_plugins.hydra_optuna_sweeper._impl")


@dataclass(frozen=True)
class _Task:
    """What a launcher sends to each job. It returns the validation accuracy, which a sweeper may maximise."""

    settings: Settings
    folder: Path
    records: Path
    swept: list[str]

    def __call__(self, config: DictConfig) -> float | None:
        from sceneviews.experiments import sweep

        hydra = HydraConfig.get()
        job = sweep.Job(
            self.folder,
            self.records,
            hydra.job.num,
            settings=dict(text.lstrip("+").partition("=")[::2] for text in hydra.overrides.task),
            swept=self.swept,
            folder=None if hydra.sweep.subdir == NOT_CHOSEN else Path(hydra.runtime.output_dir),
            fit_in_folder=bool(hydra.job.chdir),
            keeps_record=console.is_first_rank(),
        )
        with console.speaking(), chdir(hydra.runtime.cwd):
            return sweep.run_job(job, lambda: self._plain(config))

    def _plain(self, config: DictConfig) -> Config:
        with self.settings.explained():
            plain = self.settings.plain(config)
        if plain["trainer"]["devices"] != 1 and "SLURM_JOB_ID" not in os.environ:
            raise SceneviewsError(
                "outside SLURM, a sweep's jobs use one device each; run them side by side with hydra/launcher=parallel"
            )
        return plain


def launch(settings: Settings, shared: DictConfig, show_test: bool) -> None:
    """Run a sweep and print its summary. `shared` is the config without the swept settings."""
    from sceneviews.experiments import sweep

    HydraConfig.instance().set_config(shared)
    swept = _swept_keys(settings, shared)
    if "output_dir" in swept:
        raise SceneviewsError("a sweep has one output_dir, in which each job gets a folder")
    folder = _folder(settings, shared)
    with sweep.begin(folder, settings.overrides) as records:
        # Hydra's own files stay out of sight, unless the user asks for Hydra's own layout.
        own_layout = shared.hydra.sweep.dir != NOT_CHOSEN or shared.hydra.sweep.subdir != NOT_CHOSEN
        overrides = [
            *_sweeper_defaults(shared),
            *settings.overrides,
            f"hydra.sweep.dir={quoted(str(folder if own_layout else records))}",
            "hydra.mode=MULTIRUN",
        ]
        failure = None
        try:
            with settings.explained():
                settings.hydra().multirun(settings.config_name, _Task(settings, folder, records, swept), overrides)
        except Exception as error:  # The jobs record their own errors, so this is the launcher's or the sweeper's.
            failure = error
        summary = sweep.summarise(folder, records, show_test)
    print(f"\n{summary.text}")
    _refuse_failures(summary, failure, folder)


def _swept_keys(settings: Settings, shared: DictConfig) -> list[str]:
    """The first job's config is composed on the way, so that a mistyped key is refused before any folder is touched."""
    in_config = [f"{key}={value}" for key, value in (shared.hydra.sweeper.get("params") or {}).items()]
    overrides = OverridesParser.create(settings.hydra().config_loader).parse_overrides(in_config + settings.overrides)
    for override in overrides:
        if override.is_interval_sweep() and shared.hydra.sweeper._target_.endswith(".BasicSweeper"):
            raise SceneviewsError(
                f"{override.input_line} is a range to search; add hydra/sweeper=search, or list the values with commas"
            )
    settings.load(list({override.get_key_element(): _first_value(override) for override in overrides}.values()))
    swept = (override.get_key_element().lstrip("+") for override in overrides if override.is_sweep_override())
    return list(dict.fromkeys(swept))


def _first_value(override: Override) -> str:
    if not override.is_sweep_override():
        return str(override.input_line)
    values = override.value()
    first = values.start if isinstance(values, IntervalSweep) else next(override.sweep_string_iterator(), None)
    if first is None:
        raise SceneviewsError(f"{override.input_line} gives no value to sweep over")
    return f"{override.get_key_element()}={first}"


def _folder(settings: Settings, shared: DictConfig) -> Path:
    """By default it is named after the settings, so that the same command takes the sweep up again."""
    defining = sorted(text for text in settings.overrides if not text.lstrip("+").startswith(("hydra", "overwrite")))
    chosen = chosen_folder(shared.output_dir, "hydra.sweep.dir", shared.hydra.sweep.dir)
    return Path(chosen or absolute(f"outputs/sweep-{digest(defining)[:8]}"))


def _sweeper_defaults(shared: DictConfig) -> list[str]:
    """Optuna's plugin minimises by default, which is never wanted of an accuracy."""
    if "optuna" not in shared.hydra.sweeper._target_:
        return []
    for name in _OPTUNA_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)
    return ["hydra.sweeper.direction=maximize"]


def _refuse_failures(summary: "Summary", failure: Exception | None, folder: Path) -> None:
    if isinstance(failure, SceneviewsError):
        raise failure
    # When every trial has failed, Optuna's complaint that it has no best one adds nothing.
    if failure is not None and "No trials are completed" not in str(failure):
        raise SceneviewsError(
            f"the sweep's jobs could not all be run: {_cause(failure)}\n"
            f"The same command takes the sweep up again. If jobs are still running, 'sceneviews report {folder}' "
            "brings the summary up to date."
        )
    if summary.failed:
        jobs = "1 job" if summary.failed == 1 else f"{summary.failed} jobs"
        raise SceneviewsError(f"{jobs} failed; the sweep's report gives the cause of each")
    if failure is not None:
        raise SceneviewsError("no job has a validation score, so the search had nothing to go by")


def _cause(error: Exception) -> str:
    """The first lines of a launcher's error. Those of submitit go on to quote a job's whole log."""
    lines = [line for line in str(error).splitlines() if line.strip()]
    return " ".join(lines[:3]) or type(error).__name__
