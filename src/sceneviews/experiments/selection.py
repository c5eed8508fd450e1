"""Training one system: choose among the candidates on validation data, then fit the choice on all training rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from sceneviews.classifiers.base import Classifier
from sceneviews.core.component import Component
from sceneviews.core.records import LOCATION, EmbeddingSet, Split
from sceneviews.experiments.recipe import TUNED, Recipe
from sceneviews.experiments.trials import Trial
from sceneviews.models.base import MultiViewModel, Training
from sceneviews.pipeline.chain import Pipeline, sharpen
from sceneviews.pipeline.class_mix import UsualMix, class_shares, trust_in_labels
from sceneviews.pipeline.fusion import Fusion
from sceneviews.pipeline.names import NameEvidence
from sceneviews.pipeline.novelty import Novelty
from sceneviews.pipeline.projection import Projected, Projection, fit_projection
from sceneviews.views.base import ViewScheme

TrainingFor = Callable[[str], Training | None]
"""Gives the options for a deep fit, by its stage: `validation` or `final`."""
_NEAR_TIE = 1.0
"""In standard errors."""


class Candidate(NamedTuple):
    scheme: ViewScheme
    model: MultiViewModel
    classifier: Classifier
    fusion: Fusion


@dataclass(frozen=True)
class Workbench:
    """All that is fitted before the classifier, on which any classifier and fusion can be tried."""

    projection: Projection
    rows: Projected
    novelty: Novelty
    names: NameEvidence | None
    usual: UsualMix
    fitted: dict[Classifier, dict[tuple[str, ...], Classifier]] = field(default_factory=lambda: defaultdict(dict))

    def pipeline(self, classifier: Classifier, fusion: Fusion) -> Pipeline:
        rows = self.rows
        fusion = fusion.clone().fit(classifier, rows.views, rows.original, rows.labels, self.fitted[classifier])
        return Pipeline(self.projection, fusion, self.novelty, self.usual, self.names)


@dataclass(frozen=True)
class TrainedSystem:
    pipeline: Pipeline
    workbench: Workbench
    classifier: Classifier
    chosen: dict[str, Any]
    """The settings that validation chose."""
    trial: Trial | None
    """None if there were no validation clips."""

    def fused(self, fusion: Fusion) -> Pipeline:
        """The same system with another fusion of its views."""
        return self.pipeline.clone(fusion=self.workbench.pipeline(self.classifier, fusion).fusion)


def train(
    recipe: Recipe, data: EmbeddingSet, split: Split, training: TrainingFor = lambda stage: None
) -> TrainedSystem:
    """Test rows are never read."""
    data = data.only(recipe.schemes[0].training_streams)
    if data.separated is not None:  # Other folds may have made stems of this split's validation clips.
        data = replace(data, separated=recipe.schemes[0].rows_to_separate(data.labels.numpy(), split))
    trials = _validate(recipe, data, split, training)
    choice = _choose(trials) if trials else Candidate(*(parts[0] for parts in _options(recipe)))
    trial = trials.get(choice)
    model = choice.model.clone(**trial.learnt) if trial else choice.model
    workbench = _fit(recipe, choice.scheme, model, data, split.train, None, training("final"))
    pipeline = workbench.pipeline(choice.classifier, choice.fusion)
    if trial is None:
        return TrainedSystem(pipeline, workbench, choice.classifier, {}, None)
    chosen = _chosen_settings(recipe, choice, trial)
    return TrainedSystem(_calibrated(pipeline, trial), workbench, choice.classifier, chosen, trial)


def _calibrated(pipeline: Pipeline, trial: Trial) -> Pipeline:
    sharpness, distances = trial.calibration.sharpness, np.concatenate(trial.distances)
    probabilities = sharpen(torch.from_numpy(np.concatenate(trial.probabilities)), sharpness)
    usual = pipeline.usual.measured(probabilities)
    return pipeline.clone(novelty=pipeline.novelty.calibrated(distances), usual=usual, sharpness=sharpness)


def _options(recipe: Recipe) -> list[Sequence[Any]]:
    return [recipe.schemes, recipe.models, recipe.classifiers, recipe.fusions]


def _fit(
    recipe: Recipe,
    scheme: ViewScheme,
    model: MultiViewModel,
    data: EmbeddingSet,
    rows: np.ndarray,
    held: EmbeddingSet | None,
    training: Training | None,
) -> Workbench:
    names = NameEvidence().fit(data.only(scheme.streams).take(rows)) if scheme.reads_names else None
    shares = class_shares(data.labels[rows], int(data.labels[rows].max()) + 1)
    sites = data.only(()).take(rows).sites(recipe.adapt) if recipe.adapt else []
    sites_alike = bool(sites) and all(trust_in_labels(data.labels[rows][site], shares) > 0.5 for site in sites)
    projection, projected = fit_projection(recipe.scaling, scheme, model, data.take(rows), held, recipe.adapt, training)
    novelty = Novelty("euclidean" if model.projects else "cosine").fit(projected)
    return Workbench(projection, projected, novelty, names, UsualMix(shares, expected=sites_alike))


def _validate(recipe: Recipe, data: EmbeddingSet, split: Split, training: TrainingFor) -> dict[Candidate, Trial]:
    trials: dict[Candidate, Trial] = defaultdict(Trial)
    for fit_rows, held_rows in split.validation:
        held = data.only(recipe.schemes[0].streams).take(held_rows)
        locations = held.groups.get(LOCATION, [""] * len(held))
        units = np.array([location or f"row {row}" for location, row in zip(locations, held_rows, strict=True)])
        for scheme, model in product(recipe.schemes, recipe.models):
            workbench = _fit(recipe, scheme, model, data, fit_rows, held, training("validation"))
            fitted_model, projected = workbench.projection.model, workbench.projection.project(held, recipe.adapt)
            for classifier, fusion in product(recipe.classifiers, recipe.fusions):
                probabilities, distances = workbench.pipeline(classifier, fusion).decide(projected, held)
                trial = trials[Candidate(scheme, model, classifier, fusion)]
                trial.probabilities.append(probabilities.numpy())
                trial.distances.append(distances.numpy())
                trial.labels.append(held.labels.numpy())
                trial.units.append(units)
                trial.learnt = max(trial.learnt, fitted_model.learnt_settings(), key=lambda found: list(found.values()))
                trial.history = trial.history or fitted_model.history_
    return dict(trials)


def _choose(trials: dict[Candidate, Trial]) -> Candidate:
    """The most accurate, but with the most strongly regularised classifier that ties with it.

    New recordings differ from the training clips more than validation clips do, and a stiffer classifier suffers less.
    """

    def merit(candidate: Candidate) -> tuple[float, float]:
        return trials[candidate].accuracy, -trials[candidate].calibration.loss

    best = max(trials, key=merit)
    near_ties = [
        candidate
        for candidate, trial in trials.items()
        if candidate._replace(classifier=best.classifier) == best and trials[best].lead_over(trial) <= _NEAR_TIE
    ]
    stiffest = min(candidate.classifier.flexibility for candidate in near_ties)
    return max((candidate for candidate in near_ties if candidate.classifier.flexibility == stiffest), key=merit)


def _chosen_settings(recipe: Recipe, choice: Candidate, trial: Trial) -> dict[str, Any]:
    chosen = {f"model.{key}": value for key, value in trial.learnt.items()}
    for group, part, rivals in zip(TUNED, choice, _options(recipe), strict=True):
        chosen |= {f"{group}.{key}": getattr(part, key) for key in _varied(rivals) if key not in part.unused_settings()}
    return chosen


def _varied(parts: Sequence[Component]) -> list[str]:
    return [key for key in parts[0].tunable if len({getattr(part, key) for part in parts}) > 1]
