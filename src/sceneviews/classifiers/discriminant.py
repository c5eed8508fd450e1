"""Classifiers that compare a row with each class's mean by their cosine."""

import math
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveFloat
from torch.nn import functional

from sceneviews.classifiers.base import Classifier, class_weights
from sceneviews.classifiers.mlp import MLP
from sceneviews.core.hardware import resolve_device
from sceneviews.core.linalg import class_means, product

Shrinkage = Annotated[float, Field(gt=0, le=1)]
_MOST_DIRECTIONS = 384
_POWER_STEPS = 2
_OWN_LOGIT = 5.0
_LEAST_COSINE = 0.05
_SCALES_TRIED = 20


class Discriminant(Classifier):
    """Linear discriminant analysis with a cosine in place of the distance.

    The directions in which the clips of one class differ most, as those of different recorders do, are weighted down:
    a soft form of nuisance attribute projection. Their covariance is first drawn towards a sphere by `shrinkage`. All
    classes are equally likely beforehand, however few their rows.
    """

    shrinkage: Shrinkage = 0.3

    tunable = ("shrinkage",)

    @property
    def flexibility(self) -> float:
        return 1 / self.shrinkage

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        rows = (rows - self.mean_).to(resolve_device(self.device))
        labels = labels.to(rows.device)
        means = class_means(rows, labels)
        within = rows - means[labels]
        directions, variances = _leading_directions(within)
        sphere = self.shrinkage * float(within.square().mean()) or 1.0
        self.directions_ = directions.cpu()
        self.removed_ = (1 - (1 + (1 - self.shrinkage) * variances / sphere).rsqrt()).cpu()
        self.centre_ = means.mean(0).cpu()
        self.means_ = self._whitened(means.cpu())
        self.scale_ = _logit_scale(product(self._whitened(rows.cpu()), self.means_.T), labels.cpu())

    def _whitened(self, rows: torch.Tensor) -> torch.Tensor:
        rows = rows - self.centre_
        return functional.normalize(rows - product(product(rows, self.directions_) * self.removed_, self.directions_.T))

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        return (self.scale_ * self._whitened(rows) @ self.means_.T).double().softmax(1)


def _logit_scale(cosines: torch.Tensor, labels: torch.Tensor) -> float:
    """A scale that gives a typical training row the same probability of its class, however noisy the features.

    It is lowered if even the training rows do not bear that confidence out.
    """
    typical = float(cosines.gather(1, labels[:, None]).mean())
    highest = (_OWN_LOGIT + math.log(cosines.shape[1])) / max(typical, _LEAST_COSINE)
    weights = class_weights(labels).to(cosines)
    scales = [highest * 0.7**step for step in range(_SCALES_TRIED)]
    return min(scales, key=lambda scale: float(functional.cross_entropy(scale * cosines, labels, weights)))


def _leading_directions(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The leading principal directions (dim, count) of centred rows and their variances, by subspace iteration."""
    count = min(_MOST_DIRECTIONS, *rows.shape)
    basis = torch.randn(rows.shape[1], count, generator=torch.Generator().manual_seed(0)).to(rows)
    for _ in range(_POWER_STEPS):
        basis = torch.linalg.qr(product(rows.T, product(rows, basis))).Q
    inside = product(rows, basis).double()
    variances, rotation = torch.linalg.eigh(product(inside.T, inside) / len(rows))
    return product(basis, rotation.to(rows)), variances.clamp_min(0).to(rows)


class Committee(MLP):
    """The mean probabilities of the one-layer network and of `Discriminant`, whose errors differ."""

    shrinkage: Shrinkage = 0.1

    tunable: ClassVar[tuple[str, ...]] = (*MLP.tunable, "shrinkage")

    @property
    def flexibility(self) -> float:
        return super().flexibility / self.shrinkage

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        super()._fit(rows, labels)
        self.discriminant_ = Discriminant(self.shrinkage, device=self.device).fit(rows - self.mean_, labels)

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        return (super()._probabilities(rows) + self.discriminant_.probabilities(rows)) / 2


class NearestMean(Classifier):
    """The softmax of `scale` times the cosine to each class's mean. Zero-shot models use it on text embeddings."""

    scale: PositiveFloat = 30.0

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        self.means_ = functional.normalize(class_means(rows, labels))

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        return (self.scale * functional.normalize(rows + self.mean_) @ self.means_.T).double().softmax(1)
