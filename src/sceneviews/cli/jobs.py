"""The commands that take Hydra settings: train, extract and study."""

import argparse
import os
from functools import partial
from pathlib import Path

from hydra.core.hydra_config import HydraConfig

from sceneviews.cli import settings
from sceneviews.cli.settings import Config
from sceneviews.errors import SceneviewsError
from sceneviews.runs import REPORT
from sceneviews.storage import digest

_SWEPT_STUDIES = {
    "duration": ["audio.seconds=2,5,10"],
    "ablation": ["model=mvldan,multi_input,none"],
}


def train(arguments: list[str]) -> None:
    if {"-m", "--multirun"} & set(arguments):
        _sweep(arguments)
    else:
        settings.launch(_run, arguments)


def _run(config: Config) -> None:
    from sceneviews import cluster, experiment, results
    from sceneviews.reporting.page import plain_table

    if HydraConfig.get().mode and HydraConfig.get().mode.name == "MULTIRUN":  # type: ignore[union-attr]
        raise SceneviewsError("start a sweep with -m")
    folder, metrics = experiment.run(config, experiment.start(config))
    if not cluster.rank():
        notes = [f"Note: {note}" for note in metrics["notes"]]
        table = plain_table(results.systems_table(metrics))
        print("", results.title(metrics), "", table, "", *notes, f"Report: {folder / REPORT}", sep="\n")


def _sweep(arguments: list[str]) -> None:
    from sceneviews import sweep

    swept = settings.swept_keys(settings.quoted(arguments))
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
    from sceneviews import sweep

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
    from sceneviews import cluster, preparation
    from sceneviews.recipe import Recipe

    plan = preparation.check(Recipe.of(config), training=False)
    if plan.corpus.vectors:
        raise SceneviewsError(f"{plan.corpus.name} has no audio, so there is nothing to extract")
    plan.recipe.cluster.launch(config["device"])
    plan = preparation.extract(plan, training=False)
    if not cluster.rank():
        for name, cause in plan.skipped.items():
            print(f"Skipped {name}: {cause}")
        print(f"The features of {len(plan.contents):,} clips are in {plan.recipe.cache_dir}")


def study(options: argparse.Namespace) -> None:
    typed: list[str] = options.settings
    if options.hold_out and options.name != "open-set":
        raise SceneviewsError("--hold-out is for the open-set study")
    if options.name in _SWEPT_STUDIES:
        keys = {text.partition("=")[0] for text in typed}
        _sweep(["-m", *(text for text in _SWEPT_STUDIES[options.name] if text.partition("=")[0] not in keys), *typed])
    elif options.name == "leave-one-city-out":
        train(["splits.leave_out=city", *typed])
    else:
        from sceneviews import studies

        config = settings.compose(typed)
        held_out = [name.strip() for name in options.hold_out.split(",")] if options.hold_out else None
        print(studies.open_set(config, held_out) if options.name == "open-set" else studies.separation(config))
