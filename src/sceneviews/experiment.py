"""One run: check, extract, train and score each fold, and write the results."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sceneviews import cluster, preparation, results, runs
from sceneviews.bundle import Bundle
from sceneviews.classifiers.fusion import Fusion
from sceneviews.component import create
from sceneviews.evaluation.metrics import scores, spread
from sceneviews.models.base import NoModel, Training
from sceneviews.pipeline import Pipeline
from sceneviews.preparation import Plan
from sceneviews.recipe import Config, Recipe
from sceneviews.results import Record
from sceneviews.selection import System, train
from sceneviews.storage import digest, write_json, write_text
from sceneviews.tables import csv_text
from sceneviews.tracking import Log, Tracker
from sceneviews.types import LOCATION, EmbeddingSet, Split

log = logging.getLogger(__name__)
BASELINE = "baseline"
_PLACES = ("output_dir", "cache_dir", "overwrite", "trainer", "logger")


@dataclass(frozen=True)
class Fold:
    split: Split
    pipeline: Pipeline
    probabilities: np.ndarray
    predicted: dict[str, np.ndarray]
    """By system."""
    record: Record


def start(config: Config) -> Plan:
    """Refuse bad settings and bad data, before any slow work."""
    recipe = Recipe.of(config)
    create(Tracker, config["logger"], "logger")
    plan = preparation.check(recipe)
    recipe.cluster.launch(config["device"])
    return plan


def run_key(config: Config, plan: Plan) -> str:
    """The same for two runs only if they would give the same results."""
    return digest([{key: value for key, value in config.items() if key not in _PLACES}, plan.fingerprint()])[:8]


def run(config: Config, plan: Plan, group: str | None = None) -> tuple[Path, Record]:
    """The run's folder and its metrics. `group` names the sweep that it is part of."""
    with ExitStack() as stack:
        folder, tracker = Path(), Log()
        if not cluster.rank():
            name = runs.slug(f"{plan.corpus.name.partition(',')[0]}-{type(plan.recipe.models[0]).__name__}").lower()
            folder = stack.enter_context(
                runs.claim(config["output_dir"], f"{name}-{run_key(config, plan)}", config["overwrite"])
            )
            tracker = stack.enter_context(Tracker(**config["logger"]).start(folder, config, group))
        folder = cluster.gather(folder)[0]
        plan = preparation.extract(plan)
        data, several = preparation.load(plan), len(plan.splits) > 1

        def training(split: Split, stage: str) -> Training:
            prefix = (f"fold {split.name}/" if several else "") + f"{stage} fit/"
            saved = split is plan.final and stage == "final"
            return Training(
                **plan.recipe.cluster.get_params(),
                checkpoints=folder / runs.CHECKPOINTS / ("saved" if saved else "other"),
                on_epoch=partial(tracker.numbers, prefix=prefix),
            )

        folds = []
        for number, split in enumerate(plan.splits, 1):
            log.info("Training%s on %d clips.", f" fold {number} of {len(plan.splits)}" * several, len(split.train))
            folds.append(evaluate(plan.recipe, data, split, partial(training, split)))
        final = folds[0].pipeline
        if several:
            log.info("Training the saved model on all %d clips.", len(plan.final.train))
            final = train(plan.recipe, data, plan.final, partial(training, plan.final)).pipeline
        metrics = _metrics(plan, data, folds)
        if not cluster.rank():
            _write(folder, config | {"output_dir": str(folder)}, plan, data, folds, final, metrics, tracker)
        cluster.gather(None)
    return folder, metrics


def evaluate(recipe: Recipe, data: EmbeddingSet, split: Split, training: Callable[[str], Training]) -> Fold:
    """Train on one split, then score every view, every fusion and the baseline on its test rows."""
    system, test = train(recipe, data, split, training), data.only(recipe.schemes[0].streams).take(split.test)
    pipeline = system.pipeline
    projected = pipeline.project(test, recipe.adapt)
    probabilities = pipeline.probabilities(projected)
    plain = isinstance(pipeline.model_, NoModel) and len(projected.views) == 1 and not pipeline.fusion_.keep_original
    baseline = system if plain else train(recipe.baseline(), data, split)

    predicted = {BASELINE: baseline.pipeline.probabilities(baseline.pipeline.project(test, recipe.adapt)).argmax(1)}
    for name, fusion in ({} if plain else fusions(system)).items():
        predicted[name] = system.fuse(fusion).predict_proba(projected.views, projected.original).argmax(1)
    reported = BASELINE if plain else _fusion_name(pipeline.fusion_, list(projected.views))
    predicted[reported] = probabilities.argmax(1)
    record = {
        "name": split.name,
        "train_clips": len(split.train),
        "test_clips": len(split.test),
        "reported": reported,
        "validation_accuracy": system.validation_accuracy,
        "baseline_validation_accuracy": baseline.validation_accuracy,
        "chosen": system.chosen,
        "baseline_chosen": baseline.chosen,
        "views": pipeline.scheme_.summary(),
        "eigenvalues": pipeline.model_.eigenvalues_.tolist(),
        "history": system.history,
    }
    return Fold(split, pipeline, probabilities, predicted, record)


def fusions(system: System) -> dict[str, Fusion]:
    """Each view alone and every way of fusing them, by name."""
    views = system.rows.views
    options = [Fusion("view", name) for name in views]
    if len(views) > 1:
        averaged = system.pipeline.scheme_.same_space or not isinstance(system.pipeline.model_, NoModel)
        options += [Fusion("early"), *[Fusion("mean")] * averaged, Fusion("late")]
    return {_fusion_name(fusion, list(views)): fusion for fusion in options}


def _fusion_name(fusion: Fusion, views: list[str]) -> str:
    alone = fusion.method == "view" or len(views) == 1
    name = f"view {fusion.view_among(views)}" if alone else f"{fusion.method} fusion"
    return name + " with the original" * fusion.keep_original


def _metrics(plan: Plan, data: EmbeddingSet, folds: list[Fold]) -> Record:
    classes, recipe, by_system = plan.corpus.classes(), plan.recipe, {}
    for fold in folds:
        found = {
            name: scores(data.labels[fold.split.test].numpy(), labels, len(classes))
            for name, labels in fold.predicted.items()
        }
        fold.record.update(found[fold.record["reported"]], baseline_accuracy=found[BASELINE]["accuracy"])
        by_system[fold.split.name] = found
    records = [fold.record for fold in folds]

    def summary(rows: list[Record]) -> Record:
        accuracies = [row["accuracy"] for row in rows]
        macro = float(np.mean([row["macro_accuracy"] for row in rows]))
        return {"accuracy": float(np.mean(accuracies)), "macro_accuracy": macro, "accuracy_std": spread(accuracies)}

    def mean(key: str) -> float | None:
        known = [record[key] for record in records if record[key] is not None]
        return float(np.mean(known)) if known else None

    common = [name for name in folds[0].predicted if all(name in fold.predicted for fold in folds)]
    systems = {name: summary([found[name] for found in by_system.values()]) for name in common}
    reported = records[0]["reported"]
    if any(record["reported"] != reported for record in records):
        systems[reported := "fusion chosen in each fold"] = summary(records)
    notes = [
        *plan.corpus.notes,
        *recipe.notes(),
        *(note for record in records for note in record["views"].get("notes", [])),
    ]
    notes += [f"{len(plan.skipped)} recordings were skipped; metrics.json names them."] * bool(plan.skipped)
    features = [] if plan.corpus.vectors else recipe.extractor.embedders.values()
    parts = [*features, recipe.schemes[0], recipe.models[0], recipe.classifiers[0]]
    return {
        **summary(records),
        **{key: mean(key) for key in ("baseline_accuracy", "validation_accuracy", "baseline_validation_accuracy")},
        "dataset": plan.corpus.name,
        "system": " + ".join(type(part).__name__ for part in parts if not isinstance(part, NoModel)),
        "synthetic": plan.corpus.synthetic,
        "adapted": recipe.adapt is not None,
        "reported": reported,
        "systems": systems,
        "classes": classes,
        "extracted": plan.computed,
        "skipped": plan.skipped,
        "notes": list(dict.fromkeys(notes)),
        "data_fingerprint": plan.fingerprint(),
        "folds": records,
    }


def _clips(plan: Plan, data: EmbeddingSet, folds: list[Fold]) -> Record:
    rows = np.concatenate([fold.split.test for fold in folds])
    named = ("city", "device", plan.recipe.schemes[0].get_params().get("group"), plan.recipe.splits.leave_out, LOCATION)
    groups = {name: data.groups[name] for name in named if name in data.groups}
    seen: dict[str, list[bool]] = {name: [] for name in groups if name != LOCATION}
    for name, flags in seen.items():
        for fold in folds:
            trained = set(groups[name][fold.split.train])
            flags += [value in trained for value in groups[name][fold.split.test]]
    return {
        "id": [plan.corpus.clips[row].id for row in rows],
        "fold": [fold.split.name for fold in folds for _ in fold.split.test],
        "label": data.labels[rows].tolist(),
        "predicted": [label for fold in folds for label in fold.probabilities.argmax(1).tolist()],
        "probability": [chance for fold in folds for chance in fold.probabilities.max(1).round(6).tolist()],
        "baseline": [label for fold in folds for label in fold.predicted[BASELINE].tolist()],
        "groups": {name: values[rows].tolist() for name, values in groups.items()},
        "seen": seen,
    }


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
    clips, classes = _clips(plan, data, folds), metrics["classes"]
    page = results.run_page(metrics, clips, config)
    runs.begin_results(folder, config)
    extractor = None if plan.corpus.vectors else plan.recipe.extractor
    weights = {name: embedder.fingerprint for name, embedder in extractor.embedders.items()} if extractor else {}
    Bundle(classes, final, extractor, weights).save(folder / runs.MODEL)
    for number, fold in enumerate(folds if len(folds) > 1 else [], 1):
        Bundle(classes, fold.pipeline, extractor, weights).save(folder / runs.FOLDS / str(number))

    predicted, true, baseline = (
        [classes[number] for number in clips[key]] for key in ("predicted", "label", "baseline")
    )
    columns = {"filename": clips["id"], "label": predicted, "probability": clips["probability"], "true_label": true}
    columns |= {"baseline_label": baseline, "fold": clips["fold"], **clips["groups"]}
    write_text(folder / runs.PREDICTIONS, csv_text(list(columns), zip(*columns.values(), strict=True)))
    write_json(folder / runs.CLIPS, clips)
    page.write(folder / runs.REPORT)
    write_json(folder / runs.METRICS, metrics)
    runs.keep_last_checkpoint(folder)

    for fold in folds:
        for number, value in enumerate(fold.record["eigenvalues"], 1):
            tracker.numbers({"component": number, "eigenvalue": value}, f"fold {fold.split.name}/" * (len(folds) > 1))
    tracker.numbers({name: row["accuracy"] for name, row in metrics["systems"].items()}, "accuracy/")
    tracker.numbers({key: value for key, value in metrics.items() if key.endswith("accuracy")})
    tracker.figures(page)
