"""The commands that take Hydra settings: train, extract and study."""

import os
from functools import partial
from pathlib import Path

from hydra.core.hydra_config import HydraConfig

from sceneviews.cli import settings
from sceneviews.cli.arguments import prepared
from sceneviews.cli.settings import Config
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import digest
from sceneviews.experiments.run_folder import REPORT


def train(arguments: list[str]) -> None:
    if {"-m", "--multirun"} & set(arguments):
        _sweep(arguments)
    else:
        settings.launch(_run, arguments)


def _run(config: Config) -> None:
    from sceneviews.core import ranks
    from sceneviews.experiments import run
    from sceneviews.reporting import run_page
    from sceneviews.reporting.page import plain_table

    if HydraConfig.get().mode and HydraConfig.get().mode.name == "MULTIRUN":  # type: ignore[union-attr]
        raise SceneviewsError("start a sweep with -m")
    folder, metrics = run.run(config, run.start(config))
    if not ranks.rank():
        notes = [f"Note: {note}" for note in metrics["notes"]]
        table = plain_table(run_page.systems_table(metrics))
        print("", run_page.title(metrics), "", table, "", *notes, f"Report: {folder / REPORT}", sep="\n")


def _sweep(arguments: list[str]) -> None:
    from sceneviews.experiments import sweep

    swept = settings.swept_keys(prepared(arguments))
    given = [text.partition("=")[2] for text in arguments if text.startswith("output_dir=")]
    defining = sorted(text for text in arguments if not text.lstrip("+").startswith(("-", "hydra", "overwrite")))
    folder = Path(given[-1].strip("'\"") if given else f"outputs/sweep-{digest(defining)[:8]}").expanduser().absolute()
    sweep.begin(folder)
    settings.launch(partial(_job, swept), [*arguments, f"output_dir={folder}"])
    text, failures = sweep.summarise(folder)
    print(f"\n{text}")
    if failures:
        raise SceneviewsError(f"{failures} jobs failed; the sweep's report gives their causes")


def _job(swept: list[str], config: Config) -> None:
    from sceneviews.experiments import sweep

    if config["trainer"]["devices"] != 1 and "SLURM_JOB_ID" not in os.environ:
        raise SceneviewsError(
            "outside SLURM, a sweep's jobs use one device each; run them side by side with hydra/launcher=joblib"
        )
    job = HydraConfig.get()
    typed = dict(text.lstrip("+").partition("=")[::2] for text in job.overrides.task)
    sweep.run_job(config, job.job.num, typed, swept)


def extract(arguments: list[str]) -> None:
    settings.launch(_extract, arguments)


def _extract(config: Config) -> None:
    from sceneviews.core import ranks
    from sceneviews.experiments import preparation
    from sceneviews.experiments.recipe import Recipe
    from sceneviews.experiments.tracking import Tracking

    plan = preparation.check(Recipe.of(config), training=False)
    if plan.corpus.vectors:
        raise SceneviewsError(f"{plan.corpus.name} has no audio, so there is nothing to extract")
    Tracking(config).launch()
    plan = preparation.extract(plan, training=False)
    if not ranks.rank():
        for name, cause in plan.skipped.items():
            print(f"Skipped {name}: {cause}")
        print(f"The features of {len(plan.contents):,} clips are in {plan.recipe.cache_dir}")
