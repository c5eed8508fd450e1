"""From embeddings to class probabilities: scaling, views, model and fused classifiers."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from sceneviews.core.component import Component
from sceneviews.core.linalg import class_means, total_variance
from sceneviews.core.records import EmbeddingSet
from sceneviews.models.base import MultiViewModel, NoModel, Training
from sceneviews.pipeline.fusion import Fusion
from sceneviews.pipeline.scaling import Scaling
from sceneviews.views.base import ViewScheme

_FLOOR = 1e-3
"""Keeps a class that got no vote from being impossible."""


@dataclass(frozen=True)
class Projected:
    """Clips in the model's common space, beside their scaled original features."""

    views: dict[str, torch.Tensor]
    original: torch.Tensor
    labels: torch.Tensor

    @property
    def embedding(self) -> torch.Tensor:
        """Paper 2's Eq. 4: every view's projection, side by side."""
        return torch.cat(list(self.views.values()), 1)


class Pipeline(Component):
    """`fit` learns the projection. `finish` adds the fitted classifiers and what was measured on validation data."""

    def fit(
        self,
        scaling: Scaling,
        scheme: ViewScheme,
        model: MultiViewModel,
        train: EmbeddingSet,
        validation: EmbeddingSet | None = None,
        adapt: str | None = None,
        training: Training | None = None,
    ) -> Projected:
        """Fit copies of the parts, and return the rows that a classifier should train on."""
        self.scaling_ = scaling.clone().fit(train, scheme.streams)
        scaled = self.scaling_.transform(train.only(scheme.training_streams), adapt)
        self.scheme_ = scheme.clone().fit(scaled)
        scaled, rows = self.scheme_.line_up(scaled.only(scheme.streams), np.random.default_rng(model.seed))
        views = self.scheme_.transform(scaled)
        held_out = None
        if validation is not None:
            held_out = self.scheme_.transform(self.scale(validation, adapt)), validation.labels
        paired = views if rows is None else [view[chosen] for view, chosen in zip(views, rows, strict=True)]
        labels = scaled.labels if rows is None else scaled.labels[rows[0]]
        self.model_ = model.clone().fit(paired, labels, held_out, training)

        projected = self._project(views, scaled)
        self.centres_ = class_means(projected.embedding, projected.labels)
        self.radius_ = total_variance(projected.embedding) ** 0.5
        return projected

    def finish(self, fusion: Fusion, sharpness: float, threshold: float | None) -> Self:
        self.fusion_, self.sharpness_, self.threshold_ = fusion, sharpness, threshold
        return self

    @property
    def is_adapted(self) -> bool:
        return bool(self.scaling_.site_)

    def adapted(self, site: EmbeddingSet) -> Self:
        """A copy for the site of these unlabelled clips."""
        adapted = copy.copy(self)
        adapted.scaling_ = self.scaling_.adapted(site)
        return adapted

    def scale(self, data: EmbeddingSet, adapt: str | None = None) -> EmbeddingSet:
        return self.scaling_.transform(data.only(self.scheme_.streams), adapt)

    def project(self, data: EmbeddingSet, adapt: str | None = None) -> Projected:
        scaled = self.scale(data, adapt)
        return self._project(self.scheme_.transform(scaled), scaled)

    def _project(self, views: list[torch.Tensor], scaled: EmbeddingSet) -> Projected:
        projections = dict(zip(self.scheme_.names_, self.model_.transform(views), strict=True))
        return Projected(projections, scaled.mixture, scaled.labels)

    def every_fusion(self) -> dict[str, Fusion]:
        """Each view alone and every way of fusing them, by name. There are none without views or a model."""
        views, projects = self.scheme_.names_, not isinstance(self.model_, NoModel)
        options = [Fusion("view", name) for name in views] if projects or len(views) > 1 else []
        if len(views) > 1:
            options.append(Fusion("early"))
            if projects or self.scheme_.same_space:
                options.append(Fusion("mean"))
            options.append(Fusion("late"))
        return {fusion.name_among(views): fusion for fusion in options}

    def probabilities(self, projected: Projected) -> np.ndarray:
        return sharpen(self.fusion_.predict_proba(projected.views, projected.original), self.sharpness_)

    def distances(self, projected: Projected) -> np.ndarray:
        """Paper 1's out-of-set distance: to the nearest class mean, here in units of the training rows' spread."""
        return (torch.cdist(projected.embedding.double(), self.centres_.double()).amin(1) / self.radius_).numpy()


def sharpen(probabilities: np.ndarray, sharpness: float) -> np.ndarray:
    """Temperature scaling. It never changes the order of the classes."""
    powers = (probabilities + _FLOOR / probabilities.shape[1]) ** sharpness
    scaled: np.ndarray = powers / powers.sum(1, keepdims=True)
    return scaled
