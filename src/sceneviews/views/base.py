"""What a view scheme does, and the schemes that only pick from what is there."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch

from sceneviews.core.component import Component
from sceneviews.core.records import MIXTURE, STEMS, EmbeddingSet


@dataclass(frozen=True)
class Material:
    """What a data set offers a scheme, as known before any extraction."""

    groups: dict[str, np.ndarray]
    """Of the training clips."""
    separable: bool
    embedders: list[str]


class ViewScheme(Component):
    """By default there is one view, and row i of every view is training clip i."""

    streams: ClassVar[tuple[str, ...]] = (MIXTURE,)
    """What prediction needs."""
    training_streams: ClassVar[tuple[str, ...]] = (MIXTURE,)
    repeats: ClassVar[bool] = False
    """A clip's views are copies of each other until a model projects them."""
    alike: ClassVar[bool] = False
    """A training row's views are nearly one vector."""
    same_space: ClassVar[bool] = True
    """Feature i means the same in every view."""

    def suited_to(self, material: Material) -> "ViewScheme":
        return self

    def problems(self, material: Material) -> list[str]:
        if STEMS[0] in self.training_streams and not material.separable:
            return ["foreground and background views need audio, and this data set has only embeddings; try views=city"]
        return []

    def names(self, material: Material) -> list[str]:
        return [MIXTURE]

    def to_separate(self, labels: np.ndarray) -> np.ndarray:
        """Which of these training clips need stems."""
        return np.full(len(labels), STEMS[0] in self.training_streams)

    def fit(self, train: EmbeddingSet) -> Self:
        self.names_ = self.names(Material(train.groups, True, list(train.widths)))
        return self

    def line_up(self, train: EmbeddingSet, random: np.random.Generator) -> tuple[EmbeddingSet, np.ndarray | None]:
        """The rows to train on, and for each view which of them it reads, (views, rows), if not simply all."""
        return train, None

    def transform(self, data: EmbeddingSet) -> list[torch.Tensor]:
        """The views of any clips. It reads neither labels nor groups."""
        return [data.streams[name] for name in self.streams]

    def summary(self) -> dict[str, Any]:
        """What the results record of the fit."""
        return {}


class SingleView(ViewScheme):
    """The embedding as it is."""


class StemViews(ViewScheme):
    """The embeddings of the mixture, the foreground and the background. Prediction runs RPCA."""

    streams = (MIXTURE, *STEMS)
    training_streams = streams

    def names(self, material: Material) -> list[str]:
        return list(self.streams)


class EmbedderViews(ViewScheme):
    """One view for each embedder."""

    same_space = False

    def problems(self, material: Material) -> list[str]:
        if len(material.embedders) < 2:
            return ["views=embedders needs audio and a second embedder, as in features@features2=logmel"]
        return []

    def names(self, material: Material) -> list[str]:
        return material.embedders

    def fit(self, train: EmbeddingSet) -> Self:
        self.widths_ = list(train.widths.values())
        return super().fit(train)

    def transform(self, data: EmbeddingSet) -> list[torch.Tensor]:
        return list(data.mixture.split(self.widths_, 1))
