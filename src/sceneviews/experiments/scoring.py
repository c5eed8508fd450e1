"""Scoring one split: the system, its other fusions and its baseline."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sceneviews.core.records import EmbeddingSet, Split
from sceneviews.experiments.recipe import Recipe
from sceneviews.experiments.selection import train
from sceneviews.models.base import NoModel, Training
from sceneviews.pipeline.chain import Pipeline
from sceneviews.reporting.run_page import Record

BASELINE = "baseline"


@dataclass(frozen=True)
class Fold:
    split: Split
    pipeline: Pipeline
    probabilities: np.ndarray
    predicted: dict[str, np.ndarray]
    """By system."""
    record: Record


def evaluate(recipe: Recipe, data: EmbeddingSet, split: Split, training: Callable[[str], Training]) -> Fold:
    """Train on one split, then score every view, every fusion and the baseline on its test rows."""
    system, test = train(recipe, data, split, training), data.only(recipe.schemes[0].streams).take(split.test)
    pipeline = system.pipeline
    projected = pipeline.project(test, recipe.adapt)
    probabilities = pipeline.probabilities(projected)
    plain = isinstance(pipeline.model_, NoModel) and len(projected.views) == 1 and not pipeline.fusion_.keep_original
    baseline = system if plain else train(recipe.baseline(), data, split)

    predicted = {BASELINE: baseline.pipeline.probabilities(baseline.pipeline.project(test, recipe.adapt)).argmax(1)}
    for name, fusion in pipeline.every_fusion().items():
        predicted[name] = system.fuse(fusion).predict_proba(projected.views, projected.original).argmax(1)
    reported = BASELINE if plain else pipeline.fusion_.name_among(list(projected.views))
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
