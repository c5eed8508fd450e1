"""One run: check, extract, train and score each fold, and write the results."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sceneviews.core import ranks
from sceneviews.core.errors import listing
from sceneviews.core.hardware import describe_device
from sceneviews.core.records import Corpus, EmbeddingSet, Split
from sceneviews.evaluation.records import RunMetrics
from sceneviews.experiments import preparation, run_folder
from sceneviews.experiments.preparation import Plan
from sceneviews.experiments.recipe import Config, Recipe
from sceneviews.experiments.results import collect_results
from sceneviews.experiments.run_key import run_key
from sceneviews.experiments.saving import saved_model
from sceneviews.experiments.scoring import Fold, evaluate, final_pipeline
from sceneviews.experiments.tracking import Log, Tracking
from sceneviews.models.base import Training
from sceneviews.pipeline.chain import Pipeline
from sceneviews.reporting.page import Page

log = logging.getLogger(__name__)
_CLASSES_SHOWN = 60
_SAVED_FIT, _OTHER_FITS = "saved", "other"


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    metrics: RunMetrics


def start(config: Config) -> Plan:
    """Refuse bad settings and bad data, before any slow work. Then start or join the other ranks."""
    recipe = Recipe.of(config)
    tracking = Tracking(config)
    plan = preparation.check(recipe)
    tracking.launch()
    return plan


def run(config: Config, plan: Plan, sweep: str | None = None, fit_in_folder: bool = False) -> FinishedRun:
    """Every rank runs this, and the first writes.

    `sweep` names the sweep that the run is part of. With `fit_in_folder`, the run's folder is the working folder during
    the fits, which is after the data has been read.
    """
    key = run_key(config, plan)
    with _claim(config, plan, key) as folder, Tracking(config).start(folder, sweep) as tracker:
        announce(plan.corpus, config["device"])
        plan = preparation.extract(plan)
        data = preparation.load(plan)
        checkpoints = run_folder.checkpoints_in_progress(folder, key)
        with chdir(folder) if fit_in_folder else nullcontext():
            folds, final = _fit(plan, data, tracker, checkpoints)
        results = collect_results(plan, data, folds)
        if ranks.rank() == 0:
            saved_config = config | {"output_dir": str(folder)}
            with run_folder.new_results(folder, saved_config, key) as draft:
                _save_models(draft, plan, folds, final)
                run_folder.keep_last_checkpoint(checkpoints / _SAVED_FIT, draft)
                page = results.write(draft, saved_config)
            _track(tracker, results.metrics, page)
        ranks.gather(None)  # The other ranks wait until the results are there.
    return FinishedRun(folder, results.metrics)


def announce(corpus: Corpus, device: str) -> None:
    """Say what was found and where it will be computed, while stopping still costs nothing."""
    counts = Counter(clip.label for clip in corpus.clips)
    classes = [f"{name} ({counts[name]:,})" for name in corpus.classes()]
    log.info("Found %s clips in %d classes: %s.", f"{counts.total():,}", len(classes), listing(classes, _CLASSES_SHOWN))
    log.info("Computing on %s.", describe_device(device))


@contextmanager
def _claim(config: Config, plan: Plan, key: str) -> Iterator[Path]:
    """The first rank claims the run's folder, and tells the others where it is."""
    if ranks.rank() > 0:
        yield ranks.gather(Path())[0]
        return
    name, model = plan.corpus.name.partition(",")[0], plan.recipe.models[0]
    if model.projects:
        name += f"-{type(model).__name__}"
    default_name = f"{run_folder.slug(name).lower()}-{key}"
    with run_folder.claim(config["output_dir"], default_name, config["overwrite"]) as folder:
        yield ranks.gather(folder)[0]


def _fit(plan: Plan, data: EmbeddingSet, tracker: Log, checkpoints: Path) -> tuple[list[Fold], Pipeline]:
    """Train and score each fold. Returns them with the pipeline to save, which with several folds is a further fit."""
    several = len(plan.splits) > 1

    def training(split: Split, stage: str) -> Training:
        is_saved = split is plan.final and stage == "final"
        place = checkpoints / (_SAVED_FIT if is_saved else _OTHER_FITS)
        return tracker.training(split.name if several else None, stage, place)

    folds = []
    for number, split in enumerate(plan.splits, 1):
        fold = f" fold {number} of {len(plan.splits)}" if several else ""
        log.info("Training%s on %s clips; %s are kept for testing.", fold, *_sizes(split))
        folds.append(evaluate(plan.recipe, data, split, partial(training, split)))
    if not several:
        return folds, folds[0].pipeline
    log.info("Training the saved model on all %s clips.", _sizes(plan.final)[0])
    return folds, final_pipeline(plan.recipe, data, plan.final, partial(training, plan.final))


def _sizes(split: Split) -> tuple[str, str]:
    return f"{len(split.train):,}", f"{len(split.test):,}"


def _save_models(draft: Path, plan: Plan, folds: list[Fold], final: Pipeline) -> None:
    saved_model(plan, plan.final, final).save(draft / run_folder.MODEL)
    if len(folds) > 1:
        for number, fold in enumerate(folds, 1):
            saved_model(plan, fold.split, fold.pipeline).save(draft / run_folder.FOLDS / str(number))


def _track(tracker: Log, metrics: RunMetrics, page: Page) -> None:
    """Send the eigenvalues, the scores and the report's figures to the loggers."""
    for fold in metrics.folds:
        prefix = f"fold {fold.name}/" if len(metrics.folds) > 1 else ""
        for number, value in enumerate(fold.eigenvalues, 1):
            tracker.numbers({"component": number, "eigenvalue": value}, prefix)
    tracker.numbers({name: scores.accuracy for name, scores in metrics.systems.items()}, "accuracy/")
    tracker.numbers({key: value for key, value in metrics.items() if key.endswith("accuracy")})
    tracker.figures(page)
