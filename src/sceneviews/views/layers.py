"""Views that add information to the mean embedding: the embedder's layers, simulated recorders and class names."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat

from sceneviews.core.component import Seed
from sceneviews.core.errors import listing
from sceneviews.core.linalg import principal_directions, total_variance
from sceneviews.core.records import LAYERS, MAX_RECORDERS, EmbeddingSet, recorder_streams
from sceneviews.views.base import DataOffer, ViewScheme
from sceneviews.views.nuisance import remove

_WEIGHT_WITH_TEXT = 5.0
"""An embedding that was trained against text says far more about the class than the layers under it."""
RecorderCount = Annotated[int, Field(ge=0, le=MAX_RECORDERS)] | Literal["auto"]


class LayerViews(ViewScheme):
    """One view for each of the embedder's layers, pooled over time, of the clip brought to one level.

    `layers` names those to use, and `joined` lays them side by side as one view. All get the same variance, but
    for the ordinary embedding, which is multiplied by `embedding_weight`. Each training clip is also heard
    through so many simulated `recorders`, as further training rows; see `Recorders` for `impulse_responses`. With
    `class_names`, the text of the class names has a say in the decision.
    """

    layers: tuple[str, ...] | None = None
    joined: bool = False
    embedding_weight: PositiveFloat | Literal["auto"] = 1.0
    recorders: RecorderCount = 0
    impulse_responses: str | Path | None = None
    class_names: bool | Literal["auto"] = False
    seed: Seed = 0

    same_space = False

    @property
    def streams(self) -> tuple[str, ...]:
        return (LAYERS,)

    @property
    def training_streams(self) -> tuple[str, ...]:
        return (LAYERS, *recorder_streams(self._count))

    @property
    def reads_names(self) -> bool:
        return self.class_names is True

    @property
    def _count(self) -> int:
        return 0 if self.recorders == "auto" else self.recorders

    def recorder_settings(self) -> dict[str, Any]:
        return {"impulse_responses": self.impulse_responses, "seed": self.seed}

    def suited_to(self, offer: DataOffer) -> ViewScheme:
        weight = _WEIGHT_WITH_TEXT if offer.reads_text else 1.0
        return self.clone(
            recorders=offer.recorders if self.recorders == "auto" else self.recorders,
            embedding_weight=weight if self.embedding_weight == "auto" else self.embedding_weight,
            class_names=offer.reads_text if self.class_names == "auto" else self.class_names,
        )

    def problems(self, offer: DataOffer) -> list[str]:
        if not offer.embedders:
            return ["layers, recorders and class names need audio, and this data set has only embeddings"]
        found = []
        if self.reads_names and not offer.reads_text:
            found.append("class names need an embedder that reads text; add features=clap")
        if self.impulse_responses is not None and not self._count:
            found.append("views.impulse_responses needs recorders to play them; set views.recorders to 1 or more")
        if self.layers is not None and not (self.layers and set(self.layers) <= set(offer.layers())):
            found.append(f"views.layers must list some of these: {listing(offer.layers(), 30)}")
        return found

    def names(self, offer: DataOffer) -> list[str]:
        return [LAYERS] if self.joined else list(self.layers or offer.layers())

    def fit(self, train: EmbeddingSet) -> Self:
        self.layout_ = dict(train.layers)
        # A wide layer would otherwise drown out a narrow one.
        blocks = self._split(train.streams[LAYERS])
        self.weights_ = {name: total_variance(blocks[name]) ** -0.5 for name in self.layers or self.layout_}
        for name in filter(_is_embedding, self.weights_):
            self.weights_[name] *= 1.0 if self.embedding_weight == "auto" else self.embedding_weight
        return super().fit(train)

    def line_up(self, train: EmbeddingSet, random: np.random.Generator) -> tuple[EmbeddingSet, np.ndarray | None]:
        """The clips as they are, and then as each recorder hears them."""
        heard = [train.streams[name] for name in self.training_streams]
        repeated = replace(train, streams={}).take(np.tile(np.arange(len(train)), len(heard)))
        return replace(repeated, streams={LAYERS: torch.cat(heard)}), None

    def transform(self, data: EmbeddingSet) -> list[torch.Tensor]:
        blocks = self._weighted(data.streams[LAYERS])
        return [torch.cat(blocks, 1)] if self.joined else blocks

    def original(self, data: EmbeddingSet) -> torch.Tensor:
        blocks = self._split(data.streams[LAYERS])
        return torch.cat([block for name, block in blocks.items() if _is_embedding(name)], 1)

    def summary(self) -> dict[str, Any]:
        return {"layers": list(self.weights_), "recorders": self._count}

    def _split(self, rows: torch.Tensor) -> dict[str, torch.Tensor]:
        return dict(zip(self.layout_, rows.split(list(self.layout_.values()), 1), strict=True))

    def _weighted(self, rows: torch.Tensor) -> list[torch.Tensor]:
        blocks = self._split(rows)
        return [blocks[name] * weight for name, weight in self.weights_.items()]


def _is_embedding(layer: str) -> bool:
    return layer.rpartition("/")[2] == "embedding"


class RecorderViews(LayerViews):
    """One view for the clip as it is, and one for each simulated recorder. Row i of every view is the same clip.

    A view holds the joined layers. As with cities, a new clip goes through every view's projection. NAP first removes
    the `nuisance_components` directions in which the recorders move a clip most.
    """

    joined: Literal[True] = True
    recorders: RecorderCount = 3
    nuisance_components: NonNegativeInt = 0

    tunable = ("nuisance_components",)
    repeats = True
    same_space = True

    def problems(self, offer: DataOffer) -> list[str]:
        if offer.embedders and not self._count:
            return ["views=recorders needs views.recorders to be 1 or more"]
        return super().problems(offer)

    def names(self, offer: DataOffer) -> list[str]:
        return ["as recorded", *self.training_streams[1:]]

    def fit(self, train: EmbeddingSet) -> Self:
        super().fit(train)
        clean, *others = (torch.cat(self._weighted(train.streams[name]), 1) for name in self.training_streams)
        self.basis_ = clean.new_zeros(clean.shape[1], 0)
        if self.nuisance_components:
            moves = torch.cat([rows - clean for rows in others])
            self.basis_ = principal_directions(moves, self.nuisance_components)[0]
        return self

    def line_up(self, train: EmbeddingSet, random: np.random.Generator) -> tuple[EmbeddingSet, np.ndarray]:
        heard, _ = super().line_up(train, random)
        return heard, np.arange(len(heard)).reshape(len(self.names_), len(train))

    def transform(self, data: EmbeddingSet) -> list[torch.Tensor]:
        (rows,) = super().transform(data)
        return [remove(rows, self.basis_) if self.nuisance_components else rows] * len(self.names_)
