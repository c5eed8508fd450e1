"""A run's results as records: its metrics, and a row for each test clip."""

import numpy as np

from sceneviews.core.records import LOCATION, EmbeddingSet
from sceneviews.evaluation.metrics import scores, spread
from sceneviews.experiments.preparation import Plan
from sceneviews.experiments.scoring import BASELINE, Fold
from sceneviews.models.base import NoModel
from sceneviews.reporting.run_page import Record


def run_metrics(plan: Plan, data: EmbeddingSet, folds: list[Fold]) -> Record:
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


def tested_clips(plan: Plan, data: EmbeddingSet, folds: list[Fold]) -> Record:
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
