"""Scoring one split: the system, its other fusions and its baseline."""

import logging
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from sceneviews.core.files import digest
from sceneviews.core.records import LAYERS, MIXTURE, EmbeddingSet, Split
from sceneviews.evaluation.records import BASELINE, FoldTraining
from sceneviews.experiments.recipe import Recipe
from sceneviews.experiments.selection import TrainedSystem, TrainingFor, train
from sceneviews.experiments.trials import Trial
from sceneviews.pipeline.chain import Pipeline
from sceneviews.pipeline.fusion import Fusion

log = logging.getLogger(__name__)
DEFAULT_RECIPE = "default recipe"
NAMES_ALONE = "class names alone"
_CLEAR_LEAD = 2.0
"""In standard errors on the validation clips."""
_REMEMBERED_BASELINES = 16


@dataclass(frozen=True)
class Fold:
    split: Split
    pipeline: Pipeline
    probabilities: np.ndarray
    predicted: dict[str, np.ndarray]
    """The test clips' classes, as each system gives them."""
    record: FoldTraining
    baseline: Pipeline


@dataclass(frozen=True)
class _Baseline:
    pipeline: Pipeline
    chosen: dict[str, Any]
    trial: Trial | None


_baselines: dict[str, _Baseline] = {}


def evaluate(recipe: Recipe, data: EmbeddingSet, split: Split, training: TrainingFor) -> Fold:
    """Train on one split, then score every view, every fusion and the baseline on its test rows."""
    baseline = None if recipe.is_plain else _baseline(recipe, data, split)
    system = train(recipe, data, split, training)
    if baseline is None:
        baseline = _Baseline(system.pipeline, system.chosen, system.trial)
    test = data.only((MIXTURE, *recipe.schemes[0].streams)).take(split.test)

    def probabilities_of(pipeline: Pipeline, fusion: Fusion | None = None) -> np.ndarray:
        return pipeline.score(test, recipe.adapt, recipe.usual_mix, fusion)[0]

    predicted = {BASELINE: probabilities_of(baseline.pipeline).argmax(1)}
    for name, fusion in system.pipeline.every_fusion().items():
        predicted[name] = probabilities_of(system.pipeline, system.fused(fusion).fusion).argmax(1)
    if system.pipeline.names is not None and system.pipeline.names.named_.all():
        predicted[NAMES_ALONE] = (test.streams[LAYERS] @ system.pipeline.names.texts_.T).argmax(1).numpy()

    pipeline, reported = system.pipeline, _name(recipe, system.pipeline)
    falls_back = _falls_back(recipe, system, baseline)
    if falls_back:
        predicted[reported] = probabilities_of(pipeline).argmax(1)
        pipeline, reported = baseline.pipeline, BASELINE
    probabilities = probabilities_of(pipeline)
    predicted[reported] = probabilities.argmax(1)
    saved_system = None
    if recipe.adapt:
        saved_system = f"{reported}, not adapted"
        predicted[saved_system] = pipeline.score(test)[0].argmax(1)

    kept_trial, projection = baseline.trial if falls_back else system.trial, system.pipeline.projection
    record = FoldTraining(
        name=split.name,
        train_clips=len(split.train),
        test_clips=len(split.test),
        reported=reported,
        saved_system=saved_system,
        validation_accuracy=kept_trial.accuracy if kept_trial else None,
        baseline_validation_accuracy=baseline.trial.accuracy if baseline.trial else None,
        chosen=baseline.chosen if falls_back else system.chosen,
        baseline_chosen=baseline.chosen,
        views=projection.scheme.summary(),
        eigenvalues=projection.model.eigenvalues_.tolist(),
        history=system.trial.history if system.trial else projection.model.history_,
        notes=_notes(system.pipeline, falls_back),
    )
    return Fold(split, pipeline, probabilities, predicted, record, baseline.pipeline)


def final_pipeline(recipe: Recipe, data: EmbeddingSet, split: Split, training: TrainingFor) -> Pipeline:
    """The system to save after cross-validation, chosen as each fold's was."""
    system = train(recipe, data, split, training)
    if recipe.fall_back and _falls_back(recipe, system, baseline := _baseline(recipe, data, split)):
        log.info("The saved model is the plain baseline, as chosen on validation data.")
        return baseline.pipeline
    return system.pipeline


def _falls_back(recipe: Recipe, system: TrainedSystem, baseline: _Baseline) -> bool:
    """Validation clips are more like the training clips than new ones will be, so a near tie goes to the sturdier.

    That is the system if it has learnt from other recorders or is adapted, and otherwise the linear baseline.
    """
    if not recipe.fall_back or system.trial is None or baseline.trial is None:
        return False
    if recipe.adapt or LAYERS in recipe.schemes[0].streams:
        return baseline.trial.lead_over(system.trial) >= _CLEAR_LEAD
    return system.trial.lead_over(baseline.trial) < _CLEAR_LEAD


def _baseline(recipe: Recipe, data: EmbeddingSet, split: Split) -> _Baseline:
    """The jobs of a sweep mostly share their baselines, so the latest few are remembered."""
    plain = recipe.baseline()
    rows = [part.tolist() for part in (split.train, *(side for sides in split.validation for side in sides))]
    groups = {name: values.tolist() for name, values in data.groups.items()}
    parts = [[id(type(part)), repr(part)] for part in (plain.scaling, *plain.classifiers)]
    vectors = [data.mixture.shape, zlib.crc32(np.ascontiguousarray(data.mixture).data)]
    key = digest([vectors, data.labels.tolist(), groups, rows, parts, plain.adapt])
    if key not in _baselines:
        system = train(plain, data, split)
        _baselines[key] = _Baseline(system.pipeline, system.chosen, system.trial)
    if len(_baselines) > _REMEMBERED_BASELINES:
        del _baselines[next(iter(_baselines))]
    return _baselines[key]


def _name(recipe: Recipe, pipeline: Pipeline) -> str:
    if recipe.is_plain:
        return BASELINE
    if recipe.fall_back:
        return DEFAULT_RECIPE
    return pipeline.fusion.name_among(pipeline.projection.scheme.names_)


def _notes(pipeline: Pipeline, falls_back: bool) -> list[str]:
    notes = []
    if falls_back and LAYERS in pipeline.widths:
        notes.append("Validation clearly preferred the plain baseline, so that was kept. It is sensitive to gain.")
    elif falls_back:
        notes.append("The default recipe did not clearly beat the plain baseline on validation, so that was kept.")
    if pipeline.names is not None and not pipeline.names.scale_:
        notes.append("The class names did not describe the training clips, so they were given no weight.")
    return notes
