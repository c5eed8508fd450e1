"""Foreground and background views by nuisance attribute projection (paper 1, Eq. 5 and 7)."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt

from sceneviews.core.linalg import class_means, principal_directions
from sceneviews.core.records import MIXTURE, STEMS, EmbeddingSet
from sceneviews.views.base import DataOffer, ViewScheme


class NuisanceViews(ViewScheme):
    """x - (xB)Bᵀ, twice: the foreground view removes directions of the background stems, and the other way round.

    The basis is the principal directions of the stems' class means, or of all their embeddings. A count past the
    basis's rank is capped at it.
    """

    background_components: NonNegativeInt = 1
    foreground_components: NonNegativeInt = 1
    basis: Literal["class_means", "pca"] = "class_means"
    stems_per_class: PositiveInt | None = None

    tunable: ClassVar[tuple[str, ...]] = ("background_components", "foreground_components")
    alike = True

    @property
    def training_streams(self) -> tuple[str, ...]:
        return (MIXTURE, *STEMS)

    def names(self, offer: DataOffer) -> list[str]:
        return list(STEMS)

    def to_separate(self, labels: np.ndarray) -> np.ndarray:
        chosen, random = np.zeros(len(labels), bool), np.random.default_rng(0)
        for label in np.unique(labels):
            chosen[random.permutation(np.flatnonzero(labels == label))[: self.stems_per_class]] = True
        return chosen

    def fit(self, train: EmbeddingSet) -> Self:
        self.mean_ = train.mixture.mean(0)
        self.bases_: dict[str, torch.Tensor] = {}
        self.singular_values_: dict[str, torch.Tensor] = {}
        separated = slice(None) if train.separated is None else train.separated
        for stem in STEMS:
            rows = train.streams[stem][separated]
            if self.basis == "class_means":
                rows = class_means(rows, train.labels[separated])
            self.bases_[stem], self.singular_values_[stem] = principal_directions(rows, self._asked(stem))
        return super().fit(train)

    def _asked(self, stem: str) -> int:
        return self.foreground_components if stem == "foreground" else self.background_components

    def transform(self, data: EmbeddingSet) -> list[torch.Tensor]:
        centred = data.mixture - self.mean_
        return [remove(centred, self.bases_[stem]) for stem in reversed(STEMS)]

    def summary(self) -> dict[str, Any]:
        counts = {
            f"{stem}_components": {"asked": self._asked(stem), "used": self.bases_[stem].shape[1]} for stem in STEMS
        }
        notes = [
            f"views.{key}={count['asked']} is capped at {count['used']}, the rank of that basis"
            + ("; views.basis=pca allows more." if self.basis == "class_means" else ".")
            for key, count in counts.items()
            if count["used"] < count["asked"]
        ]
        return counts | {"notes": notes}


def remove(rows: torch.Tensor, basis: torch.Tensor) -> torch.Tensor:
    return torch.addmm(rows, rows @ basis, basis.T, alpha=-1)
