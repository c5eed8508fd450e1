"""The commands that Hydra launches: train, with its sweeps, and extract."""

import shlex
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from sceneviews.cli import console, sweeps
from sceneviews.cli.settings import Config, Settings
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import readable
from sceneviews.experiments import run_folder

if TYPE_CHECKING:
    from sceneviews.experiments.run import FinishedRun

_SWEEP_SETTINGS = ("hydra/launcher", "hydra.launcher.", "hydra/sweeper", "hydra.sweeper.")


def train(arguments: list[str], show_test: bool = False) -> None:
    """One run or a sweep. With `show_test`, a sweep prints its test scores too, as a study does."""
    settings = Settings.parse(arguments)
    with settings.session():
        if settings.cfg or settings.info:
            _show(settings)
            return
        shared = settings.load(settings.overrides, RunMode.MULTIRUN)
        if settings.multirun or shared.hydra.mode == RunMode.MULTIRUN:
            sweeps.launch(settings, shared, show_test)
        else:
            _refuse_sweep_settings(settings)
            _launch(settings, _train)


def extract(arguments: list[str]) -> None:
    settings = Settings.parse(arguments)
    with settings.session():
        if settings.cfg or settings.info:
            _show(settings)
        elif settings.multirun:
            overrides = ["hydra.sweep.dir=outputs/extract", *settings.overrides, "hydra.mode=MULTIRUN"]
            settings.hydra().multirun(settings.config_name, partial(_enter, settings, _extract), overrides)
        else:
            _refuse_sweep_settings(settings)
            _launch(settings, _extract)


def _refuse_sweep_settings(settings: Settings) -> None:
    """Hydra would ignore them, and a run that was meant for a cluster would start on its login node."""
    for text in settings.overrides:
        if text.lstrip("+").startswith(_SWEEP_SETTINGS):
            raise SceneviewsError(f"{text} has an effect only in a sweep; add -m, even for a single job")


def _show(settings: Settings) -> None:
    if settings.cfg:
        name, overrides = settings.config_name, settings.overrides
        settings.hydra().show_cfg(name, overrides, settings.cfg, settings.package, settings.resolve)
    else:
        settings.hydra().show_info(str(settings.info), settings.config_name, settings.overrides)


def _launch(settings: Settings, task: Callable[[Config], float | None]) -> None:
    settings.hydra().run(settings.config_name, partial(_enter, settings, task), settings.overrides)


def _enter(settings: Settings, task: Callable[[Config], float | None], config: DictConfig) -> float | None:
    """Errors are reported here, before Hydra adds lines of its own. Paths are relative to where the user is."""
    from sceneviews.core import ranks

    where = HydraConfig.get().runtime.cwd
    with console.speaking(), console.plain_errors(), settings.explained(), chdir(where), ranks.ending_together():
        return task(settings.plain(config))


def _train(config: Config) -> float | None:
    from sceneviews.core import ranks
    from sceneviews.core.sources import source_digests
    from sceneviews.experiments import run

    finished = run.run(config, run.start(config), fit_in_folder=bool(HydraConfig.get().job.chdir))
    if ranks.rank() == 0:
        print(f"\n{readable(_closing_text(finished, bool(source_digests(config))))}")
    return finished.metrics.validation_accuracy


def _closing_text(finished: "FinishedRun", has_own_classes: bool) -> str:
    from sceneviews.reporting.run_page import terminal_summary

    metrics, folder = finished.metrics, finished.folder
    shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    legend = "Accuracy is measured on test clips that training never saw. Macro gives every class the same weight."
    if metrics.has_baseline:
        legend += "\nThe baseline is a tuned classifier on the plain embeddings, without views."
    places = [
        f"The model is saved in {shown / run_folder.MODEL}. To label new data with it, run:",
        f"  sceneviews predict {shlex.quote(str(shown))} FILE_OR_FOLDER",
        f"Report: {folder / run_folder.REPORT}",
    ]
    if has_own_classes:
        places.insert(2, "If the model holds a class of your own, add --trust and the name of its module.")
    return "\n\n".join([terminal_summary(metrics), legend, "\n".join(places)])


def _extract(config: Config) -> None:
    from sceneviews.core import ranks
    from sceneviews.experiments import preparation, run
    from sceneviews.experiments.recipe import Recipe
    from sceneviews.experiments.tracking import Tracking

    plan = preparation.check(Recipe.of(config), training=False)
    if plan.corpus.vectors:
        raise SceneviewsError(f"{plan.corpus.name} has no audio, so there is nothing to extract")
    Tracking(config).launch()
    run.announce(plan.corpus, config["device"])
    plan = preparation.extract(plan, training=False)
    if ranks.rank() == 0:
        for name, cause in plan.skipped.items():
            print(readable(f"Skipped {name}: {cause}"))
        print(readable(f"The features of {len(plan.contents):,} clips are in {plan.recipe.cache_dir}"))
