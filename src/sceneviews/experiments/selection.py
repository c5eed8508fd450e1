"""Training one system: choose among the candidates on validation data, then fit the choice on all training rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from sceneviews.classifiers.base import Classifier
from sceneviews.core.component import Component
from sceneviews.core.records import EmbeddingSet, Split
from sceneviews.experiments.recipe import TUNED, Recipe
from sceneviews.models.base import MultiViewModel, Training
from sceneviews.pipeline.chain import Pipeline, Projected, sharpen
from sceneviews.pipeline.fusion import Fusion

KNOWN_SHARE = 0.95
"""The share of validation clips that the out-of-set threshold lets through."""
_SHARPNESSES = np.geomspace(0.1, 8, 39)


@dataclass
class System:
    """A fitted pipeline, with what is needed to score the other fusions of its views."""

    pipeline: Pipeline
    classifier: Classifier
    rows: Projected
    fitted: dict[tuple[str, ...], Classifier] = field(default_factory=dict)
    chosen: dict[str, Any] = field(default_factory=dict)
    validation_accuracy: float | None = None
    history: list[dict[str, float]] = field(default_factory=list)

    def fuse(self, fusion: Fusion) -> Fusion:
        return fusion.clone().fit(self.classifier, self.rows.views, self.rows.original, self.rows.labels, self.fitted)


@dataclass
class _Trial:
    """One combination's results on the held-out rows, a round at a time."""

    probabilities: list[np.ndarray] = field(default_factory=list)
    labels: list[np.ndarray] = field(default_factory=list)
    distances: list[np.ndarray] = field(default_factory=list)
    learnt: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)

    def accuracy(self) -> float:
        return float(np.mean(np.concatenate(self.probabilities).argmax(1) == np.concatenate(self.labels)))

    def calibration(self) -> tuple[float, float]:
        """The least log loss and the sharpness that gives it. A little doubt is kept, in case no clip was wrong."""
        probabilities, labels = np.concatenate(self.probabilities), np.concatenate(self.labels)
        doubt = 1 / (len(labels) + 2)
        losses = []
        for sharpness in _SHARPNESSES:
            logs = np.log(sharpen(probabilities, sharpness))
            losses.append(-(1 - doubt) * logs[np.arange(len(labels)), labels].mean() - doubt * logs.mean())
        return float(min(losses)), float(_SHARPNESSES[np.argmin(losses)])


def train(
    recipe: Recipe, data: EmbeddingSet, split: Split, training: Callable[[str], Training | None] = lambda stage: None
) -> System:
    """`training` gives the options for each deep fit, by its stage: `validation` or `final`.

    Test rows are never read.
    """
    data = data.only(recipe.schemes[0].training_streams)
    trials: dict[tuple[Any, MultiViewModel, Classifier, Fusion], _Trial] = defaultdict(_Trial)
    for fit_rows, held_rows in split.validation:
        fit, held = data.take(fit_rows), data.only(recipe.schemes[0].streams).take(held_rows)
        for scheme, model in product(recipe.schemes, recipe.models):
            pipeline = Pipeline()
            rows = pipeline.fit(recipe.scaling, scheme, model, fit, held, recipe.adapt, training("validation"))
            projected = pipeline.project(held, recipe.adapt)
            distances = pipeline.distances(projected)
            for classifier in recipe.classifiers:
                system = System(pipeline, classifier, rows)
                for fusion in recipe.fusions:
                    trial = trials[scheme, model, classifier, fusion]
                    trial.probabilities.append(system.fuse(fusion).predict_proba(projected.views, projected.original))
                    trial.labels.append(held.labels.numpy())
                    trial.distances.append(distances)
                    trial.learnt = max(
                        trial.learnt, pipeline.model_.learnt_settings(), key=lambda found: list(found.values())
                    )
                    trial.history = trial.history or pipeline.model_.history_

    choice = recipe.schemes[0], recipe.models[0], recipe.classifiers[0], recipe.fusions[0]
    if trials:
        choice = max(trials, key=lambda parts: (trials[parts].accuracy(), -trials[parts].calibration()[0]))
    (scheme, model, classifier, fusion), best = choice, trials.get(choice)
    pipeline, model = Pipeline(), model.clone(**best.learnt) if best else model
    rows = pipeline.fit(recipe.scaling, scheme, model, data.take(split.train), None, recipe.adapt, training("final"))
    system = System(pipeline, classifier, rows, history=pipeline.model_.history_)
    if best is None:
        pipeline.finish(system.fuse(fusion), 1.0, None)
        return system
    threshold = float(np.quantile(np.concatenate(best.distances), KNOWN_SHARE, method="higher"))
    pipeline.finish(system.fuse(fusion), best.calibration()[1], threshold)
    options: list[Sequence[Component]] = [recipe.schemes, recipe.models, recipe.classifiers, recipe.fusions]
    chosen = {f"model.{key}": value for key, value in best.learnt.items()}
    for group, part, rivals in zip(TUNED, choice, options, strict=True):
        chosen |= {f"{group}.{key}": getattr(part, key) for key in _varied(rivals)}
    return replace(system, chosen=chosen, validation_accuracy=best.accuracy(), history=best.history)


def _varied(parts: Sequence[Component]) -> list[str]:
    return [key for key in parts[0].tunable if len({getattr(part, key) for part in parts}) > 1]
