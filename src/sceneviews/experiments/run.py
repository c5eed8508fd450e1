"""One run: check, extract, train and score each fold, and write the results."""

import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from sceneviews.core import ranks
from sceneviews.core.files import digest, write_json, write_text
from sceneviews.core.records import EmbeddingSet, Split
from sceneviews.core.tables import csv_text
from sceneviews.experiments import preparation, run_folder
from sceneviews.experiments.preparation import Plan
from sceneviews.experiments.recipe import Config, Recipe
from sceneviews.experiments.results import run_metrics, tested_clips
from sceneviews.experiments.saving import saved_model
from sceneviews.experiments.scoring import Fold, evaluate
from sceneviews.experiments.selection import train
from sceneviews.experiments.tracking import Log, Tracking
from sceneviews.models.base import Training
from sceneviews.pipeline.chain import Pipeline
from sceneviews.reporting import run_page
from sceneviews.reporting.run_page import Record

log = logging.getLogger(__name__)
_PLACES = ("output_dir", "cache_dir", "overwrite", "trainer", "logger")


def start(config: Config) -> Plan:
    """Refuse bad settings and bad data, before any slow work."""
    recipe = Recipe.of(config)
    tracking = Tracking(config)
    plan = preparation.check(recipe)
    tracking.launch()
    return plan


def run_key(config: Config, plan: Plan) -> str:
    """The same for two runs only if they would give the same results."""
    return digest([{key: value for key, value in config.items() if key not in _PLACES}, plan.fingerprint()])[:8]


def run(config: Config, plan: Plan, group: str | None = None) -> tuple[Path, Record]:
    """The run's folder and its metrics. `group` names the sweep that it is part of."""
    with ExitStack() as stack:
        folder = Path()
        if not ranks.rank():
            name = run_folder.slug(
                f"{plan.corpus.name.partition(',')[0]}-{type(plan.recipe.models[0]).__name__}"
            ).lower()
            folder = stack.enter_context(
                run_folder.claim(config["output_dir"], f"{name}-{run_key(config, plan)}", config["overwrite"])
            )
        folder = ranks.gather(folder)[0]
        tracker = stack.enter_context(Tracking(config).start(folder, group))
        plan = preparation.extract(plan)
        data, several = preparation.load(plan), len(plan.splits) > 1

        def training(split: Split, stage: str) -> Training:
            saved = split is plan.final and stage == "final"
            checkpoints = folder / run_folder.CHECKPOINTS / ("saved" if saved else "other")
            return tracker.training(split.name if several else None, stage, checkpoints)

        folds = []
        for number, split in enumerate(plan.splits, 1):
            log.info("Training%s on %d clips.", f" fold {number} of {len(plan.splits)}" * several, len(split.train))
            folds.append(evaluate(plan.recipe, data, split, partial(training, split)))
        final = folds[0].pipeline
        if several:
            log.info("Training the saved model on all %d clips.", len(plan.final.train))
            final = train(plan.recipe, data, plan.final, partial(training, plan.final)).pipeline
        metrics = run_metrics(plan, data, folds)
        if not ranks.rank():
            _write(folder, config | {"output_dir": str(folder)}, plan, data, folds, final, metrics, tracker)
        ranks.gather(None)
    return folder, metrics


def _write(
    folder: Path,
    config: Config,
    plan: Plan,
    data: EmbeddingSet,
    folds: list[Fold],
    final: Pipeline,
    metrics: Record,
    tracker: Log,
) -> None:
    clips, classes = tested_clips(plan, data, folds), metrics["classes"]
    page = run_page.run_page(metrics, clips, config)
    run_folder.begin_results(folder, config)
    saved_model(plan, plan.final, final).save(folder / run_folder.MODEL)
    for number, fold in enumerate(folds if len(folds) > 1 else [], 1):
        saved_model(plan, fold.split, fold.pipeline).save(folder / run_folder.FOLDS / str(number))

    predicted, true, baseline = (
        [classes[number] for number in clips[key]] for key in ("predicted", "label", "baseline")
    )
    columns = {"filename": clips["id"], "label": predicted, "probability": clips["probability"], "true_label": true}
    columns |= {"baseline_label": baseline, "fold": clips["fold"], **clips["groups"]}
    write_text(folder / run_folder.PREDICTIONS, csv_text(list(columns), zip(*columns.values(), strict=True)))
    write_json(folder / run_folder.CLIPS, clips)
    page.write(folder / run_folder.REPORT)
    write_json(folder / run_folder.METRICS, metrics)
    run_folder.keep_last_checkpoint(folder)

    for fold in folds:
        for number, value in enumerate(fold.record["eigenvalues"], 1):
            tracker.numbers({"component": number, "eigenvalue": value}, f"fold {fold.split.name}/" * (len(folds) > 1))
    tracker.numbers({name: row["accuracy"] for name, row in metrics["systems"].items()}, "accuracy/")
    tracker.numbers({key: value for key, value in metrics.items() if key.endswith("accuracy")})
    tracker.figures(page)
