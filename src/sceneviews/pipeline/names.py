"""The text of the class names as evidence beside the audio's own classifier."""

import math
from typing import Self

import torch

from sceneviews.core.component import Component
from sceneviews.core.linalg import class_means
from sceneviews.core.records import LAYERS, EmbeddingSet

_SCALES = torch.linspace(0, 40, 41)
_CONVINCING = 4.0
"""The least gain in log likelihood at which the names count. Chance gives it about one time in 400."""
_CLIPS_AT_HALF_WEIGHT = 4
_MOST_CLIPS = 1_000


class NameEvidence(Component):
    """Shifts probability towards the classes whose names describe the clip.

    The names are not fitted to the clips, so the training clips are a fair test of them. Names that fail it get no
    weight, and the weight of the others falls as the clips of each class grow. A name without words keeps its class's
    probability as it is.
    """

    def fit(self, train: EmbeddingSet) -> Self:
        assert train.names is not None
        self.texts_ = train.names[train.labels.unique()]
        labels = train.labels.unique(return_inverse=True)[1]
        self.named_ = self.texts_.any(1)
        similarities = train.streams[LAYERS] @ self.texts_.T
        # Some names are near to every sound. A class's own clips are left out, lest they count against its name.
        by_class = class_means(similarities, labels)
        self.usual_ = (by_class.sum(0) - by_class.diagonal()) / (len(by_class) - 1)
        self.scale_ = self._tested_scale(similarities, labels, by_class)
        return self

    def _tested_scale(self, similarities: torch.Tensor, labels: torch.Tensor, by_class: torch.Tensor) -> float:
        rows = self.named_[labels].nonzero()[:, 0]
        rows = rows[:: math.ceil(len(rows) / _MOST_CLIPS) or 1]
        if self.named_.sum() < 2:
            return 0.0
        scores, own = similarities[rows] - by_class.mean(0), labels[rows, None]
        logits = (_SCALES[:, None, None] * scores).masked_fill(~self.named_, -torch.inf)  # (scales, clips, classes)
        likelihoods = logits.log_softmax(2).take_along_dim(own[None], 2).sum((1, 2))
        if likelihoods.max() - likelihoods[0] < _CONVINCING:
            return 0.0
        clips_a_class = len(labels) / len(self.texts_)
        return float(_SCALES[likelihoods.argmax()]) * _CLIPS_AT_HALF_WEIGHT / (_CLIPS_AT_HALF_WEIGHT + clips_a_class)

    def scores(self, layers: torch.Tensor) -> torch.Tensor:
        """How well each name describes each clip, (clips, classes)."""
        return (layers @ self.texts_.T - self.usual_).double()

    def apply(self, probabilities: torch.Tensor, layers: torch.Tensor) -> torch.Tensor:
        if not self.scale_:
            return probabilities
        named = torch.where(self.named_, probabilities + 1e-12, 0)
        shifted = named * (self.scale_ * self.scores(layers)).exp()
        return torch.where(
            self.named_, shifted * named.sum(1, keepdim=True) / shifted.sum(1, keepdim=True), probabilities
        )
