"""What a view scheme does, and the schemes that only pick from what is there."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch

from sceneviews.core.component import Component
from sceneviews.core.records import MIXTURE, STEMS, EmbeddingSet, Split


@dataclass(frozen=True)
class DataOffer:
    """What a data set offers a scheme, as known before any extraction."""

    groups: dict[str, np.ndarray]
    """Of the training clips."""
    separable: bool
    embedders: list[str]
    """Empty for ready embeddings."""
    layers: Callable[[], dict[str, int]] = field(default=dict)
    """Gives the embedders' layers and their widths. It loads the networks, so only schemes that need it call it."""
    recorders: int = 0
    """How many simulated recorders the embedders are fast enough for."""
    reads_text: bool = False

    def of_rows(self, rows: np.ndarray) -> Self:
        return replace(self, groups={name: values[rows] for name, values in self.groups.items()})


class ViewScheme(Component):
    """Turns a clip's vectors into views. By default there is one view, and row i of every view is training clip i."""

    repeats: ClassVar[bool] = False
    """A clip's views are copies of each other until a model projects them."""
    alike: ClassVar[bool] = False
    """A training row's views are nearly one vector."""
    same_space: ClassVar[bool] = True
    """Feature i means the same in every view."""

    @property
    def streams(self) -> tuple[str, ...]:
        """What prediction needs."""
        return (MIXTURE,)

    @property
    def training_streams(self) -> tuple[str, ...]:
        return self.streams

    @property
    def group_name(self) -> str | None:
        """The column whose values are the views, if there is one."""
        return None

    @property
    def reads_names(self) -> bool:
        """Whether the text of the class names has a say."""
        return False

    def recorder_settings(self) -> dict[str, Any]:
        """For the simulated recorders, if the training streams have any."""
        return {}

    def suited_to(self, offer: DataOffer) -> "ViewScheme":
        """The scheme with its `auto` settings decided."""
        return self

    def problems(self, offer: DataOffer) -> list[str]:
        if STEMS[0] in self.training_streams and not offer.separable:
            return ["foreground and background views need audio, and this data set has only embeddings; try views=city"]
        return []

    def names(self, offer: DataOffer) -> list[str]:
        """A name for each view that `transform` gives, in the same order."""
        return [MIXTURE]

    def to_separate(self, labels: np.ndarray) -> np.ndarray:
        """Which of these training clips need stems."""
        return np.full(len(labels), STEMS[0] in self.training_streams)

    def rows_to_separate(self, labels: np.ndarray, split: Split) -> np.ndarray:
        """Which of all the clips lend their stems to this split's fits. Its validation clips do not."""
        chosen = np.zeros(len(labels), bool)
        for rows in [fit for fit, _ in split.validation] or [split.train]:
            chosen[rows] |= self.to_separate(labels[rows])
        return chosen

    def fit(self, train: EmbeddingSet) -> Self:
        """A scheme that learns something keeps it in attributes that end in `_`, and then calls this."""
        self.names_ = self.names(DataOffer(train.groups, True, list(train.widths), lambda: train.layers))
        return self

    def line_up(self, train: EmbeddingSet, random: np.random.Generator) -> tuple[EmbeddingSet, np.ndarray | None]:
        """The rows to train on, and for each view which of them it reads, (views, rows), if not simply all."""
        return train.only(self.streams), None

    def transform(self, data: EmbeddingSet) -> list[torch.Tensor]:
        """The views of any clips, (clips, dim) each. It reads neither labels nor groups."""
        return [data.streams[name] for name in self.streams]

    def original(self, data: EmbeddingSet) -> torch.Tensor:
        """The embedder's ordinary vectors, of which the views are made."""
        return data.mixture

    def summary(self) -> dict[str, Any]:
        """What the results record of the fit."""
        return {}


class SingleView(ViewScheme):
    """The embedding as it is."""


class StemViews(ViewScheme):
    """The embeddings of the mixture, the foreground and the background. Prediction runs RPCA."""

    @property
    def streams(self) -> tuple[str, ...]:
        return (MIXTURE, *STEMS)

    def names(self, offer: DataOffer) -> list[str]:
        return list(self.streams)


class EmbedderViews(ViewScheme):
    """One view for each embedder."""

    same_space = False

    def problems(self, offer: DataOffer) -> list[str]:
        if len(offer.embedders) < 2:
            return ["views=embedders needs audio and a second embedder, as in features@features2=logmel"]
        return []

    def names(self, offer: DataOffer) -> list[str]:
        return offer.embedders

    def fit(self, train: EmbeddingSet) -> Self:
        self.widths_ = list(train.widths.values())
        return super().fit(train)

    def transform(self, data: EmbeddingSet) -> list[torch.Tensor]:
        return list(data.mixture.split(self.widths_, 1))
